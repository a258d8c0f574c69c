#include <stdlib.h>

#include "export/page/sections.h"

#define FIRST_RANKS 4
#define MOST_DEVICES 16

/* Sums of the ranks' mean steps. */
struct splits {
    double phases[PHASE_COUNT], parts[PART_COUNT], uses[STEP_USE_COUNT];
    double timed_ranks, paced_ranks;
};

struct listed_rank {
    const struct rank_overview *rank;
    const struct late_rank *late;
    size_t finding;
};

static const struct member_pace *pace_of(const struct overview *overview, int64_t rank)
{
    const struct pace *pace = &overview->speed.pace;
    uint32_t member = team_member(&pace->team, rank);
    return member != NO_MEMBER && pace->members[member].steps ? &pace->members[member] : NULL;
}

static void add_means(double *means, const int64_t *sums, size_t count, int64_t steps)
{
    for (size_t i = 0; i < count; i++)
        means[i] += (double)sums[i] / (double)steps;
}

static void add_rank(struct splits *splits, const struct overview *overview,
                     const struct rank_overview *rank)
{
    if (rank->typical_steps && overview_counts_steps_of(overview, rank)) {
        add_means(splits->phases, rank->phase_ns, PHASE_COUNT, rank->typical_steps);
        add_means(splits->parts, rank->part_ns, PART_COUNT, rank->typical_steps);
        splits->timed_ranks++;
    }
    const struct member_pace *pace = pace_of(overview, rank->process->rank);
    if (pace && overview->speed.pace.routes.keys.count) {
        add_means(splits->uses, pace->use_ns, STEP_USE_COUNT, pace->steps);
        splits->paced_ranks++;
    }
}

static void write_means(struct page *page, const char *key, const double *sums, size_t count,
                        double ranks)
{
    if (ranks <= 0)
        return;
    json_begin_array(&page->json, key);
    for (size_t i = 0; i < count; i++)
        page_rounded(page, NULL, sums[i] / ranks);
    json_end_array(&page->json);
}

/* In the order of their enumerations, as ui/splits.js has them. */
static void write_splits(struct page *page, const struct splits *splits)
{
    _Static_assert(PHASE_COUNT == 6 && PART_COUNT == 7 && STEP_USE_COUNT == 4, "see splits.js");
    write_means(page, "phases", splits->phases, PHASE_COUNT, splits->timed_ranks);
    write_means(page, "parts", splits->parts, PART_COUNT, splits->timed_ranks);
    write_means(page, "uses", splits->uses, STEP_USE_COUNT, splits->paced_ranks);
}

void page_mean_splits(struct page *page, const struct overview *overview)
{
    struct splits splits = {0};
    for (size_t i = 0; i < overview->rank_count; i++)
        add_rank(&splits, overview, &overview->ranks[i]);
    json_begin_object(&page->json, "mean");
    write_splits(page, &splits);
    json_end_object(&page->json);
}

static void write_rank(struct page *page, const struct overview *overview,
                       const struct listed_rank *listed)
{
    struct json *json = &page->json;
    const struct process *process = listed->rank->process;
    const struct member_pace *pace = pace_of(overview, process->rank);
    struct splits splits = {0};
    add_rank(&splits, overview, listed->rank);
    json_begin_object(json, NULL);
    json_integer(json, "rank", process->rank);
    page_name(page, "host", text_of(process->host));
    page_name(page, "device", text_of(process->device));
    bool has_steps = overview_counts_steps_of(overview, listed->rank);
    json_integer(json, "steps", has_steps ? listed->rank->steps : 0);
    json_optional(json, "ns", has_steps ? listed->rank->median_step_ns : -1);
    if (listed->finding != NO_FINDING)
        json_integer(json, "finding", (int64_t)listed->finding);
    if (listed->late)
        page_rounded(page, "late", listed->late->mean_ns);
    if (listed->late && pace && pace->calls)
        page_rounded(page, "lastPermille",
                     1000 * (double)pace->last_arrivals / (double)pace->calls);
    write_splits(page, &splits);
    json_end_object(json);
}

static int by_interest(const void *left, const void *right)
{
    const struct listed_rank *a = left, *b = right;
    double a_ns = a->late ? a->late->mean_ns : (double)a->rank->median_step_ns;
    double b_ns = b->late ? b->late->mean_ns : (double)b->rank->median_step_ns;
    if (a->finding != b->finding)
        return COMPARE(a->finding, b->finding);
    return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a->rank, b->rank);
}

static void write_device(struct page *page, const struct device_time *time)
{
    struct json *json = &page->json;
    int64_t exposed_ns = time->communication_ns - time->overlap_ns;
    const int64_t parts[] = {time->compute_ns - time->overlap_ns, exposed_ns, time->overlap_ns,
                             MAX(time->busy_ns - time->compute_ns - exposed_ns, 0),
                             time->span_ns - time->busy_ns};
    json_begin_object(json, NULL);
    json_integer(json, "rank", time->rank->rank);
    json_string(json, "device", device_label(time->device).text);
    json_begin_array(json, "tasks");
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_integer(json, NULL, parts[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_devices(struct page *page, const struct overview *overview,
                          const struct listed_rank *listed)
{
    const struct device_times *devices = &overview->devices;
    size_t shown = 0;
    json_begin_array(&page->json, "devices");
    for (size_t r = 0; r < overview->rank_count && shown < MIN(devices->count, MOST_DEVICES); r++) {
        for (size_t i = 0; i < devices->count && shown < MOST_DEVICES; i++) {
            if (devices->items[i].rank == listed[r].rank->process) {
                write_device(page, &devices->items[i]);
                shown++;
            }
        }
    }
    json_end_array(&page->json);
    page_note_cut(page, shown, devices->count, "devices",
                  "those of the ranks in findings, then of the latest");
}

void page_ranks(struct page *page, const struct overview *overview, const struct lateness *lateness,
                struct number_list *first)
{
    size_t count = overview->rank_count, shown = 0;
    struct listed_rank *listed = xcalloc(count, sizeof *listed);
    for (size_t i = 0; i < count; i++) {
        int64_t rank = overview->ranks[i].process->rank;
        listed[i] = (struct listed_rank){&overview->ranks[i], lateness_of(lateness, rank),
                                         page_first_finding(&overview->findings, rank, false)};
    }
    qsort(listed, count, sizeof *listed, by_interest);
    for (size_t i = 0; i < MIN(count, FIRST_RANKS); i++)
        add_chosen_number(first, listed[i].rank->process->rank);

    size_t end = page_end_after(page, ROOM_RANKS);
    json_begin_array(&page->json, "ranks");
    for (; shown < count && page_is_before(page, end); shown++)
        write_rank(page, overview, &listed[shown]);
    json_end_array(&page->json);
    page_note_cut(page, shown, count, "rows in the table of ranks",
                  "those in findings, then the latest. --rank chooses others");
    write_devices(page, overview, listed);
    free(listed);
}
