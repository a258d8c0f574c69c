#include "cli/metrics/publisher.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/procfs.h"
#include "cli/command.h"
#include "cli/metrics/address.h"
#include "cli/metrics/file.h"
#include "cli/metrics/seat.h"
#include "cli/metrics/server.h"
#include "cli/metrics/text.h"
#include "model/namesakes.h"
#include "ring/settings.h"

#define TICK_NS (500 * NS_PER_MS)
#define CLIENT_PATIENCE_MS 10000

struct edition {
    struct buffer text;
    int64_t number;
    bool judges, is_last, has_ended;
};

struct publisher {
    struct live_listener listener;
    struct address address; /* without a size there is none */
    char run[PATH_MAX], file[PATH_MAX], *log;
    struct utsname system;
    const char *node; /* NULL for all ranks, with no election */
    char namesake[sizeof((struct process *)0)->host];
    int64_t begin_ns;

    pthread_mutex_t lock; /* for `newest` */
    struct edition newest;

    /* The rest is the keeper's. It is a thread, so that no long look delays a takeover. */
    pthread_t keeper;
    bool has_keeper;
    sem_t wake;
    _Atomic bool is_leaving;
    struct seat seat;
    struct edition shown;
    struct server *server;
    bool is_seated, port_fails, file_fails;
};

static void tell(const char *log, const char *words, const char *more)
{
    if (!log) {
        command_warn("%s%s", words, more);
        return;
    }
    int fd = files_create_at(AT_FDCWD, log, O_WRONLY | O_APPEND | O_NONBLOCK);
    if (fd >= 0) {
        dprintf(fd, "%s%s\n", words, more);
        close(fd);
    }
}

/* Once for each spell of failure. */
static void note_outcome(const struct publisher *publisher, bool *fails, const struct error *err)
{
    if (err && !*fails)
        tell(publisher->log, "No metrics for now, but steptrace keeps trying: ", err->message);
    *fails = err;
}

static void start_serving(struct publisher *publisher)
{
    struct error err;
    struct address bound;
    int listener = address_listen(&publisher->address, &bound, &err);
    if (listener >= 0)
        publisher->server =
            server_start(listener, CLIENT_PATIENCE_MS, buffer_text(&publisher->shown.text), &err);
    if (publisher->server && (publisher->port_fails || !publisher->address.v4.sin_port)) {
        char url[sizeof(struct address_label) + 16];
        snprintf(url, sizeof url, "http://%s/metrics", address_label(&bound).text);
        tell(publisher->log, "Metrics are at ", url);
    }
    note_outcome(publisher, &publisher->port_fails, publisher->server ? NULL : &err);
}

static void write_file(struct publisher *publisher)
{
    struct error err;
    int result = metrics_file_write(publisher->file, buffer_text(&publisher->shown.text), &err);
    note_outcome(publisher, &publisher->file_fails, result < 0 ? &err : NULL);
}

static bool take_newest(struct publisher *publisher)
{
    pthread_mutex_lock(&publisher->lock);
    bool is_new = publisher->newest.number > publisher->shown.number;
    if (is_new) {
        buffer_free(&publisher->shown.text);
        publisher->shown = publisher->newest;
        publisher->newest.text = (struct buffer){0};
    }
    pthread_mutex_unlock(&publisher->lock);
    return is_new;
}

/* The port comes free before the seat does. */
static void step_down(struct publisher *publisher)
{
    server_stop(publisher->server);
    publisher->server = NULL;
    seat_leave(&publisher->seat);
}

static void publish(struct publisher *publisher)
{
    bool is_new = take_newest(publisher), was_seated = publisher->is_seated;
    publisher->is_seated =
        !publisher->node || seat_is_ours(&publisher->seat, publisher->shown.judges);
    if (!publisher->is_seated) {
        step_down(publisher);
        return;
    }
    if (publisher->server && is_new)
        server_publish(publisher->server, buffer_text(&publisher->shown.text));
    else if (!publisher->server && publisher->address.size)
        start_serving(publisher);
    /* What a successor has read before may be older than the file. */
    if (*publisher->file && is_new && was_seated && !(publisher->node && publisher->shown.is_last))
        write_file(publisher);
}

static void *keep_publishing(void *context)
{
    struct publisher *publisher = context;
    for (;;) {
        int64_t due_ns = clock_ns(CLOCK_REALTIME) + TICK_NS;
        sem_timedwait(&publisher->wake,
                      &(struct timespec){due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND});
        if (publisher->is_leaving)
            return NULL;
        publish(publisher);
    }
}

/* A launch's view is over when the launch is, though others on its node may go on. */
static bool has_ended(const struct metrics_origin *origin, const struct live_view *view)
{
    for (size_t i = 0; i < view->rank_count; i++) {
        const struct live_rank *rank = &view->ranks[i];
        if (!rank->is_own && rank->state < LIVE_ENDED && metrics_show_rank(origin, rank))
            return false;
    }
    return view->is_over && !view->has_successor;
}

static void take(struct live_listener *listener, const struct live_view *view)
{
    struct publisher *publisher = (struct publisher *)listener;
    struct metrics_origin origin = {publisher->run, publisher->node, clock_ns(CLOCK_REALTIME),
                                    .namesake = publisher->namesake};
    origin.has_ended = has_ended(&origin, view);
    struct edition edition = {.judges = view->judges,
                              .is_last = view->is_over && !view->has_successor,
                              .has_ended = origin.has_ended};
    metrics_text(view, &origin, &edition.text);
    pthread_mutex_lock(&publisher->lock);
    edition.number = publisher->newest.number + 1;
    buffer_free(&publisher->newest.text);
    publisher->newest = edition;
    pthread_mutex_unlock(&publisher->lock);
    sem_post(&publisher->wake);
}

static void start(struct live_listener *listener)
{
    struct publisher *publisher = (struct publisher *)listener;
    pthread_mutex_init(&publisher->lock, NULL);
    sem_init(&publisher->wake, 0, 0);
    publisher->is_seated = true;
    take(listener, &(struct live_view){0});
    /* Signals are for the main thread. */
    sigset_t all, outer;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &outer);
    publish(publisher);
    publisher->has_keeper =
        pthread_create(&publisher->keeper, NULL, keep_publishing, publisher) == 0;
    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    if (!publisher->has_keeper)
        tell(publisher->log, "The metrics will not be renewed: ", "cannot start a thread");
}

/* A node's launches end at about one time, and the best last word must stay. */
static void write_last_word(struct publisher *publisher)
{
    const struct edition *last = &publisher->shown;
    if (!last->is_last || !(publisher->is_seated || last->judges || last->has_ended))
        return;
    int lock = seat_lock_file(&publisher->seat);
    if (!metrics_file_outranks(publisher->file, publisher->begin_ns, buffer_text(&last->text)))
        write_file(publisher);
    if (lock >= 0)
        close(lock);
}

static void finish(struct live_listener *listener)
{
    struct publisher *publisher = (struct publisher *)listener;
    publisher->is_leaving = true;
    sem_post(&publisher->wake);
    if (publisher->has_keeper)
        pthread_join(publisher->keeper, NULL);
    bool is_new = take_newest(publisher);
    if (*publisher->file && publisher->node)
        write_last_word(publisher);
    else if (*publisher->file && is_new)
        write_file(publisher);
    step_down(publisher);
    seat_close(&publisher->seat);
    buffer_free(&publisher->shown.text);
    free(publisher->log);
    free(publisher);
}

static int configure(struct publisher *publisher, const struct metrics_options *options,
                     const char *address, const char *file, struct error *err)
{
    struct error cause;
    if (*address && address_parse(&publisher->address, address, &cause) < 0)
        return error_set(err, "bad metrics address: %s", cause.message);
    if (strcmp(file, "-") == 0)
        return error_set(err,
                         "bad metrics file: it is replaced again and again, so it cannot be -");
    if ((*file && settings_absolute_path(file, publisher->file, err) < 0) ||
        settings_absolute_path(options->run_directory, publisher->run, err) < 0)
        return -1;
    uname(&publisher->system);
    publisher->node = options->job ? publisher->system.nodename : NULL;
    char boot[sizeof((struct process *)0)->boot] = "";
    procfs_boot(boot, sizeof boot);
    char *namesake = xasprintf("%s" NAMESAKE_MARK "%s", publisher->system.nodename, boot);
    STRING_COPY(publisher->namesake, namesake);
    free(namesake);
    char *key = xasprintf("%s\n%s\n%s\n%s\n%s", publisher->system.nodename, publisher->run,
                          options->job ?: "", address, publisher->file);
    publisher->seat = seat_make(key);
    free(key);
    publisher->log = options->log ? xstrdup(options->log) : NULL;
    publisher->begin_ns = clock_ns(CLOCK_REALTIME);
    return 0;
}

int metrics_listen(const struct metrics_options *options, struct live_listener **listener,
                   struct error *err)
{
    const char *address = options->address ?: getenv(VARIABLE_METRICS) ?: "";
    const char *file = options->file ?: getenv(VARIABLE_METRICS_FILE) ?: "";
    *listener = NULL;
    if (!*address && !*file)
        return 0;
    struct publisher *publisher = xcalloc(1, sizeof *publisher);
    int result = configure(publisher, options, address, file, err);
    unsetenv(VARIABLE_METRICS);
    unsetenv(VARIABLE_METRICS_FILE);
    if (result < 0) {
        if (options->log)
            tell(options->log, "No metrics: ", err->message);
        free(publisher);
        return -1;
    }
    publisher->listener = (struct live_listener){start, take, finish};
    *listener = &publisher->listener;
    return 0;
}
