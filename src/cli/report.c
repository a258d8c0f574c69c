#include "cli/findings.h"
#include "cli/html_option.h"
#include "cli/reading.h"
#include "cli/report_cost.h"
#include "cli/report_devices.h"
#include "cli/report_ranks.h"
#include "cli/report_text.h"
#include "export/page/pages.h"

static void write_process(struct json *json, const struct process *process)
{
    json_string(json, "host", process->host);
    json_optional(json, "pid", process->id.pid ? process->id.pid : -1);
    json_string(json, "program", process->title);
    json_string(json, "command", process->command);
}

static void write_servant(struct json *json, const struct process *process)
{
    json_begin_object(json, NULL);
    json_string(json, "role", role_name(process->role));
    json_optional(json, "worker", process->facts.worker);
    write_process(json, process);
    json_end_object(json);
}

/* The first takes what rounding leaves, so that they add up. */
static void write_means(struct json *json, const char *key, const int64_t *sums, int count,
                        int64_t steps, const char *(*name_of)(int))
{
    json_begin_object(json, key);
    int64_t rest_ns = 0;
    for (int i = 0; i < count; i++)
        rest_ns = saturating_add(rest_ns, sums[i]);
    rest_ns /= MAX(steps, 1);
    for (int i = 1; steps && i < count; i++)
        rest_ns -= sums[i] / steps;
    for (int i = 0; steps && i < count; i++)
        json_integer(json, name_of(i), i ? sums[i] / steps : rest_ns);
    json_end_object(json);
}

static const char *name_of_phase(int phase)
{
    return phase_name(phase);
}

static const char *name_of_use(int use)
{
    return step_use_name(use);
}

static const char *name_of_state(int state)
{
    return state == 0 ? "blocked" : state == 1 ? "on_cpu" : "waiting";
}

static void write_splits(struct json *json, const struct overview *overview,
                         const struct rank_overview *rank)
{
    int64_t steps = rank->typical_steps;
    json_optional(json, "mean_step_ns", steps ? rank->typical_ns / steps : -1);
    write_means(json, "mean_phase_ns", rank->phase_ns, PHASE_COUNT, steps, name_of_phase);
    write_means(json, "mean_part_ns", rank->part_ns, PART_COUNT, steps, part_name);
    double scale = rank->scheduled_ns ? (double)rank->typical_ns / (double)rank->scheduled_ns : 0;
    int64_t states[] = {0, (int64_t)MIN((double)rank->on_cpu_ns * scale, (double)rank->typical_ns),
                        (int64_t)MIN((double)rank->waiting_ns * scale, (double)rank->typical_ns)};
    states[0] = MAX(rank->typical_ns - states[1] - states[2], 0);
    write_means(json, "mean_thread_ns", states, COUNT_OF(states), rank->scheduled_ns ? steps : 0,
                name_of_state);
    json_optional(json, "mean_throttled_ns",
                  rank->scheduled_ns && steps ? rank->throttled_ns / steps : -1);
    const struct member_pace *pace = report_pace_of(overview, rank->process);
    if (pace)
        write_means(json, "mean_use_ns", pace->use_ns, STEP_USE_COUNT, pace->steps, name_of_use);
    else
        write_means(json, "mean_use_ns", NULL, 0, 0, name_of_use);
}

static void write_rank(struct json *json, const struct overview *overview,
                       const struct rank_overview *rank)
{
    const struct process *process = rank->process;
    json_begin_object(json, NULL);
    json_integer(json, "rank", process->rank);
    json_string(json, "rank_source", rank_source_name(process->rank_source));
    write_process(json, process);
    json_string(json, "device", process->device);
    json_string(json, "framework", process->facts.framework);
    json_string(json, "level", level_name(process->facts.level));
    json_bool(json, "ended", process->ended);
    json_integer(json, "steps", rank->steps);
    json_optional(json, "first_step", rank->first_step);
    json_optional(json, "last_step", rank->last_step);
    json_string(json, "step_source", step_source_name(process->step_source));
    json_optional(json, "median_step_ns", rank->median_step_ns);
    write_splits(json, overview, rank);
    report_devices_as_json(overview, process, json);
    report_rank_cost_as_json(rank, json);
    json_optional(json, "detail_removed_to_step",
                  process->aged.detail_ns ? process->aged.detail_step : -1);
    json_optional(json, "summed_to_step", process->aged.summed_ns ? process->aged.summed_step : -1);
    json_integer(json, "compile_ns", rank->compile_ns);
    json_bool(json, "forward_inferred", rank->forward_inferred);
    json_begin_array(json, "workers");
    for (size_t i = 1; i <= rank->served_by; i++)
        write_servant(json, &process[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_attempts(struct json *json, const struct source *source)
{
    json_integer(json, "attempt", (int64_t)source->attempt + 1);
    json_begin_array(json, "attempts");
    for (size_t i = 0; i < source->attempt_count; i++) {
        const struct attempt *attempt = &source->attempts[i];
        json_begin_object(json, NULL);
        json_integer(json, "attempt", (int64_t)i + 1);
        json_optional(json, "begin_ns", source_has_clock(source) ? attempt->begin_ns : -1);
        json_optional(json, "end_ns", source_has_clock(source) ? attempt->end_ns : -1);
        json_bool(json, "ended", attempt->ended);
        json_optional(json, "exit_code", attempt->exit_code);
        json_optional(json, "exit_signal", attempt->exit_signal);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_json(const struct overview *overview, struct buffer *out)
{
    const struct source *source = overview->source;
    struct json json = reading_begin_json(out);
    json_begin_array(&json, "ranks");
    for (size_t i = 0; i < overview->rank_count; i++)
        write_rank(&json, overview, &overview->ranks[i]);
    json_end_array(&json);
    json_begin_array(&json, "other_processes");
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].rank < 0 && source->processes[i].role != ROLE_LAUNCHER)
            write_servant(&json, &source->processes[i]);
    json_end_array(&json);
    write_attempts(&json, source);
    report_ranks_as_json(overview, &json);
    findings_write_slowdown(&json, overview->speed.slowdown);
    report_cost_as_json(overview, &json);
    findings_as_json(&overview->findings, &json);
    reading_end_json(source, &json);
}

static int report(const struct command *command, char **words)
{
    const char *as_json = NULL, *all_ranks = NULL, *fail = NULL, *html = NULL;
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object", &as_json},
        {"all-ranks", 0, NULL, "a row for every rank, and not just one screen", &all_ranks},
        HTML_OPTION(&html),
        FAIL_ON_FINDINGS_OPTION(&fail),
        {0},
    };
    struct reading reading;
    struct error err;
    reading_parse(&reading, command, words, options);
    if (reading_open(&reading, &err) < 0)
        return command_fail(&err);
    struct output page;
    if (html_open(&page, command, html, as_json, &err) < 0) {
        source_close(reading.source);
        return command_fail(&err);
    }

    struct overview overview;
    struct buffer out = {0};
    overview_make(&overview, reading.source, &reading.selection);
    if (as_json)
        write_json(&overview, &out);
    else
        report_as_text(&overview, all_ranks || reading.selection.ranks.count, &reading, &out);
    if (html)
        report_page_write(&(struct run_part){reading_name(&reading), reading.source,
                                             &reading.selection, reading.redacts},
                          &overview, &page);
    bool failed = fail && overview.findings.count;
    overview_free(&overview);
    source_close(reading.source);
    if (html_finish(&page, &out, &err) < 0)
        return command_fail(&err);
    return findings_print_result(&out, failed);
}

const struct command report_command = {
    "report",
    "RUN [OPTION...]",
    "Show the findings, each rank's steps, and where their time goes",
    "steptrace report out\n"
    "# As one page that is fit to share\n"
    "steptrace report out --html out.html --redact\n"
    "# For a script\n"
    "steptrace report out --json --fail-on-findings",
    report,
    .details = "A finding is a slow rank, slow steps, a hang, a crash, a leak or a failed "
               "allocation, with its rank and source line. RUN is a directory that 'steptrace run' "
               "wrote or is still writing, or another profiler's files.",
};
