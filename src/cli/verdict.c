#include "cli/verdict.h"

#include <poll.h>

#include "cli/reading.h"
#include "cli/report_text.h"
#include "collector/identity.h"
#include "trace/run.h"

#define FINDINGS_SHOWN 3
#define AWAIT_TRIES 20
#define AWAIT_PAUSE_MS 50

static struct source *open_own_attempt(const struct settings *settings, struct error *err)
{
    return run_open(settings->output, (struct attempt_choice){0, settings->launch}, err);
}

/* A job in another network namespace has a collector of its own, which cannot be asked. */
bool verdict_await_traces(const struct settings *settings)
{
    bool traced = false, awaited = true;
    for (int try = 0; awaited && try < AWAIT_TRIES; try++) {
        poll(NULL, 0, try ? AWAIT_PAUSE_MS : 0);
        struct error ignored;
        struct source *source = open_own_attempt(settings, &ignored);
        awaited = false;
        for (size_t i = 0; source && i < source->process_count; i++) {
            const struct process *process = &source->processes[i];
            if (process->role == ROLE_LAUNCHER ||
                strcmp(process->facts.launch, settings->launch) != 0)
                continue;
            traced = true;
            awaited |= !process->ended && !identity_is_alive(process->id);
        }
        source_close(source);
    }
    return traced;
}

static void add_shell_word(struct buffer *out, const char *word)
{
    bool is_plain = !word[strcspn(word, " \t\n'\"\\$`&|;<>()*?[]{}#!")];
    buffer_add_string(out, is_plain ? "" : "'");
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_add_string(out, is_plain ? "" : "'");
}

void verdict_print(const struct settings *settings, const char *shown_path)
{
    struct error err;
    struct source *source = open_own_attempt(settings, &err);
    if (!source) {
        command_fail(&err);
        return;
    }
    struct overview overview;
    struct buffer line = {0};
    overview_make(&overview, source, &SELECT_EVERYTHING);
    size_t findings = overview.findings.count;
    for (size_t i = 0; i < MIN(findings, FINDINGS_SHOWN); i++) {
        finding_message(&overview.findings.items[i], &line);
        command_warn("%s", buffer_string(&line));
        line.size = 0;
    }
    bool only_counters = !overview.rank_count && source->machine_count;
    if (only_counters)
        buffer_printf(
            &line, "Host counters were taken for %s.",
            duration_label(source_attempt(source)->end_ns - source_attempt(source)->begin_ns).text);
    else
        report_headline(&overview, &line);
    if (findings > FINDINGS_SHOWN)
        buffer_printf(&line, " There are %zu findings in all.", findings);
    if (overview.rank_count || only_counters) {
        buffer_printf(&line, " See: steptrace %s ", only_counters ? "host" : "report");
        add_shell_word(&line, shown_path);
    }
    command_warn("%s", buffer_string(&line));
    reading_warn_of_notes(source);
    buffer_free(&line);
    overview_free(&overview);
    source_close(source);
}
