#include "cli/verdict.h"

#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/live/peers.h"
#include "cli/live/summary_text.h"
#include "cli/report_ending.h"
#include "cli/report_text.h"
#include "collector/identity.h"
#include "model/attempts.h"
#include "ring/settings.h"
#include "trace/run.h"

#define FINDINGS_SHOWN 3
#define AWAIT_TRIES 20
#define AWAIT_PAUSE_MS 50
#define SHUTDOWN_PATIENCE_NS (5 * NS_PER_SECOND)

static struct source *open_own_attempt(const char *path, const char *launch, struct error *err)
{
    return run_open(path, (struct attempt_choice){0, launch}, err);
}

static bool is_own_rank(const struct process *process, const char *launch)
{
    return process->role == ROLE_RANK && strcmp(process->facts.launch, launch) == 0;
}

/* Where one rank starts the others, as in Lightning, they may end a little after the command. */
static void await_last_ranks(const struct source *source, const char *launch)
{
    const struct process *first = source->processes, *end = first + source->process_count;
    bool any_ended = false;
    for (const struct process *at = first; at < end; at++)
        any_ended |= is_own_rank(at, launch) && at->ended;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + SHUTDOWN_PATIENCE_NS;
    for (const struct process *at = first; any_ended && at < end; at++)
        while (is_own_rank(at, launch) && !at->ended && identity_is_alive(at->id) &&
               clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            poll(NULL, 0, AWAIT_PAUSE_MS);
}

/* A job in another network namespace has a collector of its own, which cannot be asked. */
static bool await_traces_in(const char *path, const char *launch)
{
    bool traced = false, awaited = true;
    for (int try = 0; awaited && try < AWAIT_TRIES; try++) {
        poll(NULL, 0, try ? AWAIT_PAUSE_MS : 0);
        struct error ignored;
        struct source *source = open_own_attempt(path, launch, &ignored);
        if (source && !try)
            await_last_ranks(source, launch);
        awaited = false;
        for (size_t i = 0; source && i < source->process_count; i++) {
            const struct process *process = &source->processes[i];
            if (process->role == ROLE_LAUNCHER || strcmp(process->facts.launch, launch) != 0)
                continue;
            traced = true;
            awaited |= !process->ended && !identity_is_alive(process->id);
        }
        source_close(source);
    }
    return traced;
}

bool verdict_await_traces(const char *run_directory, const char *launch)
{
    char *own_directory = peers_own_directory(run_directory);
    bool traced = await_traces_in(own_directory, launch) || await_traces_in(run_directory, launch);
    free(own_directory);
    return traced;
}

static void add_pointer(struct buffer *out, const char *command, const char *word)
{
    bool is_plain = !word[strcspn(word, " \t\n'\"\\$`&|;<>()*?[]{}#!")];
    buffer_printf(out, " See: steptrace %s %s", command, is_plain ? "" : "'");
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_add_string(out, is_plain ? "" : "'");
}

void verdict_compose(const struct overview *overview, const char *shown_path, struct notes *lines)
{
    const struct source *source = overview->source;
    const struct attempt *attempt = source_attempt(source);
    struct buffer line = {0};
    size_t findings = overview->findings.count;
    for (size_t i = 0; i < MIN(findings, FINDINGS_SHOWN); i++) {
        finding_message(&overview->findings.items[i], &line);
        notes_add(lines, "%s", buffer_string(&line));
        line.size = 0;
    }
    bool only_counters = !overview->rank_count && source->machine_count;
    if (only_counters)
        buffer_printf(&line, "Host counters were taken for %s.",
                      duration_label(attempt->end_ns - attempt->begin_ns).text);
    else
        report_headline(overview, &line);
    if (attempt->exit_signal > 0 || (attempt->exit_code > 0 && overview->rank_count)) {
        buffer_add_string(&line, " The job ");
        struct attempt launched = attempt_as_launched(source, source->attempt);
        report_ending(&launched, &line);
    }
    report_killed_ranks(overview, " ", "", &line);
    if (findings > FINDINGS_SHOWN)
        buffer_printf(&line, " There are %zu findings in all.", findings);
    if (overview->rank_count || only_counters)
        add_pointer(&line, only_counters ? "host" : "report", shown_path);
    notes_add(lines, "%s", buffer_string(&line));
    notes_add_all(lines, &source->notes);
    buffer_free(&line);
}

void verdict_compose_brief(const struct live_view *view, const struct source *source,
                           const char *shown_path, struct notes *lines)
{
    struct buffer line = {0};
    for (size_t i = 0; i < MIN(view->finding_count, FINDINGS_SHOWN); i++) {
        finding_message(&view->findings[i].finding, &line);
        notes_add(lines, "%s", buffer_string(&line));
        line.size = 0;
    }
    summary_of_view(view, &line);
    buffer_add_string(&line, " ");
    summary_of_attempt(view, &line);
    buffer_add_string(&line, " The run is large, so it was not read whole.");
    add_pointer(&line, "report", shown_path);
    notes_add(lines, "%s", buffer_string(&line));
    for (const struct process *at = source->processes;
         at < source->processes + source->process_count; at++)
        if (at->role == ROLE_LAUNCHER && *at->facts.notes &&
            strcmp(at->facts.launch, view->launch) == 0)
            notes_add(lines, "%s", at->facts.notes);
    notes_add_all(lines, &source->notes);
    buffer_free(&line);
}

void verdict_print_lack(const char *why, const char *shown_path)
{
    struct buffer line = {0};
    add_pointer(&line, "report", shown_path);
    command_warn("%s%s", why, buffer_string(&line));
    buffer_free(&line);
}

void verdict_print_lines(const struct notes *lines)
{
    for (size_t i = 0; i < notes_count(lines); i++) {
        struct text line = notes_line(lines, i);
        command_warn("%.*s", (int)line.size, line.data);
    }
}

void verdict_print(const char *run_directory, const char *launch, const char *shown_path)
{
    struct error err;
    struct source *source = open_own_attempt(run_directory, launch, &err);
    if (!source) {
        command_fail(&err);
        return;
    }
    if (run_bytes(source) > VERDICT_MOST_BYTES) {
        verdict_print_lack("The run is too large for a verdict now.", shown_path);
        return source_close(source);
    }
    struct overview overview;
    struct notes lines = {0};
    overview_make(&overview, source, &SELECT_EVERYTHING);
    verdict_compose(&overview, shown_path, &lines);
    verdict_print_lines(&lines);
    notes_free(&lines);
    overview_free(&overview);
    source_close(source);
}

/* Under srun or mpirun, thousands of launches may share one standard error. */
static bool is_one_of_many_tasks(void)
{
    struct process_facts facts;
    process_facts_init(&facts);
    settings_read_rank(&facts);
    return facts.rank_source == RANK_FROM_SLURM || facts.rank_source == RANK_FROM_MPI;
}

static void print_own_ending(const struct process *launcher, const char *shown_path)
{
    struct buffer line = {0};
    buffer_printf(&line, "On %s, the job ", launcher->host);
    report_ending(&(struct attempt){launcher->begin_ns, launcher->end_ns, launcher->exit_code,
                                    launcher->exit_signal, launcher->ended},
                  &line);
    buffer_add_string(&line, " The last launch to end gives the verdict.");
    add_pointer(&line, "report", shown_path);
    if (launcher->exit_code || !is_one_of_many_tasks())
        command_warn("%s", buffer_string(&line));
    buffer_free(&line);
    command_warn_lines(launcher->facts.notes);
}

void verdict_print_own_part(const char *node_directory, const char *launch, const char *shown_path)
{
    struct error err;
    struct source *source = open_own_attempt(node_directory, launch, &err);
    if (!source)
        command_fail(&err);
    for (size_t i = 0; source && i < source->process_count; i++)
        if (source->processes[i].role == ROLE_LAUNCHER &&
            strcmp(source->processes[i].facts.launch, launch) == 0)
            print_own_ending(&source->processes[i], shown_path);
    source_close(source);
}
