#include "export/page/sections.h"

#define MOST_FINDINGS 100
#define MOST_GROUPS 200
#define INNER_FRAMES 48
#define OUTER_FRAMES 8

size_t page_first_finding(const struct findings *findings, int64_t rank, bool only_of_memory)
{
    for (size_t i = 0; i < MIN(findings->count, MOST_FINDINGS); i++) {
        const struct finding *finding = &findings->items[i];
        bool is_of_memory = finding->kind == FINDING_LEAK || finding->kind == FINDING_OOM;
        if ((is_of_memory || !only_of_memory) && number_set_has(&finding->ranks, rank))
            return i;
    }
    return NO_FINDING;
}

static void write_finding(struct page *page, const struct finding *finding, size_t end)
{
    struct json *json = &page->json;
    struct buffer message = {0};
    finding_message(finding, &message);
    json_begin_object(json, NULL);
    json_string(json, "kind", finding_kind_name(finding->kind));
    json_bool(json, "resolved", finding->resolved);
    page_numbers(page, "ranks", &finding->ranks, "rank");
    json_integer(json, "rankCount", number_set_size(&finding->ranks));
    page_sentence(page, "message", buffer_text(&message));
    page_sentence(page, "advice", text_of(finding->advice));
    page_name(page, "where", text_of(finding->where ? finding->where : ""));
    json_optional(json, "step", finding->step);
    json_optional(json, "lastStep", finding->last_step);
    json_optional(json, "slowdownPermille", (int64_t)MIN(finding->slowdown * 1000 + 0.5, 1e18));
    json_optional(json, "stalledNs", finding->stalled_ns);
    json_optional(json, "requestedBytes", finding->requested_bytes);
    page_rounded(page, "bytesPerStep", finding->bytes_per_step);
    json_begin_array(json, "evidence");
    size_t shown = 0;
    for (; shown < notes_count(&finding->evidence) && page_is_before(page, end); shown++)
        page_sentence(page, NULL, notes_line(&finding->evidence, shown));
    json_end_array(json);
    json_end_object(json);
    page_note_cut(page, shown, notes_count(&finding->evidence),
                  "lines of evidence for the last finding", "the first");
    buffer_free(&message);
}

void page_findings(struct page *page, const struct findings *findings)
{
    size_t end = page_end_after(page, ROOM_FINDINGS), shown = 0;
    json_integer(&page->json, "findingCount", (int64_t)findings->count);
    json_begin_array(&page->json, "findings");
    for (; shown < MIN(findings->count, MOST_FINDINGS) && page_is_before(page, end); shown++)
        write_finding(page, &findings->items[shown], end);
    json_end_array(&page->json);
    page_note_cut(page, shown, findings->count, "findings",
                  "the worst. 'steptrace report --json' has all");
}

/* Innermost first. A number stands for so many frames that are left out. */
static void write_frames(struct page *page, const struct stacks *stacks, uint32_t stack, size_t end)
{
    struct frame frame;
    size_t depth = 0, skipped = 0;
    for (uint32_t at = stack; stacks_frame(stacks, at, &frame); at = frame.caller)
        depth++;
    json_begin_array(&page->json, "frames");
    for (size_t i = 0; stacks_frame(stacks, stack, &frame); i++, stack = frame.caller) {
        if ((i >= INNER_FRAMES && i + OUTER_FRAMES < depth) || !page_is_before(page, end)) {
            skipped++;
            continue;
        }
        if (skipped)
            json_integer(&page->json, NULL, (int64_t)skipped);
        skipped = 0;
        json_begin_array(&page->json, NULL);
        page_name(page, NULL, frame.function);
        page_name(page, NULL, frame.file);
        json_integer(&page->json, NULL, frame.line);
        json_end_array(&page->json);
    }
    if (skipped)
        json_integer(&page->json, NULL, (int64_t)skipped);
    json_end_array(&page->json);
}

static void write_group(struct page *page, const struct findings *findings, size_t index,
                        const struct stack_group *group, size_t end)
{
    static const char *const states[THREAD_STATE_COUNT] = {"", "running", "sleeping", "in I/O",
                                                           "stopped"};
    const struct finding *finding = &findings->items[index];
    struct json *json = &page->json;
    int64_t blamed = 0, count = number_set_size(&group->ranks);
    for (size_t i = 0; i < group->ranks.count; i++)
        for (int64_t rank = group->ranks.ranges[i].first; rank <= group->ranks.ranges[i].last;
             rank++)
            blamed += number_set_has(&finding->ranks, rank);
    json_begin_object(json, NULL);
    json_integer(json, "finding", (int64_t)index);
    page_numbers(page, "ranks", &group->ranks, "Rank");
    json_integer(json, "rankCount", count);
    json_bool(json, "isBlamed", count && blamed == count);
    json_bool(json, "isWorker", group->role == ROLE_LOADER_WORKER);
    json_bool(json, "leads", group->leads);
    json_bool(json, "matters", group->matters);
    json_string(json, "state", states[group->state]);
    write_frames(page, &finding->stacks, group->stack, end);
    json_end_object(json);
}

void page_hang_stacks(struct page *page, const struct findings *findings)
{
    size_t end = page_end_after(page, ROOM_STACKS), shown = 0, count = 0;
    json_begin_array(&page->json, "stacks");
    for (int matters = 1; matters >= 0; matters--) {
        for (size_t f = 0; f < findings->count; f++) {
            for (size_t i = 0; i < findings->items[f].group_count; i++) {
                const struct stack_group *group = &findings->items[f].groups[i];
                if (group->matters != matters)
                    continue;
                count++;
                if (shown < MOST_GROUPS && page_is_before(page, end)) {
                    write_group(page, findings, f, group, end);
                    shown++;
                }
            }
        }
    }
    json_end_array(&page->json);
    page_note_cut(page, shown, count, "groups of stacks",
                  "the culprits' and the main threads' first. 'steptrace report --json' has all");
}
