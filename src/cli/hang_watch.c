#include "cli/hang_watch.h"

#include "analysis/trouble/trouble.h"
#include "base/clock.h"
#include "cli/findings.h"
#include "ring/client.h"
#include "trace/run.h"

#define ASK_TIMEOUT_MS 500
#define FIRST_PAUSE_NS (900 * NS_PER_MS)
/* Only a look shows what other nodes do, while this node's collector tells of every change. */
#define LONGEST_PAUSE_NS (60 * NS_PER_SECOND)
#define LONGEST_PAUSE_AMONG_NODES_NS (3 * NS_PER_SECOND)
/* Looks take one part in so many of the time: after a change, and otherwise. */
#define DUTY_AFTER_CHANGE 5
#define DUTY 100

static bool ask_for_stalls(const struct hang_watch *watch, uint64_t *stalls)
{
    struct collector_call call = {watch->settings->output, NULL, ASK_TIMEOUT_MS, {REQUEST_STALLS}};
    struct error ignored;
    int connection = collector_call(&call, &ignored);
    collector_hang_up(connection);
    *stalls = call.reply.stalls;
    return connection >= 0;
}

static bool has_hang(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].kind == FINDING_HANG)
            return true;
    return false;
}

static void show(const struct findings *findings)
{
    struct buffer text = {0};
    findings_as_text(findings, &text);
    for (const char *line = buffer_string(&text); *line; line += *line == '\n') {
        size_t size = strcspn(line, "\n");
        if (size)
            command_warn("%.*s", (int)size, line);
        line += size;
    }
    buffer_free(&text);
}

struct job_state {
    bool all_stalled, any_stalled, all_here;
};

static struct job_state state_of(const struct hang_watch *watch, const struct source *source)
{
    struct job_state state = {true, false, true};
    int64_t here = 0, world_size = 0;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK)
            continue;
        state.all_stalled &= process->stall.since_ns != 0;
        state.any_stalled |= process->stall.since_ns != 0;
        here += strcmp(process->facts.launch, watch->settings->launch) == 0;
        world_size = MAX(world_size, process->facts.world_size);
    }
    state.all_here = here >= world_size;
    return state;
}

/* Ranks stall and go on at slightly different times, so a change may need a second look. */
static void announce(struct hang_watch *watch, const struct findings *findings, bool is_clear)
{
    bool changed = has_hang(findings) != watch->shown;
    watch->in_doubt = changed && !is_clear && !watch->in_doubt;
    if (!changed || watch->in_doubt)
        return;
    watch->shown = !watch->shown;
    if (watch->shown)
        show(findings);
    else
        command_warn("The hang is over.");
}

/* Whether every rank is on this node. */
static bool look(struct hang_watch *watch, bool is_last)
{
    struct error ignored;
    struct source *source = run_open(watch->settings->output,
                                     (struct attempt_choice){0, watch->settings->launch}, &ignored);
    if (!source)
        return true;
    struct findings findings = {0};
    trouble_find(source, &SELECT_EVERYTHING, &findings);
    struct job_state state = state_of(watch, source);
    if (!is_last || !has_hang(&findings))
        announce(watch, &findings,
                 is_last || (watch->shown ? !state.any_stalled : state.all_stalled));
    findings_free(&findings);
    source_close(source);
    return state.all_here;
}

void hang_watch_poll(struct hang_watch *watch)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t stalls;
    if (now_ns - watch->asked_ns < FIRST_PAUSE_NS || now_ns < watch->earliest_ns)
        return;
    watch->asked_ns = now_ns;
    if (!ask_for_stalls(watch, &stalls))
        return;
    bool changed = stalls != watch->stalls;
    if (!changed && !watch->in_doubt && (!(stalls || watch->shown) || now_ns < watch->due_ns))
        return;
    watch->stalls = stalls;
    if (!stalls && !watch->shown && !watch->in_doubt)
        return;
    collector_ask_to_write(watch->settings->output, ASK_TIMEOUT_MS);
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t longest_ns = look(watch, false) ? LONGEST_PAUSE_NS : LONGEST_PAUSE_AMONG_NODES_NS;
    int64_t cost_ns = clock_ns(CLOCK_MONOTONIC) - begin_ns;
    watch->pause_ns = changed ? FIRST_PAUSE_NS : MIN(2 * watch->pause_ns, longest_ns);
    watch->earliest_ns = now_ns + cost_ns * DUTY_AFTER_CHANGE;
    watch->due_ns = now_ns + MAX(watch->pause_ns, cost_ns * DUTY);
}

void hang_watch_finish(struct hang_watch *watch)
{
    if (watch->shown)
        look(watch, true);
}
