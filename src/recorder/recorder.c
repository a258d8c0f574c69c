#include "recorder/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/old_systems.h"
#include "recorder/detail.h"
#include "recorder/environment.h"
#include "recorder/link.h"
#include "ring/writer.h"

struct attachment recorder_attachment[1];
HOT_DATA _Atomic bool recorder_paused;

static pthread_once_t once = PTHREAD_ONCE_INIT;
/* Recursive, so that a signal handler which records cannot deadlock its own thread. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct settings settings;
static struct error settings_failure;
static struct process_facts facts;
static struct python_layout python_layout;
static uint64_t attachments;
static _Atomic bool given_up;
static bool is_linking, warned_of_link; /* under the lock, which the same thread may take again */
static struct stat first_stderr;

static void warn(const char *cause, const char *consequence)
{
    /* A job that closed its standard error may have a data file there now. */
    struct stat now;
    if (fstat(STDERR_FILENO, &now) < 0 || now.st_ino != first_stderr.st_ino ||
        now.st_dev != first_stderr.st_dev)
        return;
    char line[sizeof(struct error) + 128];
    int size = snprintf(line, sizeof line, "steptrace: %s; %s\n", cause, consequence);
    /* A path in it may hold anything. */
    for (int i = 0; i < size - 1; i++)
        line[i] = (char)((unsigned char)line[i] < ' ' ? '?' : line[i]);
    /* Standard error may be a closed pipe, and our SIGPIPE must not end the job. */
    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    if (files_write_all(STDERR_FILENO, line, (size_t)size) < 0 && errno == EPIPE)
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    /* An old kernel has not emptied it. */
    if (recorder_attachment->ring)
        memset(recorder_attachment, 0, sizeof recorder_attachment);
    is_linking = false;
    facts.role = ROLE_RANK;
    facts.rank_source = RANK_BY_START_ORDER;
    facts.rank = facts.world_size = facts.worker = -1;
}

/* Descendants must join this launch and directory, wherever they run. */
static void pass_on_settings(void)
{
    const char *output = getenv(VARIABLE_OUTPUT);
    if (getenv(VARIABLE_LAUNCH) && output && *output == '/')
        return;
    environment_set(VARIABLE_LAUNCH, settings.launch);
    environment_set(VARIABLE_OUTPUT, settings.output);
}

static void start(void)
{
    int saved_errno = errno;
    fstat(STDERR_FILENO, &first_stderr);
    process_facts_init(&facts);
    settings_read(&settings, &settings_failure);
    pass_on_settings();
    link_find_program();
    madvise(recorder_attachment, sizeof recorder_attachment, MADV_WIPEONFORK);
    pthread_atfork(NULL, NULL, forget_parent);
    errno = saved_errno;
}

/* Hooks may fire before the constructor does. */
__attribute__((constructor)) static void start_once(void)
{
    pthread_once(&once, start);
}

const struct settings *recorder_settings(void)
{
    start_once();
    return &settings;
}

static struct ring *open_ring(struct error *err)
{
    settings_describe(&settings, &facts);
    environment_describe(&facts);
    struct ring *ring = link_open(settings.output, &facts, err);
    /* For a collector that finds the ring by itself. */
    if (ring)
        ring_publish_facts(ring, &facts);
    return ring;
}

static void pass_on_warning(struct ring *ring)
{
    if (LIKELY(!ring || !ring->link.has_warning) ||
        !atomic_exchange(&ring->link.has_warning, false))
        return;
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    ring->link.warning.message[sizeof ring->link.warning.message - 1] = '\0';
    warn(ring->link.warning.message, "events are lost while that lasts");
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void record_exit(int status, void *unused)
{
    (void)unused;
    detail_explain_unopened_window();
    recorder_edit_facts()->exit_code = status & 0xff;
    facts.exited = true;
    struct ring *ring = recorder_attachment->ring;
    pass_on_warning(ring);
    if (ring && !is_linking) {
        is_linking = true;
        ring_publish_facts(ring, &facts);
        link_close(ring, &facts);
        is_linking = false;
    }
    recorder_release_facts();
}

static void publish_python(struct ring *ring)
{
    if (ring && python_layout.minor_version) {
        ring->python.layout = python_layout;
        ring->python.ready = true;
    }
}

static void attach(void)
{
    struct error err = settings_failure;
    if (*settings_failure.message && *settings.output && !attachments)
        warn(settings_failure.message, "using the default");
    struct ring *ring = *settings.output ? open_ring(&err) : NULL;
    if (!ring) {
        given_up = true;
        warn(err.message, "this process runs untraced");
        return;
    }
    if (!attachments)
        on_exit(record_exit, NULL);
    recorder_attachment->serial = ++attachments;
    recorder_attachment->ring = ring;
    publish_python(ring);
}

struct ring *recorder_attach(void)
{
    start_once();
    if (!recorder_attachment->ring && !given_up) {
        int saved_errno = errno, cancel_state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        pthread_mutex_lock(&lock);
        if (!recorder_attachment->ring && !given_up)
            attach();
        pthread_mutex_unlock(&lock);
        pthread_setcancelstate(cancel_state, NULL);
        errno = saved_errno;
    }
    return recorder_attachment->ring;
}

void recorder_check_collector(void)
{
    struct ring *ring = recorder_attachment->ring;
    pass_on_warning(ring);
    if (!ring || !link_needs_a_look(ring) || pthread_mutex_trylock(&lock) != 0)
        return;
    static struct error err;
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (!is_linking) {
        is_linking = true;
        if (link_look(ring, &facts, &err) < 0 && !warned_of_link) {
            warned_of_link = true;
            warn(err.message, "events are lost until a collector takes them");
        }
        is_linking = false;
    }
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

void recorder_offer_python(const struct python_layout *layout)
{
    pthread_mutex_lock(&lock);
    python_layout = *layout;
    publish_python(recorder_attachment->ring);
    pthread_mutex_unlock(&lock);
}

struct process_facts *recorder_edit_facts(void)
{
    start_once();
    pthread_mutex_lock(&lock);
    return &facts;
}

void recorder_release_facts(void)
{
    if (recorder_attachment->ring)
        ring_publish_facts(recorder_attachment->ring, &facts);
    pthread_mutex_unlock(&lock);
}

void recorder_note(const char *format, ...)
{
    char note[512];
    va_list values;
    va_start(values, format);
    vsnprintf(note, sizeof note, format, values);
    va_end(values);
    process_facts_note(recorder_edit_facts(), note);
    recorder_release_facts();
}
