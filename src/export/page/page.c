#include "export/page/page.h"

#include <math.h>

#include "base/escape.h"
#include "base/units.h"
#include "export/embedded.h"
#include "export/flamegraph.h"
#include "export/template.h"

#define NAME_BYTES 320
#define SENTENCE_BYTES 1600

EMBED_TEXT(page_html, "export/page/ui/page.html");
EMBED_TEXT(page_css, "export/page/ui/page.css");
EMBED_TEXT(page_labels_js, "export/page/ui/labels.js");
EMBED_TEXT(page_elements_js, "export/page/ui/elements.js");
EMBED_TEXT(page_table_js, "export/page/ui/table.js");
EMBED_TEXT(page_plot_js, "export/page/ui/plot.js");
EMBED_TEXT(page_lines_js, "export/page/ui/lines.js");
EMBED_TEXT(page_findings_js, "export/page/ui/findings.js");
EMBED_TEXT(page_steps_js, "export/page/ui/steps.js");
EMBED_TEXT(page_lateness_js, "export/page/ui/lateness.js");
EMBED_TEXT(page_splits_js, "export/page/ui/splits.js");
EMBED_TEXT(page_flames_js, "export/page/ui/flames.js");
EMBED_TEXT(page_memory_js, "export/page/ui/memory.js");
EMBED_TEXT(page_report_js, "export/page/ui/report.js");
EMBED_TEXT(page_comparison_js, "export/page/ui/comparison.js");
EMBED_TEXT(page_main_js, "export/page/ui/main.js");

void page_begin(struct page *page, const char *kind)
{
    page->json.out = &page->data;
    json_begin_object(&page->json, NULL);
    json_string(&page->json, "kind", kind);
}

size_t page_end_after(struct page *page, size_t room)
{
    page->size += template_data_size(
        (struct text){(const char *)page->data.data + page->seen, page->data.size - page->seen});
    page->seen = page->data.size;
    return page->size + room;
}

static bool continues_a_character(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

static void shorten(struct page *page, struct text text, size_t most, struct buffer *out)
{
    if (text.size <= most)
        return buffer_add(out, text.data, text.size);
    size_t head = most / 2, tail = text.size - most / 2;
    for (int i = 0; i < 3; i++) {
        head -= continues_a_character(text.data[head]);
        tail += continues_a_character(text.data[tail]);
    }
    buffer_add(out, text.data, head);
    buffer_add_string(out, "…");
    buffer_add(out, text.data + tail, text.size - tail);
    notes_add(&page->cuts, "Very long names have lost their middle, which is marked with …");
}

static void write_short(struct page *page, const char *key, struct text text, size_t most)
{
    if (!text.size)
        return json_null(&page->json, key);
    struct buffer kept = {0};
    shorten(page, text, most, &kept);
    json_text(&page->json, key, buffer_text(&kept));
    buffer_free(&kept);
}

void page_name(struct page *page, const char *key, struct text name)
{
    write_short(page, key, name, NAME_BYTES);
}

void page_sentence(struct page *page, const char *key, struct text sentence)
{
    write_short(page, key, sentence, SENTENCE_BYTES);
}

size_t page_shorten_name(struct page *page, struct text name, struct buffer *out)
{
    struct buffer quoted = {0};
    out->size = 0;
    shorten(page, name, NAME_BYTES, out);
    escape_json(&quoted, buffer_text(out));
    size_t size = template_data_size(buffer_text(&quoted));
    buffer_free(&quoted);
    return size;
}

void page_numbers(struct page *page, const char *key, const struct number_set *set,
                  const char *noun)
{
    struct buffer text = {0};
    if (set->count)
        number_set_describe(set, noun, &text);
    page_sentence(page, key, buffer_text(&text));
    buffer_free(&text);
}

void page_rounded(struct page *page, const char *key, double value)
{
    json_integer(&page->json, key, isnan(value) ? 0 : llround(fmax(fmin(value, 9e18), -9e18)));
}

void page_note_cut(struct page *page, size_t shown, size_t count, const char *what,
                   const char *rule)
{
    if (shown < count)
        notes_add(&page->cuts, "Of %s %s, the page has %s: %s.", count_label((int64_t)count).text,
                  what, count_label((int64_t)shown).text, rule);
}

void page_notes(struct page *page, const struct notes *notes, const struct notes *known)
{
    size_t end = page_end_after(page, ROOM_NOTES), seen = 0;
    json_begin_array(&page->json, "notes");
    for (; seen < notes_count(notes) && page_is_before(page, end); seen++)
        if (!known || table_find(&known->lines, notes_line(notes, seen)) == TABLE_MISSING)
            page_sentence(page, NULL, notes_line(notes, seen));
    json_end_array(&page->json);
    page_note_cut(page, seen, notes_count(notes), "notes", "the first");
}

static void end_data(struct page *page)
{
    struct buffer frame = {0};
    flamegraph_add_frame(&frame);
    json_text(&page->json, "flamePage", buffer_text(&frame));
    buffer_free(&frame);
    json_begin_array(&page->json, "cuts");
    for (size_t i = 0; i < notes_count(&page->cuts); i++)
        json_text(&page->json, NULL, notes_line(&page->cuts, i));
    json_end_array(&page->json);
    json_end_object(&page->json);
}

void page_finish(struct page *page, struct output *out)
{
    const char *const scripts[] = {
        page_labels_js,   page_elements_js, page_table_js,      page_plot_js,   page_lines_js,
        page_findings_js, page_steps_js,    page_lateness_js,   page_splits_js, page_flames_js,
        page_memory_js,   page_report_js,   page_comparison_js, page_main_js,   NULL,
    };
    end_data(page);
    template_fill(&out->pending, page_html, page_css, scripts, buffer_text(&page->data));
    buffer_free(&page->data);
    notes_free(&page->cuts);
}
