#include "cli/live/tracker.h"

#include <inttypes.h>
#include <stdlib.h>

/* Lost time is told once it has lasted so long and so many steps, or else for very long. */
#define SLOW_NS (5 * NS_PER_SECOND)
#define SLOW_STEPS 15
#define VERY_LONG_NS (120 * NS_PER_SECOND)
/* What was over when it was first seen is told at once only if it cost this much. */
#define COSTLY_NS (3 * NS_PER_SECOND)
/* Caches fill in a job's first steps. */
#define LEAK_NS (30 * NS_PER_SECOND)
#define LEAK_STEPS 30
/* The ranks' ends arrive one by one. */
#define DEATH_NS (1500 * NS_PER_MS)
#define MOST_DOUBLINGS 10

struct sightings {
    bool is_told, is_present;
    /* Looks in a row that differ from what was told, and the first of them. */
    int64_t against, against_ns, against_step;
    int returns; /* after being resolved */
    int64_t first_step, seen_step, seen_bytes;
    char node[sizeof((struct process *)0)->host];
};

static void contradict(struct sightings *sightings, const struct judgement *judgement)
{
    if (sightings->against++)
        return;
    sightings->against_ns = judgement->now_ns;
    sightings->against_step = judgement->last_step;
}

static int64_t ns_of(const struct judgement *judgement, int64_t steps)
{
    return saturating_multiply(steps, MAX(judgement->mean_step_ns, 0));
}

static int64_t slow_steps_of(const struct finding *finding)
{
    return finding->lost_ns > 0 && finding->lost_ns_per_step > 0
               ? finding->lost_ns / finding->lost_ns_per_step
               : finding->last_step - finding->step + 1;
}

/* Whether to tell what was not known, or has come back. What comes and goes waits ever longer. */
static bool has_lasted(const struct sightings *sightings, const struct finding *finding,
                       const struct judgement *judgement)
{
    bool is_second_look = sightings->against >= 2;
    if (finding->kind == FINDING_HANG)
        return judgement->is_last || judgement->all_stalled || is_second_look;
    if (finding->kind <= FINDING_CRASH)
        return judgement->is_last || judgement->now_ns - sightings->against_ns >= DEATH_NS;
    is_second_look |= judgement->is_last;
    if (finding->resolved)
        return is_second_look && finding->lost_ns >= COSTLY_NS;
    bool is_leak = finding->kind == FINDING_LEAK;
    int64_t steps = sightings->is_told ? judgement->last_step - sightings->against_step
                    : is_leak          ? judgement->last_step - finding->step
                                       : slow_steps_of(finding);
    int64_t ns = ns_of(judgement, steps) >> MIN(sightings->returns, MOST_DOUBLINGS);
    if (is_leak)
        return is_second_look && steps >= LEAK_STEPS && ns >= LEAK_NS;
    return ns >= VERY_LONG_NS || (is_second_look && steps >= SLOW_STEPS && ns >= SLOW_NS);
}

/* In the leaking pool, on its ranks. -1 if the view has no such figure. */
static int64_t bytes_held(const struct finding *leak, const struct judgement *judgement)
{
    int64_t most = -1;
    for (size_t r = 0; r < judgement->rank_count; r++) {
        const struct live_rank *rank = &judgement->ranks[r];
        for (size_t i = 0; i < rank->pool_count; i++)
            if (strcmp(pool_name(rank->pools[i].id.kind), leak->pool) == 0 &&
                strcmp(device_label(rank->pools[i].id.device).text, leak->device.text) == 0 &&
                number_set_has(&leak->ranks, rank->rank))
                most = MAX(most, rank->pools[i].live_bytes);
    }
    return most;
}

static int64_t read_from_step(const struct finding *finding, const struct judgement *judgement)
{
    return finding_is_about_speed(finding) ? judgement->speed_from_step
           : finding->kind == FINDING_LEAK || finding->kind == FINDING_OOM
               ? judgement->memory_from_step
               : NO_STEP;
}

static void release(struct finding *finding)
{
    struct findings one = {xcalloc(1, sizeof *finding), 1, 1};
    *one.items = *finding;
    findings_free(&one);
}

/* Leaves the old description in `found`, to be freed with it. */
static void adopt(struct live_finding *entry, struct finding *found,
                  const struct judgement *judgement)
{
    struct sightings *sightings = entry->sightings;
    struct finding old = entry->finding, *finding = &entry->finding;
    *finding = *found;
    *found = old;
    STRING_COPY(sightings->node, finding->node);
    finding->node = sightings->node;
    sightings->seen_step = judgement->last_step;
    sightings->seen_bytes = finding->kind == FINDING_LEAK ? bytes_held(finding, judgement) : -1;
    if (sightings->first_step == NO_STEP || finding->step < sightings->first_step)
        sightings->first_step = finding->step;
    int64_t from_step = read_from_step(finding, judgement);
    if (from_step == NO_STEP || finding->kind == FINDING_OOM)
        return;
    if (sightings->first_step < from_step)
        notes_add(&finding->evidence,
                  "These figures are of the steps from %" PRId64 "; it began by step %" PRId64 ".",
                  from_step, sightings->first_step);
    else
        notes_add(&finding->evidence, "Steps before %" PRId64 " were not read.", from_step);
}

static void tell(struct live_finding *entry)
{
    struct sightings *sightings = entry->sightings;
    sightings->returns += entry->finding.resolved;
    sightings->is_told = entry->has_changed = true;
    sightings->against = 0;
}

static void take_present(struct live_finding *entry, struct finding *found,
                         const struct judgement *judgement)
{
    struct sightings *sightings = entry->sightings;
    sightings->is_present = true;
    if (sightings->is_told && found->resolved == entry->finding.resolved) {
        sightings->against = 0;
        return adopt(entry, found, judgement);
    }
    contradict(sightings, judgement);
    bool is_sure = sightings->is_told && found->resolved
                       ? judgement->is_last ||
                             ns_of(judgement, judgement->last_step - found->last_step) >= SLOW_NS
                       : has_lasted(sightings, found, judgement);
    is_sure |= judgement->is_whole;
    if (is_sure || !sightings->is_told)
        adopt(entry, found, judgement);
    if (is_sure)
        tell(entry);
}

/* A slower job is normal to a window that no longer holds the faster steps. */
static bool has_sped_up(const struct finding *finding, const struct judgement *judgement)
{
    double lost_ns = (double)finding->lost_ns_per_step;
    return lost_ns > 0 && finding->slowdown > 1 && judgement->mean_step_ns > 0 &&
           (double)judgement->mean_step_ns <= lost_ns / (finding->slowdown - 1) + lost_ns / 2;
}

/* A leak may rise too rarely to show in a window. */
static bool has_stopped_growing(const struct live_finding *entry, const struct judgement *judgement)
{
    const struct sightings *sightings = entry->sightings;
    int64_t steps = judgement->last_step - sightings->seen_step,
            bytes = bytes_held(&entry->finding, judgement);
    return bytes >= 0 && sightings->seen_bytes >= 0 &&
           steps >= MAX(sightings->seen_step - entry->finding.step, LEAK_STEPS) &&
           (double)(bytes - sightings->seen_bytes) <
               entry->finding.bytes_per_step * (double)steps / 2;
}

/* The id has the cause in it. */
static bool has_another_cause(const struct tracker *tracker, const struct finding *finding)
{
    const struct number_set *ranks = &finding->ranks;
    for (const struct live_finding *at = tracker->items; at < tracker->items + tracker->count; at++)
        if (at->sightings->is_present && at->sightings->is_told && !at->finding.resolved &&
            at->finding.kind == FINDING_SLOW_RANK && finding->kind == FINDING_SLOW_RANK &&
            at->finding.ranks.count == ranks->count && ranks->count &&
            memcmp(at->finding.ranks.ranges, ranks->ranges, ranks->count * sizeof *ranks->ranges) ==
                0)
            return true;
    return false;
}

/* Why a finding that the look missed is over. NULL if it may not be. */
static const char *why_over(const struct tracker *tracker, const struct live_finding *entry,
                            const struct judgement *judgement)
{
    const struct finding *finding = &entry->finding;
    const struct sightings *sightings = entry->sightings;
    bool is_second_look = sightings->against >= 2 || judgement->is_last;
    if (finding->kind == FINDING_HANG && !judgement->any_stalled)
        return "No rank is stalled any more.";
    if (judgement->is_whole)
        return "The report on the whole run does not have it.";
    int64_t from_step = read_from_step(finding, judgement);
    if (finding->kind <= FINDING_HANG)
        return is_second_look && from_step <= finding->step ? "A later look does not find it."
                                                            : NULL;
    if (!is_second_look || ns_of(judgement, judgement->last_step - sightings->seen_step) < SLOW_NS)
        return NULL;
    if (from_step == NO_STEP)
        return "The report on the run so far no longer has it.";
    if (finding->kind == FINDING_LEAK)
        return has_stopped_growing(entry, judgement) ? "The pool has stopped growing." : NULL;
    if (has_another_cause(tracker, finding))
        return "Another finding now explains it.";
    return has_sped_up(finding, judgement) ? "Steps are back to their usual time." : NULL;
}

static void take_absent(const struct tracker *tracker, struct live_finding *entry,
                        const struct judgement *judgement)
{
    if (entry->finding.resolved) {
        entry->sightings->against = 0;
        return;
    }
    contradict(entry->sightings, judgement);
    const char *why = why_over(tracker, entry, judgement);
    if (!why)
        return;
    notes_add(&entry->finding.evidence, "%s", why);
    entry->finding.resolved = true;
    tell(entry);
}

static struct live_finding *entry_of(struct tracker *tracker, const struct finding *found)
{
    for (size_t i = 0; i < tracker->count; i++)
        if (strcmp(tracker->items[i].finding.id, found->id) == 0)
            return &tracker->items[i];
    ARRAY_RESERVE(tracker->items, tracker->capacity, tracker->count + 1);
    struct live_finding *entry = &tracker->items[tracker->count++];
    *entry = (struct live_finding){.sightings = xcalloc(1, sizeof *entry->sightings)};
    entry->sightings->first_step = NO_STEP;
    return entry;
}

static void forget(struct tracker *tracker, size_t index)
{
    release(&tracker->items[index].finding);
    free(tracker->items[index].sightings);
    tracker->items[index] = tracker->items[--tracker->count];
}

static int by_severity(const void *left, const void *right)
{
    const struct live_finding *a = left, *b = right;
    if (a->sightings->is_told != b->sightings->is_told)
        return a->sightings->is_told ? -1 : 1;
    return findings_compare(&a->finding, &b->finding);
}

void tracker_take(struct tracker *tracker, struct judgement *judgement)
{
    for (size_t i = 0; i < tracker->count; i++)
        tracker->items[i].has_changed = tracker->items[i].sightings->is_present = false;
    for (size_t i = 0; i < judgement->findings.count; i++) {
        struct finding *found = &judgement->findings.items[i];
        if (judgement->kinds & KIND_BIT(found->kind))
            take_present(entry_of(tracker, found), found, judgement);
    }
    findings_free(&judgement->findings);
    tracker->told = 0;
    for (size_t i = tracker->count; i-- > 0;) {
        struct live_finding *entry = &tracker->items[i];
        bool is_missed =
            !entry->sightings->is_present && judgement->kinds & KIND_BIT(entry->finding.kind);
        tracker->told += entry->sightings->is_told;
        if (is_missed && entry->sightings->is_told)
            take_absent(tracker, entry, judgement);
        else if (is_missed)
            forget(tracker, i);
    }
    if (tracker->count)
        qsort(tracker->items, tracker->count, sizeof *tracker->items, by_severity);
}

bool tracker_is_in_doubt(const struct tracker *tracker, unsigned kinds)
{
    for (size_t i = 0; i < tracker->count; i++) {
        const struct sightings *sightings = tracker->items[i].sightings;
        if (kinds & KIND_BIT(tracker->items[i].finding.kind) &&
            (sightings->against == 1 || !sightings->is_told))
            return true;
    }
    return false;
}

void tracker_free(struct tracker *tracker)
{
    while (tracker->count)
        forget(tracker, tracker->count - 1);
    free(tracker->items);
    *tracker = (struct tracker){0};
}
