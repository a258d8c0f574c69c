#include "cli/report_cost.h"

#include <inttypes.h>
#include <stdio.h>

/* Percentages are kept in thousandths. */
#define WHOLE 100000
#define PPM_PER_THOUSANDTH 10

static int64_t share_of(const struct rank_overview *rank, int64_t ns)
{
    return (int64_t)MIN(WHOLE * (double)ns / (double)rank->costed_ns + 0.5, WHOLE);
}

static int64_t overhead_of(const struct rank_overview *rank)
{
    return share_of(rank, saturating_add(rank->cost_ns[COST_ALWAYS], rank->cost_ns[COST_DETAIL]));
}

/* The others wait for it. NULL if no rank has finished a step. */
static const struct rank_overview *dearest_rank(const struct overview *overview)
{
    const struct rank_overview *dearest = NULL;
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct rank_overview *rank = &overview->ranks[i];
        if (rank->costed_ns > 0 && (!dearest || overhead_of(rank) > overhead_of(dearest)))
            dearest = rank;
    }
    return dearest;
}

static struct label percent_label(int64_t thousandths)
{
    struct label label = {"under 0.01%"};
    if (thousandths >= 10)
        snprintf(label.text, sizeof label.text, "%.*f%%", thousandths < 1000 ? 2 : 1,
                 (double)thousandths / 1000);
    return label;
}

static void describe_steps(const struct number_set *steps, const char *before, const char *after,
                           struct buffer *out)
{
    if (!steps->count)
        return;
    buffer_add_string(out, before);
    number_set_describe(steps, "step", out);
    buffer_add_string(out, after);
}

static void describe_overhead(const struct overview *overview, struct buffer *out)
{
    const struct rank_overview *rank = dearest_rank(overview);
    if (!rank)
        return;
    buffer_printf(out, "Estimated overhead: %s", percent_label(overhead_of(rank)).text);
    if (overview->rank_count > 1)
        buffer_printf(out, " at most (rank %" PRId64 ")", rank->process->rank);
    if (rank->cost_ns[COST_DETAIL])
        buffer_printf(out, "; detail %s",
                      percent_label(share_of(rank, rank->cost_ns[COST_DETAIL])).text);
    if (rank->cost_ns[COST_DETAIL] && rank->process->facts.level == LEVEL_AUTO)
        buffer_printf(out, ", long-run budget %g%%", rank->process->facts.budget_ppm / 1e4);
    if (overview->devices.count)
        buffer_add_string(out, ". That leaves out the cost of recording kernels");
    buffer_add_string(out, ".\n");
}

void report_cost_as_text(const struct overview *overview, struct buffer *out)
{
    if (overview->source->imported_from)
        return describe_steps(&overview->detailed_steps, "'steptrace ops' has the tables of ",
                              ".\n", out);
    describe_steps(&overview->detailed_steps, "Operators were recorded on ",
                   ": see 'steptrace ops'.\n", out);
    describe_steps(&overview->partly_detailed_steps, "Detail was on, or still ending, in part of ",
                   ".\n", out);
    describe_steps(&overview->anomaly_steps, "Unusually slow steps set off the detail of ", ".\n",
                   out);
    describe_overhead(overview, out);
    buffer_printf(out, "Events lost: %s",
                  overview->lost_events ? count_label(overview->lost_events).text : "none");
    describe_steps(&overview->lossy_steps,
                   overview->lost_events ? ", in " : " counted, but a gap falls in ", "", out);
    buffer_add_string(out, ".\n");
}

void report_rank_cost_as_json(const struct rank_overview *rank, struct json *json)
{
    if (rank->costed_ns > 0)
        json_thousandths(json, "overhead_percent", overhead_of(rank));
    else
        json_null(json, "overhead_percent");
}

static void write_overhead(const struct rank_overview *rank, struct json *json)
{
    const struct process *process = rank->process;
    json_begin_object(json, "overhead");
    json_integer(json, "rank", process->rank);
    json_thousandths(json, "percent", overhead_of(rank));
    json_thousandths(json, "detail_percent", share_of(rank, rank->cost_ns[COST_DETAIL]));
    if (process->facts.level == LEVEL_AUTO)
        json_thousandths(json, "budget_percent", process->facts.budget_ppm / PPM_PER_THOUSANDTH);
    else
        json_null(json, "budget_percent");
    json_end_object(json);
}

void report_cost_as_json(const struct overview *overview, struct json *json)
{
    const struct rank_overview *rank = dearest_rank(overview);
    if (rank)
        write_overhead(rank, json);
    else
        json_null(json, "overhead");
    json_number_set(json, "partly_detailed_steps", &overview->partly_detailed_steps);
    json_number_set(json, "anomaly_steps", &overview->anomaly_steps);
    json_integer(json, "lost_events", overview->lost_events);
}
