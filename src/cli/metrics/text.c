#include "cli/metrics/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/escape.h"

enum metric {
    UPDATED,
    ENDED,
    ATTEMPT,
    RANKS,
    RANKS_EXPECTED,
    FINDINGS,
    FINDING,
    FINDING_SLOWDOWN,
    FINDING_LEAK_RATE,
    FINDING_STEPS_LEFT,
    RANK_INFO,
    RANK_STATE,
    LAST_STEP,
    LAST_STEP_END,
    STALLED,
    STEPS_MEASURED,
    STEP_MEDIAN,
    STEP_MEAN,
    STEP_PHASE,
    STEP_PART,
    COLLECTIVE_WAIT,
    MEMORY_LIVE,
    MEMORY_PEAK,
    MEMORY_RESERVED,
    RESIDENT,
    LOST_EVENTS,
    METRIC_COUNT
};

/* A name's ending says the rest: `_total` is a counter, and `_seconds` is given nanoseconds. */
static const struct {
    const char *name, *help;
} metrics[METRIC_COUNT] = {
    [UPDATED] = {"updated_timestamp_seconds", "When the run was last read."},
    [ENDED] = {"run_ended", "1 once the job has ended, and these figures are final."},
    [ATTEMPT] = {"attempt", "The attempt that these figures are of, from 1."},
    [RANKS] = {"ranks", "Ranks of the whole job in each state."},
    [RANKS_EXPECTED] = {"ranks_expected", "The job's world size."},
    [FINDINGS] = {"findings", "Active findings of the whole job."},
    [FINDING] = {"finding", "1 for each culprit of an active finding, and 0 once it is resolved."},
    [FINDING_SLOWDOWN] = {"finding_slowdown_ratio", "Step time over step time without the fault."},
    [FINDING_LEAK_RATE] = {"finding_step_leak_bytes", "What a leak adds in each step."},
    [FINDING_STEPS_LEFT] = {"finding_steps_left", "Steps until a leak has used up the memory."},
    [RANK_INFO] = {"rank_info", "Always 1, with the rank's process and device."},
    [RANK_STATE] = {"rank_state", "1 for the state that the rank is in."},
    [LAST_STEP] = {"last_step", "The number of the last finished step."},
    [LAST_STEP_END] = {"last_step_timestamp_seconds", "When that step ended."},
    [STALLED] = {"stalled_seconds", "How long a stalled rank has made no progress."},
    [STEPS_MEASURED] = {"measured_steps", "The steps that medians and means are taken over."},
    [STEP_MEDIAN] = {"step_median_seconds", "The median time of a step."},
    [STEP_MEAN] = {"step_mean_seconds", "The mean time of a step."},
    [STEP_PHASE] = {"step_phase_seconds", "The mean step by phase."},
    [STEP_PART] = {"step_part_seconds", "The mean step by what its thread did."},
    [COLLECTIVE_WAIT] = {"collective_wait_seconds", "The mean wait for collectives in a step."},
    [MEMORY_LIVE] = {"memory_live_bytes", "Live in a pool at the last step's end."},
    [MEMORY_PEAK] = {"memory_peak_bytes", "A pool's peak in the last step, or over an export."},
    [MEMORY_RESERVED] = {"memory_reserved_bytes", "What a pool holds, in use or not."},
    [RESIDENT] = {"resident_memory_bytes", "The resident memory of the rank's process."},
    [LOST_EVENTS] = {"lost_events_total", "Events that were dropped or not written."},
};

/* The format wants each metric's series together. */
struct page {
    struct buffer series[METRIC_COUNT];
    struct buffer labels; /* a stack: callers note its size, and cut it back */
};

/* Of a long value the end stays, where a path has its file and line. */
static void label(struct page *page, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    struct text kept = text_of(value);
    bool is_cut = kept.size > METRICS_MAX_LABEL;
    if (is_cut)
        kept = (struct text){value + kept.size - METRICS_MAX_LABEL, METRICS_MAX_LABEL};
    for (; is_cut && (*kept.data & 0xc0) == 0x80; kept.size--)
        kept.data++;
    struct buffer plain = {0}, *out = &page->labels;
    escape_for_terminal(&plain, kept);
    buffer_printf(out, "%s%s=\"%s", out->size ? "," : "", name, is_cut ? "..." : "");
    for (size_t i = 0; i < plain.size; i++) {
        if (plain.data[i] == '"' || plain.data[i] == '\\')
            buffer_add_string(out, "\\");
        buffer_add(out, &plain.data[i], 1);
    }
    buffer_add_string(out, "\"");
    buffer_free(&plain);
}

static void number_label(struct page *page, const char *name, int64_t value)
{
    if (value >= 0)
        buffer_printf(&page->labels, ",%s=\"%" PRId64 "\"", name, value);
}

static bool name_ends_in(enum metric metric, const char *ending)
{
    return strcmp(strrchr(metrics[metric].name, '_') ?: "", ending) == 0;
}

static struct buffer *begin_series(struct page *page, enum metric metric)
{
    struct buffer *out = &page->series[metric];
    buffer_printf(out, "steptrace_%s{%s} ", metrics[metric].name, buffer_string(&page->labels));
    return out;
}

static void put(struct page *page, enum metric metric, int64_t value)
{
    if (value < 0)
        return;
    struct buffer *out = begin_series(page, metric);
    int64_t unit = name_ends_in(metric, "_seconds") ? NS_PER_SECOND : 1;
    buffer_add_decimal(out, value / unit);
    if (value % unit) {
        buffer_printf(out, ".%09" PRId64, value % unit);
        while (out->data[out->size - 1] == '0')
            out->size--;
    }
    buffer_add_string(out, "\n");
}

static void put_real(struct page *page, enum metric metric, double value)
{
    if (value >= 0 && isfinite(value))
        buffer_printf(begin_series(page, metric), "%.10g\n", value);
}

static void put_by(struct page *page, enum metric metric, const char *name, const char *which,
                   int64_t value)
{
    size_t outer = page->labels.size;
    label(page, name, which);
    put(page, metric, value);
    page->labels.size = outer;
}

static void put_step_times(struct page *page, const struct live_rank *rank)
{
    if (rank->recent_steps <= 0)
        return;
    put(page, STEPS_MEASURED, rank->recent_steps);
    put(page, STEP_MEDIAN, rank->median_step_ns);
    put(page, STEP_MEAN, rank->mean_step_ns);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        put_by(page, STEP_PHASE, "phase", phase_name(phase), rank->phase_ns[phase]);
    for (int part = 0; part < PART_COUNT; part++)
        put_by(page, STEP_PART, "part", part_name(part), rank->part_ns[part]);
    put(page, COLLECTIVE_WAIT, rank->part_ns[ACTIVITY_COLLECTIVE_WAIT]);
}

static void put_pool(struct page *page, const struct pool_totals *pool)
{
    size_t outer = page->labels.size;
    label(page, "device", device_label(pool->id.device).text);
    label(page, "pool", pool_name(pool->id.kind));
    put(page, MEMORY_LIVE, pool->live_bytes);
    put(page, MEMORY_PEAK, pool->peak_bytes);
    put(page, MEMORY_RESERVED, pool->reserved_bytes);
    page->labels.size = outer;
}

static void put_rank(struct page *page, const struct live_rank *rank)
{
    size_t outer = page->labels.size;
    number_label(page, "rank", rank->rank);
    label(page, "host", rank->host);
    for (enum live_state state = 0; state < LIVE_STATE_COUNT; state++)
        put_by(page, RANK_STATE, "state", live_state_name(state), rank->state == state);
    put(page, LAST_STEP, rank->last_step);
    put(page, LAST_STEP_END, rank->last_step_end_ns);
    put(page, STALLED, rank->stalled_ns);
    put_step_times(page, rank);
    for (size_t i = 0; i < rank->pool_count; i++)
        put_pool(page, &rank->pools[i]);
    put(page, RESIDENT, rank->rss_bytes);
    put(page, LOST_EVENTS, rank->lost_events);
    number_label(page, "pid", rank->pid);
    put_by(page, RANK_INFO, "device", rank->device, 1);
    page->labels.size = outer;
}

static int by_rank(const void *number, const void *rank)
{
    return COMPARE(*(const int64_t *)number, ((const struct live_rank *)rank)->rank);
}

static void put_culprit(struct page *page, const struct live_view *view,
                        const struct finding *finding, int64_t number)
{
    const struct live_rank *rank =
        view->rank_count ? bsearch(&number, view->ranks, view->rank_count, sizeof *rank, by_rank)
                         : NULL;
    size_t outer = page->labels.size;
    number_label(page, "rank", number);
    put_by(page, FINDING, "host", rank ? rank->host : NULL, !finding->resolved);
    page->labels.size = outer;
}

static void put_finding(struct page *page, const struct live_view *view,
                        const struct finding *finding)
{
    size_t outer = page->labels.size, left = METRICS_MAX_CULPRITS;
    label(page, "id", finding->id);
    label(page, "kind", finding_kind_name(finding->kind));
    if (!finding->resolved) {
        put_real(page, FINDING_SLOWDOWN, finding->slowdown);
        put_real(page, FINDING_LEAK_RATE, finding->bytes_per_step);
        put(page, FINDING_STEPS_LEFT, finding->steps_left);
    }
    label(page, "cause", cause_name(finding->cause));
    label(page, "where", finding->where);
    if (!finding->ranks.count)
        put(page, FINDING, !finding->resolved);
    for (size_t i = 0; i < finding->ranks.count; i++) {
        struct number_range range = finding->ranks.ranges[i];
        for (int64_t after = 0; left && after <= range.last - range.first; after++, left--)
            put_culprit(page, view, finding, range.first + after);
    }
    page->labels.size = outer;
}

static void put_whole_job(struct page *page, const struct live_view *view)
{
    int64_t ranks[LIVE_STATE_COUNT] = {0}, active[FINDING_KIND_COUNT] = {0};
    for (size_t i = 0; i < view->rank_count; i++)
        ranks[view->ranks[i].state]++;
    for (int state = 0; state < LIVE_STATE_COUNT; state++)
        put_by(page, RANKS, "state", live_state_name(state), ranks[state]);
    put(page, RANKS_EXPECTED, view->world_size ?: -1);
    size_t shown = 0;
    for (int resolved = 0; resolved <= 1; resolved++) {
        for (size_t i = 0; i < view->finding_count; i++) {
            const struct finding *finding = &view->findings[i].finding;
            if (finding->resolved != resolved)
                continue;
            active[finding->kind] += !resolved;
            if (shown++ < METRICS_MAX_FINDINGS)
                put_finding(page, view, finding);
        }
    }
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        put_by(page, FINDINGS, "kind", finding_kind_name(kind), active[kind]);
}

bool metrics_show_rank(const struct metrics_origin *origin, const struct live_rank *rank)
{
    return !origin->node || strcmp(rank->host, origin->node) == 0 ||
           (origin->namesake && strcmp(rank->host, origin->namesake) == 0);
}

void metrics_text(const struct live_view *view, const struct metrics_origin *origin,
                  struct buffer *out)
{
    struct page page = {0};
    label(&page, "run", origin->run);
    for (size_t i = 0; i < view->rank_count; i++)
        if (metrics_show_rank(origin, &view->ranks[i]))
            put_rank(&page, &view->ranks[i]);
    label(&page, "reader", origin->node);
    put(&page, UPDATED, origin->read_ns);
    put(&page, ENDED, origin->has_ended);
    if (view->has_begun)
        put(&page, ATTEMPT, view->attempt);
    if (view->has_begun && view->judges)
        put_whole_job(&page, view);
    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        struct buffer *series = &page.series[metric];
        if (series->size)
            buffer_printf(out, "# HELP steptrace_%s %s\n# TYPE steptrace_%s %s\n",
                          metrics[metric].name, metrics[metric].help, metrics[metric].name,
                          name_ends_in(metric, "_total") ? "counter" : "gauge");
        buffer_add(out, series->data, series->size);
        buffer_free(series);
    }
    buffer_free(&page.labels);
}

int metrics_finality(const char *text)
{
    const char *ended = strstr(text, "\nsteptrace_run_ended{");
    ended = ended ? strchr(ended + 1, '\n') : NULL;
    return !ended || ended[-1] != '1' ? 0 : strstr(text, "\nsteptrace_findings{") ? 2 : 1;
}
