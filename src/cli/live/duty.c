#include "cli/live/duty.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/progress_bar.h"
#include "cli/reading.h"
#include "cli/verdict.h"
#include "ring/client.h"
#include "trace/run.h"

#define ASK_TIMEOUT_MS 500
#define NICENESS 10
/* Looks take this share of the cores that the launch may use, within these shares of one. */
#define DUTY_PER_CORE 0.005
#define LEAST_DUTY 0.01
#define MOST_DUTY 0.25
#define INTERVAL_NS (2 * NS_PER_SECOND)
#define URGENT_INTERVAL_NS (900 * NS_PER_MS)
/* Until then, a launch without ranks on its node is taken to be still starting. */
#define START_NS (3 * NS_PER_SECOND)
#define LONGEST_PEERS_PAUSE_NS (300 * NS_PER_SECOND)
/* Those who stand by look at the lease so rarely that together they open few files a second. */
#define LEASE_PAUSE_NS NS_PER_SECOND
#define LEASE_PAUSE_PER_RANK_NS (2 * NS_PER_MS)
#define LEAVING_PAUSE_MS 200
#define MOST_LAST_LOOKS 5
#define DYING_PATIENCE_NS (5 * NS_PER_SECOND)

static void look(struct duty *duty)
{
    struct live_view *view = &duty->view;
    struct live_listener *listener = duty->options->listener;
    do {
        live_look(view);
        if (duty->options->launch && view->judges && view->has_begun)
            announcer_take(&duty->announcer, view);
        on_finding_take(duty->on_finding, view, duty->lease || !duty->options->launch);
        if (listener && view->has_begun && !view->is_cut && !view->has_successor)
            listener->take(listener, view);
    } while (view->has_successor && !view->is_cut);
}

static void *keep_looking(void *context)
{
    struct duty *duty = context;
    /* A rank that is pinned to one core must not share it. */
    cpu_set_t anywhere;
    memset(&anywhere, 0xff, sizeof anywhere);
    sched_setaffinity(0, sizeof anywhere, &anywhere);
    /* Linux keeps a priority for each thread. */
    id_t self = (id_t)syscall(SYS_gettid);
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);
    while (TEMP_FAILURE_RETRY(sem_wait(&duty->wake)) == 0 && !duty->is_leaving) {
        look(duty);
        duty->is_looking = false;
    }
    return NULL;
}

static void compose_verdict(struct live_view *view, const struct source *source,
                            const struct overview *overview)
{
    struct duty *duty = (struct duty *)view;
    notes_free(&duty->verdict);
    if (overview)
        verdict_compose(overview, duty->options->shown_path, &duty->verdict);
    else
        verdict_compose_brief(view, source, duty->options->shown_path, &duty->verdict);
}

static double share_of_a_core(void)
{
    cpu_set_t allowed;
    int cores =
        sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? CPU_SETSIZE : CPU_COUNT(&allowed);
    return MIN(MAX(cores * DUTY_PER_CORE, LEAST_DUTY), MOST_DUTY);
}

void duty_begin(struct duty *duty, const struct lookout_options *options)
{
    duty->options = options;
    duty->view.launch = options->launch;
    duty->view.most_bytes = VERDICT_MOST_BYTES;
    duty->view.duty = share_of_a_core();
    duty->view.take_report = options->launch ? compose_verdict : NULL;
    duty->begin_ns = clock_ns(CLOCK_MONOTONIC);
    char *own = peers_own_directory(options->run_directory);
    duty->on_finding = on_finding_start(
        options->on_finding, options->launch ? NULL : xasprintf("%s.on-finding.log", own));
    free(own);
    if (options->listener)
        options->listener->start(options->listener);
    progress_bar_allow(false);
    sem_init(&duty->wake, 0, 0);
    duty->has_looker = pthread_create(&duty->looker, NULL, keep_looking, duty) == 0;
}

static void find_peers(struct duty *duty, bool is_last)
{
    const struct lookout_options *options = duty->options;
    /* Which of two machines with one name gets the plain directory is settled at their start. */
    char *path = peers_own_directory(options->run_directory);
    STRING_COPY(duty->own_directory, path);
    free(path);
    struct peers peers = peers_find(duty->own_directory, options->launch);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), age_ns = now_ns - duty->begin_ns;
    duty->peers_due_ns =
        peers.is_certain ? INT64_MAX : now_ns + MIN(age_ns / 4, LONGEST_PEERS_PAUSE_NS);
    if (!peers.has_ranks && age_ns < START_NS && !is_last)
        return;
    if (peers.is_anonymous && is_last)
        *peers.job = '\0';
    if (strcmp(peers.job, duty->peers.job) != 0) {
        lease_close(duty->lease);
        duty->lease = *peers.job
                          ? lease_open(options->run_directory, peers.job,
                                       options->launch ? options->launch : duty->own_directory)
                          : NULL;
        duty->lease_due_ns = 0;
        duty->judge_was_alive = false;
    }
    duty->peers = peers;
    duty->judges |= !duty->lease;
}

static void take_role(struct duty *duty, bool judges)
{
    struct live_view *view = &duty->view;
    if (view->judges != judges) {
        live_view_free(view);
        duty->announcer.shows_hang = false;
    }
    view->judges = judges;
    view->path = judges ? duty->options->run_directory : duty->own_directory;
    view->is_cut = false;
}

/* A hang on any node soon stalls this one, whose collector knows it first. */
static void ask_for_stalls(struct duty *duty)
{
    struct collector_call call = {
        duty->options->run_directory, NULL, ASK_TIMEOUT_MS, {REQUEST_STALLS}};
    struct error ignored;
    int connection = collector_call(&call, &ignored);
    collector_hang_up(connection);
    if (connection < 0 || call.reply.stalls == duty->stalls)
        return;
    if (!duty->stalls)
        duty->view.is_cut = true;
    duty->stalls = call.reply.stalls;
    duty->is_urgent = true;
    collector_ask_to_write(duty->options->run_directory, ASK_TIMEOUT_MS);
}

void duty_tick(struct duty *duty)
{
    const struct live_listener *listener = duty->options->listener;
    struct live_view *view = &duty->view;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns >= duty->peers_due_ns && !duty->is_looking)
        find_peers(duty, false);
    if (duty->lease && now_ns >= duty->lease_due_ns) {
        enum lease_state state = lease_try(duty->lease);
        duty->judges = state == LEASE_OURS;
        duty->judge_was_alive = state == LEASE_ALIVE;
        duty->lease_due_ns = now_ns + LEASE_PAUSE_NS +
                             (duty->judges ? 0 : duty->peers.world_size * LEASE_PAUSE_PER_RANK_NS);
    }
    if (duty->judges && duty->options->launch)
        ask_for_stalls(duty);
    if (duty->is_looking || !duty->has_looker || (!duty->judges && !listener))
        return;
    take_role(duty, duty->judges);
    int64_t interval_ns = listener && listener->interval_ns ? listener->interval_ns : INTERVAL_NS;
    if (duty->judges)
        interval_ns = MIN(interval_ns, INTERVAL_NS);
    if (duty->is_urgent || view->is_in_doubt
            ? now_ns < MAX(duty->looked_ns + URGENT_INTERVAL_NS, view->soonest_ns)
            : now_ns < MAX(duty->looked_ns + interval_ns, view->earliest_ns))
        return;
    duty->looked_ns = now_ns;
    duty->is_urgent = false;
    duty->is_looking = true;
    sem_post(&duty->wake);
}

static bool see_ranks_end(const struct lookout_options *options)
{
    char *own_directory = peers_own_directory(options->run_directory);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + DYING_PATIENCE_NS;
    struct peers peers;
    do {
        poll(NULL, 0, LEAVING_PAUSE_MS);
        collector_ask_to_write(options->run_directory, ASK_TIMEOUT_MS);
        peers = peers_find(own_directory, options->launch);
    } while (peers.has_running_ranks && clock_ns(CLOCK_MONOTONIC) < deadline_ns);
    free(own_directory);
    return peers.has_ranks && !peers.has_running_ranks;
}

/*
 * The lease may be that of a killed job, so its holder must have shown life. A job may have failed
 * because the judge's node died, so then only what it shows from now on counts.
 */
static bool becomes_last_judge(struct duty *duty, bool has_failed)
{
    lease_tell_of_end(duty->lease);
    for (bool is_first = true;; is_first = false) {
        enum lease_state state = lease_try(duty->lease);
        bool is_alive = has_failed ? state == LEASE_ALIVE && !is_first
                                   : state == LEASE_ALIVE || duty->judge_was_alive;
        if (state == LEASE_OURS || state == LEASE_SETTLED || is_alive)
            return state == LEASE_OURS;
        poll(NULL, 0, LEAVING_PAUSE_MS);
    }
}

/* Whether other launches still run. Lists those that do not. */
static bool list_ended_launches(const struct duty *duty, struct buffer *ended)
{
    const char *own = duty->options->launch;
    struct error ignored;
    struct source *source =
        run_open(duty->options->run_directory, (struct attempt_choice){0, own}, &ignored);
    for (size_t i = 0; source && i < source->process_count; i++)
        if (source->processes[i].role == ROLE_LAUNCHER && source->processes[i].ended)
            lease_list_launch(ended, source->processes[i].facts.launch);
    bool others_run = source && peers_still_run(source, own);
    source_close(source);
    return others_run;
}

static void look_at_the_whole(struct duty *duty)
{
    take_role(duty, true);
    look(duty);
}

/* The last launch to end reads the run, and so does one that fails while it is the judge. */
static void end_among_peers(struct duty *duty, bool has_failed)
{
    bool judges = becomes_last_judge(duty, has_failed);
    for (int round = 1; judges; round++) {
        uint64_t last_end = lease_last_end(duty->lease);
        struct buffer ended = {0};
        bool others_run = list_ended_launches(duty, &ended);
        bool looks =
            !others_run || has_failed || round == MOST_LAST_LOOKS || !duty->options->launch;
        if (looks)
            look_at_the_whole(duty);
        lease_give_up(duty->lease, looks ? &ended : NULL);
        buffer_free(&ended);
        judges = others_run && round < MOST_LAST_LOOKS && lease_last_end(duty->lease) != last_end &&
                 lease_try(duty->lease) == LEASE_OURS;
    }
}

/* No one hears an orphan's verdict, so orphans choose a judge of their own. */
static bool end_as_orphan(struct duty *duty)
{
    const struct lookout_options *options = duty->options;
    if (duty->lease)
        lease_give_up(duty->lease, NULL);
    if (!see_ranks_end(options))
        return false;
    find_peers(duty, true);
    if (duty->lease) {
        lease_close(duty->lease);
        char *orphans = xasprintf("%s orphans", duty->peers.job);
        duty->lease = lease_open(options->run_directory, orphans, options->launch);
        free(orphans);
    }
    return true;
}

void duty_end(struct duty *duty, enum duty_ending ending)
{
    const struct lookout_options *options = duty->options;
    duty->view.is_cut = duty->is_leaving = true;
    sem_post(&duty->wake);
    if (duty->has_looker)
        pthread_join(duty->looker, NULL);
    bool has_ended = ending == DUTY_ORPHANED ? end_as_orphan(duty) : ending != DUTY_DISMISSED;
    progress_bar_allow(true);
    duty->view.is_ending = true;
    duty->view.workers = reading_workers();
    if (has_ended && ending != DUTY_ORPHANED && !duty->peers.is_certain)
        find_peers(duty, true);
    if (has_ended && duty->lease)
        end_among_peers(duty, ending != DUTY_SUCCEEDED);
    else if (has_ended)
        look_at_the_whole(duty);
    lease_close(duty->lease);
    if (has_ended && options->listener && !duty->view.is_over) {
        take_role(duty, false);
        look(duty);
    }
    if (options->listener)
        options->listener->finish(options->listener);
    if (!has_ended || ending == DUTY_ORPHANED || !options->launch)
        return;
    if (notes_count(&duty->verdict))
        verdict_print_lines(&duty->verdict);
    else if (duty->lease)
        verdict_print_own_part(duty->own_directory, options->launch, options->shown_path);
    else
        verdict_print(options->run_directory, options->launch, options->shown_path);
}
