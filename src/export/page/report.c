#include "export/page/pages.h"
#include "export/page/sections.h"

#define FLAME_COUNT 4

_Static_assert(ROOM_FINDINGS + ROOM_STACKS + ROOM_STEPS + ROOM_LATENESS + ROOM_RANKS +
                       ROOM_DEVICES + ROOM_OPERATORS + ROOM_COLLECTIVES + ROOM_MEMORY +
                       FLAME_COUNT * ROOM_FLAME + ROOM_NOTES + ROOM_REST <
                   PAGE_MOST_BYTES,
               "the report's page could grow too large");

static void write_flame(struct page *page, const char *key, const struct page_run *run,
                        enum flame_view view, const struct number_list *ranks)
{
    if (!ranks->count)
        return;
    struct selection few = *run->part.selection;
    few.ranks = *ranks;
    page_flame(page, key,
               &(struct export_request){
                   {run->part.name, run->part.source, &few}, .view = view, .pool = EVERY_POOL});
}

static void write_flames(struct page *page, const struct page_run *run,
                         const struct number_list *by_memory, const struct number_list *by_time)
{
    const struct overview *overview = run->overview;
    bool leaks = false, is_sampled = false;
    for (size_t i = 0; i < overview->findings.count; i++)
        leaks |= overview->findings.items[i].kind == FINDING_LEAK;
    for (size_t i = 0; i < overview->rank_count; i++)
        is_sampled |= overview->ranks[i].process->facts.host.sample_hz > 0;
    json_begin_object(&page->json, "flames");
    write_flame(page, "peak", run, VIEW_PEAK, by_memory);
    write_flame(page, "live", run, VIEW_LIVE, by_memory);
    if (leaks)
        write_flame(page, "leaked", run, VIEW_LEAKED, by_memory);
    if (is_sampled) {
        write_flame(page, "cpu", run, VIEW_CPU, by_time);
        page_note_cut(page, by_time->count, overview->rank_count, "ranks' CPU samples",
                      "those of the ranks in findings, then of the latest");
    }
    json_end_object(&page->json);
}

void report_page_write(const struct run_part *part, const struct overview *overview,
                       struct output *out)
{
    const struct page_run run = {*part, overview};
    struct page page = {0};
    struct lateness lateness;
    struct number_list by_memory = {0}, by_time = {0};
    page_begin(&page, "report");
    page_summary(&page, &run);
    page_findings(&page, &overview->findings);
    page_hang_stacks(&page, &overview->findings);
    page_steps(&page, &run);
    page_lateness(&page, &run, &lateness);
    page_mean_splits(&page, overview);
    page_ranks(&page, overview, &lateness, &by_time);
    lateness_free(&lateness);
    page_operators(&page, &run);
    page_collectives(&page, &overview->speed.pace);
    page_memory(&page, &run, &by_memory);
    page_notes(&page, &part->source->notes, NULL);
    write_flames(&page, &run, &by_memory, &by_time);
    page_finish(&page, out);
}
