#include "recorder/poller.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "recorder/recorder.h"

/* A vendor's call may hang, as the device may. That must not keep the job from ending. */
#define EXIT_PATIENCE_NS (3 * NS_PER_SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct poll_task *_Atomic tasks;
static _Atomic pid_t owner; /* the process that has the thread */
static _Atomic uint32_t woken, finished;
static _Atomic bool exiting;

static void wait_while_zero(_Atomic uint32_t *word, int64_t until_ns)
{
    for (int64_t ns; !*word && (ns = until_ns - clock_ns(CLOCK_MONOTONIC)) > 0;)
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0,
                &(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND});
}

static void raise_flag(_Atomic uint32_t *word)
{
    int saved_errno = errno;
    if (!atomic_exchange(word, 1))
        syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
    errno = saved_errno;
}

static void *run(void *unused)
{
    pthread_setname_np(pthread_self(), "steptrace");
    for (bool all = atomic_exchange(&woken, 0); !exiting; all = atomic_exchange(&woken, 0)) {
        int64_t due_ns = INT64_MAX / 2;
        for (struct poll_task *task = tasks; task; task = task->next) {
            if (all || task->due_ns <= clock_ns(CLOCK_MONOTONIC)) {
                int64_t pause_ns = task->poll();
                task->due_ns = saturating_add(clock_ns(CLOCK_MONOTONIC), pause_ns);
            }
            due_ns = MIN(due_ns, task->due_ns);
        }
        wait_while_zero(&woken, due_ns);
    }
    for (struct poll_task *task = tasks; task; task = task->next)
        if (task->finish)
            task->finish();
    raise_flag(&finished);
    return unused;
}

static void stop(void)
{
    if (owner != getpid() || atomic_exchange(&exiting, true))
        return;
    raise_flag(&woken);
    wait_while_zero(&finished, clock_ns(CLOCK_MONOTONIC) + EXIT_PATIENCE_NS);
}

static void unlock_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static bool start(void)
{
    if (!owner)
        pthread_atfork(NULL, NULL, unlock_in_child);
    tasks = NULL;
    exiting = false;
    finished = 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        recorder_note("Device times are not recorded: no thread could be started (%s).",
                      strerror(failure));
        return false;
    }
    pthread_detach(thread);
    owner = getpid();
    return true;
}

/*
 * The exiting thread's own destructors run before all handlers, also those that a vendor's library
 * registers while it is being started. Any other thread's would run as soon as that thread ends.
 */
static void stop_before_all_handlers(void)
{
    static pid_t arranged_in;
    if (syscall(SYS_gettid) != getpid() || arranged_in == getpid())
        return;
    arranged_in = getpid();
    int (*at_thread_exit)(void (*)(void), void *, void *) =
        dlsym(RTLD_DEFAULT, "__cxa_thread_atexit_impl");
    if (at_thread_exit)
        at_thread_exit(stop, NULL, &arranged_in);
}

bool poller_add(struct poll_task *task)
{
    int saved_errno = errno;
    stop_before_all_handlers();
    pthread_mutex_lock(&lock);
    bool runs = owner == getpid() || start();
    const struct poll_task *known = tasks;
    while (known && known != task)
        known = known->next;
    if (runs && !known) {
        task->due_ns = 0;
        task->next = tasks;
        tasks = task;
        /* Each time, since handlers run in reverse. */
        atexit(stop);
        poller_wake();
    }
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
    return runs;
}

void poller_finish_first(void)
{
    /* Each takes memory for good, and the first windows set up all that there is. */
    static _Atomic unsigned times;
    if (times++ < 64)
        atexit(stop);
}

bool poller_has_finished(void)
{
    return finished || owner != getpid();
}

void poller_wake(void)
{
    raise_flag(&woken);
}
