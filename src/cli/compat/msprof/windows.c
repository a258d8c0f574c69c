#include "cli/compat/msprof/windows.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/compat/msprof/launch.h"
#include "cli/compat/msprof/processing.h"
#include "cli/compat/msprof/traced_process.h"
#include "cli/ctl_exchange.h"
#include "cli/reading.h"
#include "collector/identity.h"
#include "trace/run.h"

#define ANSWER_TIMEOUT_NS (10 * NS_PER_SECOND)
/* A window closes with its step, or within a second. */
#define CLOSING_NS (2 * NS_PER_SECOND)
#define CLOSING_PAUSE_MS 20
/* A device tells of its work late. */
#define DEVICE_DELAY_MS 1500

struct chosen_ranks {
    struct source *source;
    struct addressee *ranks;
    size_t count;
};

enum choice { LIVE_NEWCOMERS, LIVE_AND_STARTED, STARTED };

void windows_init(struct dynamic_windows *windows, const struct msprof_flags *flags,
                  const char *output)
{
    *windows = (struct dynamic_windows){flags, output, launch_describe(flags)};
}

void windows_add_run(struct dynamic_windows *windows, const char *run)
{
    ARRAY_RESERVE(windows->targets, windows->target_capacity, windows->target_count + 1);
    windows->targets[windows->target_count++].run = xstrdup(run);
}

int windows_add_process(struct dynamic_windows *windows, int64_t pid, struct error *err)
{
    struct process_id id;
    char *run = traced_process_find_run(pid, &id, err);
    if (!run)
        return -1;
    windows_add_run(windows, run);
    windows->targets[windows->target_count - 1].id = id;
    free(run);
    return 0;
}

static struct chosen_ranks choose(const struct dynamic_windows *windows,
                                  const struct dynamic_target *target, enum choice choice)
{
    struct error ignored;
    reading_catch_up(target->run);
    struct chosen_ranks chosen = {run_open(target->run, (struct attempt_choice){0}, &ignored)};
    size_t count = chosen.source ? chosen.source->process_count : 0;
    chosen.ranks = xcalloc(count + 1, sizeof *chosen.ranks);
    for (size_t i = 0; i < count; i++) {
        const struct process *rank = &chosen.source->processes[i];
        bool has_window = map_find(&windows->started, (uint64_t)rank->id.pid);
        /* A launcher passes for a rank until its ranks are there, and must be stopped too. */
        if ((rank->role == ROLE_RANK || choice == LIVE_AND_STARTED) &&
            has_window == (choice != LIVE_NEWCOMERS) && (choice == STARTED || !rank->ended) &&
            (!target->id.pid || traced_process_leads(target->id, rank)))
            chosen.ranks[chosen.count++].process = rank;
    }
    return chosen;
}

static void let_go(struct chosen_ranks *chosen)
{
    free(chosen->ranks);
    source_close(chosen->source);
}

static void give_order(struct dynamic_windows *windows, const char *run,
                       const struct chosen_ranks *chosen, enum order_kind kind)
{
    struct error err;
    struct order order = {ORDER_MAGIC, kind, LEVEL_KERNEL};
    if (chosen->count &&
        ctl_exchange(run, &order, chosen->ranks, chosen->count, ANSWER_TIMEOUT_NS, &err) < 0)
        windows->has_failed = command_fail(&err);
}

static void tell_outcome(struct dynamic_windows *windows, const struct addressee *rank,
                         const char *verb)
{
    int64_t pid = rank->process->id.pid;
    if (rank->delivery == ANSWERED) {
        msprof_inform("dynamic profiling for pid %" PRId64 " %s success", pid, verb);
    } else if (identity_is_alive(rank->process->id)) {
        command_warn("dynamic profiling for pid %" PRId64 " %s failed: no answer came", pid, verb);
        windows->has_failed = true;
    }
}

bool windows_keep_up(struct dynamic_windows *windows)
{
    bool has_life = false;
    for (size_t i = 0; i < windows->target_count; i++) {
        const struct dynamic_target *target = &windows->targets[i];
        has_life |= !target->id.pid || identity_is_alive(target->id);
        if (!windows->is_open)
            continue;
        struct chosen_ranks chosen = choose(windows, target, LIVE_NEWCOMERS);
        give_order(windows, target->run, &chosen, ORDER_START);
        for (size_t k = 0; k < chosen.count; k++) {
            map_at(&windows->started, (uint64_t)chosen.ranks[k].process->id.pid);
            tell_outcome(windows, &chosen.ranks[k], "start");
        }
        let_go(&chosen);
    }
    return has_life;
}

void windows_open(struct dynamic_windows *windows)
{
    if (windows->is_open)
        return command_warn("dynamic profiling has already started");
    windows->is_open = true;
    windows->collection.from_ns = clock_ns(CLOCK_REALTIME);
    windows_keep_up(windows);
    if (!windows->started.count)
        msprof_inform("No rank is recording yet: each starts as soon as it is.");
}

static bool is_closing(const struct chosen_ranks *chosen)
{
    for (const struct addressee *to = chosen->ranks; to < chosen->ranks + chosen->count; to++)
        if (to->delivery == ANSWERED && (to->answer.is_pending || to->answer.level > LEVEL_AUTO))
            return true;
    return false;
}

/* Gives whether a device was in use. */
static bool stop_target(struct dynamic_windows *windows, const struct dynamic_target *target)
{
    struct chosen_ranks chosen = choose(windows, target, LIVE_AND_STARTED);
    give_order(windows, target->run, &chosen, ORDER_STOP);
    bool has_device = false;
    struct device device;
    for (size_t i = 0; i < chosen.count; i++) {
        tell_outcome(windows, &chosen.ranks[i], "stop");
        has_device |= survey_parse_device(chosen.ranks[i].process->device, &device);
    }
    let_go(&chosen);
    return has_device;
}

static void await_closing(struct dynamic_windows *windows, const struct dynamic_target *target,
                          int64_t until_ns)
{
    for (bool waits = true; waits && clock_ns(CLOCK_MONOTONIC) < until_ns;) {
        struct chosen_ranks chosen = choose(windows, target, LIVE_AND_STARTED);
        give_order(windows, target->run, &chosen, ORDER_STATUS);
        waits = is_closing(&chosen);
        let_go(&chosen);
        poll(NULL, 0, CLOSING_PAUSE_MS);
    }
}

static void keep_target(struct dynamic_windows *windows, const struct dynamic_target *target,
                        struct path_list *made)
{
    struct chosen_ranks chosen = choose(windows, target, STARTED);
    struct collection collection = windows->collection;
    snprintf(collection.origin, sizeof collection.origin, "%" PRIx64 "-%" PRIx64,
             (uint64_t)collection.from_ns, text_stable_hash(text_of(target->run)));
    for (size_t i = 0; i < chosen.count; i++) {
        const struct process *rank = chosen.ranks[i].process;
        struct error err;
        collection.rank = rank->rank;
        map_remove(&windows->started, (uint64_t)rank->id.pid);
        if (collection_add_directory(
                made, windows->output,
                prof_directory_name(windows->count, collection.from_ns, rank->id.pid), target->run,
                &collection, &err) < 0)
            windows->has_failed = command_fail(&err);
    }
    let_go(&chosen);
}

void windows_close(struct dynamic_windows *windows)
{
    bool has_device = false;
    windows_keep_up(windows);
    for (size_t i = 0; i < windows->target_count; i++)
        has_device |= stop_target(windows, &windows->targets[i]);
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + CLOSING_NS;
    for (size_t i = 0; i < windows->target_count; i++)
        await_closing(windows, &windows->targets[i], until_ns);
    poll(NULL, 0, has_device ? DEVICE_DELAY_MS : 0);
    windows->collection.to_ns = clock_ns(CLOCK_REALTIME);
    windows->is_open = false;
    windows->count++;
    struct path_list made = {0};
    for (size_t i = 0; i < windows->target_count; i++)
        keep_target(windows, &windows->targets[i], &made);
    if (!made.count)
        command_warn("nothing was collected: no rank was recording between start and stop");
    else if (processing_run(windows->flags, &made))
        processing_tell_saved(&made);
    else
        windows->has_failed = true;
    path_list_free(&made);
    map_free(&windows->started);
    windows->started = (struct map){0};
}

void windows_free(struct dynamic_windows *windows)
{
    for (size_t i = 0; i < windows->target_count; i++)
        free(windows->targets[i].run);
    free(windows->targets);
    map_free(&windows->started);
}
