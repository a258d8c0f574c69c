#include <inttypes.h>

#include "export/page/sections.h"
#include "model/attempts.h"

#define ATTEMPTS_SHOWN 6

static void write_attempts(struct page *page, const struct source *source)
{
    struct json *json = &page->json;
    json_integer(json, "attempt", (int64_t)source->attempt + 1);
    json_integer(json, "attemptCount", (int64_t)source->attempt_count);
    json_begin_array(json, "attempts");
    for (size_t i = 0; i < source->attempt_count; i++) {
        const struct attempt *attempt = &source->attempts[i];
        if (i != source->attempt && i + ATTEMPTS_SHOWN < source->attempt_count)
            continue;
        json_begin_object(json, NULL);
        json_integer(json, "number", (int64_t)i + 1);
        struct attempt launched = attempt_as_launched(source, i);
        json_optional(json, "ns",
                      source_has_clock(source) ? launched.end_ns - launched.begin_ns : -1);
        json_optional(json, "began", source->imported_from ? -1 : attempt->begin_ns / NS_PER_MS);
        json_bool(json, "ended", attempt->ended);
        json_optional(json, "code", attempt->exit_code);
        json_optional(json, "signal", attempt->exit_signal > 0 ? attempt->exit_signal : -1);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_list(struct page *page, const char *key, const struct number_list *list)
{
    struct buffer text = {0};
    for (size_t i = 0; i < list->count; i++) {
        const struct number_range *range = &list->ranges[i];
        buffer_printf(&text, "%s%" PRId64, i ? ", " : "", range->first);
        if (range->last >= NUMBER_MAX)
            buffer_add_string(&text, " on");
        else if (range->last > range->first)
            buffer_printf(&text, "-%" PRId64, range->last);
    }
    page_name(page, key, buffer_text(&text));
    buffer_free(&text);
}

static void write_selection(struct page *page, const struct run_part *part)
{
    const struct selection *selection = part->selection;
    int64_t begin_ns = source_attempt(part->source)->begin_ns;
    json_begin_object(&page->json, "chosen");
    write_list(page, "ranks", &selection->ranks);
    write_list(page, "steps", &selection->steps);
    json_optional(&page->json, "from",
                  selection->from_ns == INT64_MIN ? -1 : selection->from_ns - begin_ns);
    json_optional(&page->json, "to",
                  selection->to_ns == INT64_MAX ? -1 : selection->to_ns - begin_ns);
    json_end_object(&page->json);
}

static void write_figures(struct page *page, const struct overview *overview)
{
    struct json *json = &page->json;
    struct table hosts = {0};
    struct overview_steps steps = overview_steps(overview);
    double overhead = -1;
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct rank_overview *rank = &overview->ranks[i];
        if (*rank->process->host)
            table_add(&hosts, text_of(rank->process->host));
        double cost_ns = (double)rank->cost_ns[COST_ALWAYS] + (double)rank->cost_ns[COST_DETAIL];
        if (rank->costed_ns > 0)
            overhead = MAX(overhead, MIN(cost_ns / (double)rank->costed_ns, 1));
    }
    json_integer(json, "rankCount", (int64_t)overview->rank_count);
    json_integer(json, "hostCount", (int64_t)hosts.count);
    json_integer(json, "fewestSteps", steps.fewest);
    json_integer(json, "mostSteps", steps.most);
    json_optional(json, "typicalNs", steps.typical_ns);
    json_optional(json, "overheadPpm", (int64_t)(overhead * 1e6));
    json_optional(json, "slowdownPermille",
                  (int64_t)MIN(overview->speed.slowdown * 1000 + 0.5, 1e18));
    json_integer(json, "lostEvents", overview->lost_events);
    page_numbers(page, "lossySteps", &overview->lossy_steps, "step");
    table_free(&hosts);
}

void page_summary(struct page *page, const struct page_run *run)
{
    const struct source *source = run->part.source;
    page_name(page, "name", text_of(run->part.name));
    page_name(page, "importedFrom", text_of(source->imported_from ? source->imported_from : ""));
    json_bool(&page->json, "hasClock", source_has_clock(source));
    if (run->overview->rank_count) {
        const struct process *first = run->overview->ranks->process;
        page_sentence(page, "command", text_of(first->command));
        page_name(page, "framework", text_of(first->facts.framework));
        json_string(&page->json, "level", level_name(first->facts.level));
        json_bool(&page->json, "hasSlices", run->overview->has_only_slices);
        const struct rank_overview *stepping = run->overview->ranks;
        while (!overview_counts_steps_of(run->overview, stepping))
            stepping++;
        if (stepping->steps)
            json_string(&page->json, "stepsAre",
                        step_source_phrase(stepping->process->step_source));
    }
    write_attempts(page, source);
    write_selection(page, &run->part);
    write_figures(page, run->overview);
}
