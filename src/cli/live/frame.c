#include "cli/live/frame.h"

#include "base/escape.h"
#include "cli/findings.h"
#include "cli/live/summary_text.h"

#define LINES_FOR_A_FINDING 4
#define QUIT_HINT "q quits"

struct frame_lines {
    const struct terminal *terminal;
    struct buffer *out;
    size_t rows; /* left */
};

static void add_lines(struct frame_lines *frame, struct text lines, size_t most,
                      const char *first_style)
{
    for (size_t i = 0; lines.size && frame->rows && i < most; i++, frame->rows--) {
        struct text line = terminal_next_line(&lines);
        bool is_cut = lines.size && i + 1 == most && frame->terminal->columns > 4;
        line = terminal_clip(line, frame->terminal->columns - (is_cut ? 4 : 0));
        if (frame->terminal->has_colour && first_style && !i)
            buffer_printf(frame->out, "%s%.*s" STYLE_PLAIN, first_style, (int)line.size, line.data);
        else if (frame->terminal->has_colour && !i)
            findings_colour_line(line, frame->out);
        else
            buffer_add(frame->out, line.data, line.size);
        buffer_add_string(frame->out, is_cut ? " ...\n" : "\n");
    }
}

/* Empties `words`. */
static void add_wrapped(struct frame_lines *frame, struct buffer *words, size_t most)
{
    struct buffer lines = {0};
    terminal_wrap(text_of(buffer_string(words)), frame->terminal->columns, &lines);
    add_lines(frame, buffer_text(&lines), most, NULL);
    buffer_free(&lines);
    words->size = 0;
}

static void add_findings(struct frame_lines *frame, const struct live_view *view,
                         struct buffer *words)
{
    size_t floor = MIN(frame->rows / 2, view->rank_count + 2), shown = 0;
    for (; shown < view->finding_count && frame->rows > floor + 1; shown++) {
        const struct finding *finding = &view->findings[shown].finding;
        size_t room = frame->rows - floor - 1;
        finding_as_line(finding, words);
        add_wrapped(frame, words, MIN(room, finding->resolved ? 1 : LINES_FOR_A_FINDING));
    }
    if (!view->finding_count)
        buffer_add_string(words, view->is_over ? "No findings." : "No findings so far.");
    else if (shown < view->finding_count)
        buffer_printf(words, "... and %zu more: see 'steptrace report'.",
                      view->finding_count - shown);
    if (words->size)
        add_wrapped(frame, words, 1);
}

static void add_title(struct frame_lines *frame, const char *shown_path, struct buffer *words)
{
    size_t columns = frame->terminal->columns;
    buffer_add_string(words, "steptrace watch ");
    escape_for_terminal(words, text_of(shown_path));
    if (words->size + sizeof QUIT_HINT < columns)
        buffer_printf(words, "%*s", (int)(columns - words->size - 1), QUIT_HINT);
    add_lines(frame, buffer_text(words), 1, STYLE_BOLD);
    words->size = 0;
}

void frame_of_view(const struct live_view *view, const char *shown_path,
                   const struct terminal *terminal, struct buffer *out)
{
    struct frame_lines frame = {terminal, out, terminal->rows};
    struct buffer words = {0};
    if (shown_path)
        add_title(&frame, shown_path, &words);
    if (!view->has_begun) {
        buffer_add_string(&words,
                          *view->failure.message ? "Waiting for the run to begin: " : "Reading...");
        escape_for_terminal(&words, text_of(view->failure.message));
        add_wrapped(&frame, &words, SIZE_MAX);
        return buffer_free(&words);
    }
    if (view->is_unsure) {
        buffer_add_string(&words, "Finding out which ranks still write...");
        add_wrapped(&frame, &words, 1);
        return buffer_free(&words);
    }
    summary_of_attempt(view, &words);
    add_wrapped(&frame, &words, 2);
    summary_of_view(view, &words);
    add_wrapped(&frame, &words, 2);
    add_lines(&frame, text_of("\n"), 1, NULL);
    add_findings(&frame, view, &words);
    add_lines(&frame, text_of("\n"), 1, NULL);
    summary_of_ranks(view, frame.rows, terminal->columns, &words);
    add_lines(&frame, buffer_text(&words), SIZE_MAX, STYLE_BOLD);
    buffer_free(&words);
}
