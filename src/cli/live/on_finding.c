#include "cli/live/on_finding.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/live/changes.h"
#include "cli/live/lease.h"
#include "cli/live/shell.h"
#include "ring/settings.h"

#define DEFAULT_LIMIT_NS (30 * NS_PER_SECOND)
#define AWAIT_PAUSE_MS 5

struct errand {
    struct errand *next;
    struct buffer json;
    char *folder, *receipt; /* NULL unless it is shared */
    char id[sizeof((struct finding *)0)->id];
    bool is_resolved;
};

struct on_finding {
    struct on_finding_options options;
    const char *log_path;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct errand *first, **last;
    _Atomic size_t unfinished;
};

int on_finding_read_options(struct on_finding_options *options, struct error *err)
{
    const char *command = getenv(VARIABLE_ON_FINDING), *limit = getenv(VARIABLE_ON_FINDING_LIMIT);
    int result = 0;
    options->command = command && *command ? xstrdup(command) : NULL;
    options->limit_ns =
        limit && *limit ? settings_parse_decimal(text_of(limit), NS_PER_SECOND) : DEFAULT_LIMIT_NS;
    if (options->limit_ns <= 0) {
        options->limit_ns = DEFAULT_LIMIT_NS;
        result = error_set(
            err, "bad time limit for --on-finding: '%s' is not a number of seconds above 0", limit);
    }
    unsetenv(VARIABLE_ON_FINDING);
    unsetenv(VARIABLE_ON_FINDING_LIMIT);
    return result;
}

static bool has_receipt(const struct errand *errand, int64_t number)
{
    char *path = xasprintf("%s.%" PRId64, errand->receipt, number);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

/* A finding's receipts are numbered: even when it is active, odd when it is resolved. */
static bool is_ours_to_tell(const struct errand *errand)
{
    if (!errand->receipt)
        return true;
    int64_t next = has_receipt(errand, 1) ? 2 : has_receipt(errand, 0);
    while (next > 1 && has_receipt(errand, next))
        next++;
    if (next && next % 2 != errand->is_resolved)
        return false;
    struct error ignored;
    files_make_directory(errand->folder, &ignored);
    char *path = xasprintf("%s.%" PRId64, errand->receipt, next ? next : errand->is_resolved);
    int fd = files_create_at(AT_FDCWD, path, O_WRONLY | O_EXCL);
    bool is_taken = fd < 0 && errno == EEXIST;
    if (fd >= 0)
        close(fd);
    free(path);
    return !is_taken;
}

static void open_log(struct on_finding *runner)
{
    int fd =
        runner->log_path ? files_create_at(AT_FDCWD, runner->log_path, O_WRONLY | O_APPEND) : -1;
    runner->log_path = NULL;
    if (fd >= 0) {
        dup2(fd, STDERR_FILENO);
        close(fd);
    }
}

static void run_errand(struct on_finding *runner, struct errand *errand)
{
    struct error err;
    if (is_ours_to_tell(errand)) {
        open_log(runner);
        if (shell_run(runner->options.command, buffer_text(&errand->json), runner->options.limit_ns,
                      &err) < 0)
            command_warn("The --on-finding command for %s %s.", errand->id, err.message);
    }
    buffer_free(&errand->json);
    free(errand->folder);
    free(errand->receipt);
    free(errand);
}

static void *run_errands(void *context)
{
    for (struct on_finding *runner = context;; runner->unfinished--) {
        pthread_mutex_lock(&runner->lock);
        while (!runner->first)
            pthread_cond_wait(&runner->has_work, &runner->lock);
        struct errand *errand = runner->first;
        if (!(runner->first = errand->next))
            runner->last = &runner->first;
        pthread_mutex_unlock(&runner->lock);
        run_errand(runner, errand);
    }
    return NULL;
}

struct on_finding *on_finding_start(struct on_finding_options options, const char *log_path)
{
    if (!options.command)
        return NULL;
    struct on_finding *runner = xcalloc(1, sizeof *runner);
    *runner = (struct on_finding){options, log_path, PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_COND_INITIALIZER, .last = &runner->first};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_errands, runner);
    if (!failure)
        return runner;
    command_warn("The --on-finding command cannot be run: %s.", strerror(failure));
    free(runner);
    return NULL;
}

void on_finding_take(struct on_finding *runner, const struct live_view *view, bool is_shared)
{
    for (size_t i = 0; runner && i < view->finding_count; i++) {
        const struct finding *finding = &view->findings[i].finding;
        if (!view->findings[i].has_changed)
            continue;
        struct errand *errand = xcalloc(1, sizeof *errand);
        changes_finding_as_json(view, finding, &errand->json);
        STRING_COPY(errand->id, finding->id);
        errand->is_resolved = finding->resolved;
        if (is_shared) {
            errand->folder = xasprintf("%s/" LIVE_FOLDER, view->path);
            errand->receipt = xasprintf("%s/%016" PRIx64 ".%s", errand->folder,
                                        text_stable_hash(text_of(view->attempt_key)), finding->id);
        }
        runner->unfinished++;
        pthread_mutex_lock(&runner->lock);
        *runner->last = errand;
        runner->last = &errand->next;
        pthread_cond_signal(&runner->has_work);
        pthread_mutex_unlock(&runner->lock);
    }
}

bool on_finding_await(struct on_finding *runner, int64_t patience_ns)
{
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC);
    while (runner && runner->unfinished) {
        if (patience_ns >= 0 && clock_ns(CLOCK_MONOTONIC) - begin_ns >= patience_ns)
            return false;
        poll(NULL, 0, AWAIT_PAUSE_MS);
    }
    return true;
}
