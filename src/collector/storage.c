#include "collector/storage.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "collector/beat.h"
#include "trace/ageing/ageing.h"

/* A smaller limit can fill between two looks that are far apart. */
#define ROOMY_LIMIT (256 << 20)
#define SHORT_INTERVAL_NS (20 * NS_PER_MS)
#define LONG_INTERVAL_NS (200 * NS_PER_MS)
#define REST_AFTER_FAILURE_NS NS_PER_SECOND

/* Ageing has a thread, so that no ring waits for it. It lasts as long as the collector does. */
static struct storage {
    struct observer observer;
    struct node_directory node;
    pthread_t thread;
    sem_t wake;
    bool is_started;
    _Atomic bool is_open, is_working, is_leaving;
    _Atomic int64_t rests_until_ns;
} storage;

static void *age_when_woken(void *unused)
{
    while (TEMP_FAILURE_RETRY(sem_wait(&storage.wake)) == 0 && !storage.is_leaving) {
        bool made_room;
        do
            made_room = ageing_round(&storage.node);
        while (made_room && storage.is_open && ageing_is_due(&storage.node));
        if (!made_room && ageing_is_due(&storage.node))
            storage.rests_until_ns = clock_ns(CLOCK_MONOTONIC) + REST_AFTER_FAILURE_NS;
        storage.is_working = false;
    }
    return unused;
}

static void wake(void)
{
    storage.is_working = true;
    sem_post(&storage.wake);
}

static void look(struct observer *observer, int64_t now_ns)
{
    observer->due_ns = storage.node.limit < ROOMY_LIMIT ? now_ns + SHORT_INTERVAL_NS
                                                        : beat_in(now_ns, LONG_INTERVAL_NS);
    if (!storage.is_working && clock_ns(CLOCK_MONOTONIC) >= storage.rests_until_ns &&
        ageing_is_due(&storage.node))
        wake();
}

/* The round in hand is finished, or a row of short processes would never get any room. */
static void pause_ageing(struct observer *observer, int64_t now_ns)
{
    look(observer, now_ns);
    storage.is_open = false;
}

__attribute__((destructor)) static void finish(void)
{
    if (!storage.is_started)
        return;
    storage.is_open = storage.is_started = false;
    storage.is_leaving = true;
    sem_post(&storage.wake);
    pthread_join(storage.thread, NULL);
    sem_destroy(&storage.wake);
    node_directory_close(&storage.node);
    storage.is_leaving = false;
}

/* Signals are for the main thread, which blocks some only later, to read them. */
static bool start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&storage.thread, NULL, age_when_woken, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static bool start(const char *run_directory, const struct process *first)
{
    /* If this fails, so do the process's own files, which tell why. */
    struct error ignored;
    if (!first->facts.storage_limit ||
        node_directory_open(&storage.node, run_directory, first->host, first->facts.storage_limit,
                            &ignored) < 0)
        return false;
    sem_init(&storage.wake, 0, 0);
    if (!start_thread()) {
        node_directory_close(&storage.node);
        return false;
    }
    storage.is_started = true;
    /* The count may be from before a crash, or before files were removed by hand. */
    wake();
    return true;
}

struct observer *storage_open(const char *run_directory, const struct process *first)
{
    if (storage.is_started && first->facts.storage_limit != storage.node.limit)
        finish();
    if (!storage.is_started && !start(run_directory, first))
        return NULL;
    storage.is_open = true;
    storage.observer = (struct observer){look, pause_ageing, .fd = -1};
    return &storage.observer;
}
