#include "cli/report_ending.h"

#include <inttypes.h>

#include "analysis/trouble/crashes.h"

static void add_signal(struct buffer *out, int64_t number)
{
    buffer_printf(out, "ended by signal %" PRId64 " (%s)", number,
                  strsignal((int)MIN(number, INT32_MAX)));
}

void report_ending(const struct attempt *attempt, struct buffer *out)
{
    struct label took = duration_label(attempt->end_ns - attempt->begin_ns);
    if (attempt->exit_signal > 0) {
        buffer_add_string(out, "was ");
        add_signal(out, attempt->exit_signal);
        buffer_printf(out, " after %s.", took.text);
    } else if (attempt->exit_code >= 0) {
        buffer_printf(out, "exited with status %" PRId64 " after %s.", attempt->exit_code,
                      took.text);
    } else {
        buffer_printf(out, attempt->ended ? "ended after %s." : "has %s recorded, and no end.",
                      took.text);
    }
}

void report_killed_ranks(const struct overview *overview, const char *before, const char *after,
                         struct buffer *out)
{
    const struct source *source = overview->source;
    if (source->imported_from || source_attempt(source)->exit_signal > 0)
        return;
    for (size_t i = 0; i < overview->findings.count; i++)
        if (overview->findings.items[i].kind <= FINDING_CRASH)
            return;
    /* An older kernel forgets a signal's number once the parent has reaped the process. */
    struct number_set ranks = {0};
    int64_t number = -1;
    for (size_t i = 0; i < overview->rank_count; i++)
        number = MAX(number, overview->ranks[i].process->exit_signal);
    for (size_t i = 0; i < overview->rank_count; i++) {
        const struct process *process = overview->ranks[i].process;
        if (process->exit_signal == number && process->exit_code < 0 && process->ended &&
            crashes_has_failed(source, process))
            number_set_add(&ranks, process->rank);
    }
    if (ranks.count) {
        buffer_add_string(out, before);
        number_set_describe(&ranks, "Rank", out);
        if (number > 0) {
            buffer_add_string(out, number_set_size(&ranks) == 1 ? " was " : " were ");
            add_signal(out, number);
        } else {
            buffer_add_string(out, " ended without calling exit, as when killed");
        }
        buffer_printf(out, ".%s", after);
    }
    number_set_free(&ranks);
}
