/*
 * A stand-in for libmspti.so. STAND_IN_MSPTI picks a generation: 8.0, 8.1, 2025, or else the
 * newest. It aborts where the real one would lose records without a word.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "records.h"

#define CHANNEL_SIZE 1024
#define MOST_WORKERS 256

struct buffer {
    uint8_t *bytes;
    size_t size, filled;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*_Atomic complete)(uint8_t *, size_t, size_t);
static _Atomic bool subscribed, torn_down;
static _Atomic unsigned enabled;
static struct buffer open_buffer;
static pthread_t workers[MOST_WORKERS];
static size_t worker_count;
/* Device records wait in the driver's channel, which no flush drains. */
static struct mspti_report channel[CHANNEL_SIZE];
static size_t channel_count;

static int last_kind(void)
{
    const char *name = getenv("STAND_IN_MSPTI") ?: "";
    return strcmp(name, "8.0") == 0 ? 3 : strcmp(name, "8.1") == 0 ? 8 : *name == '2' ? 9 : 12;
}

static bool is_preloaded(void)
{
    return strstr(getenv("LD_PRELOAD") ?: "", "libmspti.so") != NULL;
}

static bool is_on_device(uint32_t kind)
{
    return kind == 2 || kind == 4 || kind == 9;
}

static void *hand_over(void *full)
{
    struct buffer *buffer = full;
    complete(buffer->bytes, buffer->size, buffer->filled);
    free(buffer);
    return NULL;
}

static void record(const struct mspti_report *report)
{
    if (!(enabled >> report->kind & 1))
        return;
    if (open_buffer.bytes && open_buffer.filled >= open_buffer.size / 10 * 8) {
        struct buffer *full = malloc(sizeof *full);
        if (!full || worker_count == MOST_WORKERS)
            abort();
        *full = open_buffer;
        open_buffer = (struct buffer){0};
        pthread_create(&workers[worker_count++], NULL, hand_over, full);
    }
    if (!open_buffer.bytes)
        request(&open_buffer.bytes, &open_buffer.size, &(size_t){0});
    if (!open_buffer.bytes || open_buffer.size < 2 << 20)
        abort();
    uint8_t bytes[LARGEST_RECORD];
    record_lay_out(bytes, report);
    memcpy(open_buffer.bytes + open_buffer.filled, bytes, record_size(report->kind));
    open_buffer.filled += record_size(report->kind);
}

static void drain_channel(void)
{
    for (size_t i = 0; i < channel_count; i++)
        record(&channel[i]);
    channel_count = 0;
}

static void *read_channel(void *unused)
{
    for (; !torn_down; usleep(100000)) {
        pthread_mutex_lock(&lock);
        drain_channel();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void tear_down(void)
{
    torn_down = true;
}

static void start(void)
{
    pthread_t reader;
    pthread_create(&reader, NULL, read_channel, NULL);
    pthread_detach(reader);
    /* As the destructor of a C++ object that is made on first use. */
    atexit(tear_down);
    if (getenv("STAND_IN_SLOW_START"))
        usleep(300000);
}

void stand_in_mspti_report(const struct mspti_report *report)
{
    struct mspti_report known = *report;
    if (known.kind == 11 && last_kind() < 11)
        known.kind = 3;
    if (known.kind == 9 && last_kind() < 9)
        known.kind = 4;
    /* The older ones hear of CANN's work only by standing in front of it. */
    bool hears = subscribed && (last_kind() == 12 || is_preloaded()) && enabled >> known.kind & 1;
    /* A kernel is known by its launch. */
    static uint64_t missed_launch = UINT64_MAX;
    if (report->kind == 11 && (!hears || known.correlation == missed_launch))
        missed_launch = hears ? UINT64_MAX : known.correlation;
    if (!hears || (known.kind == 2 && known.correlation == missed_launch))
        return;
    pthread_mutex_lock(&lock);
    if (channel_count == CHANNEL_SIZE)
        drain_channel();
    if (is_on_device(known.kind))
        channel[channel_count++] = known;
    else
        record(&known);
    /* The newest still gives each launch as the older kind too. */
    if (known.kind == 11) {
        known.kind = 3;
        record(&known);
    }
    pthread_mutex_unlock(&lock);
}

int msptiSubscribe(void **subscriber, void *callback, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)callback, (void)context;
    if (subscribed)
        return 2;
    pthread_once(&once, start);
    subscribed = true;
    *subscriber = &lock;
    return 0;
}

int msptiUnsubscribe(void *subscriber)
{
    if (subscriber != &lock)
        return 1;
    subscribed = false;
    return 0;
}

int msptiActivityRegisterCallbacks(typeof(request) new_request,
                                   void (*new_complete)(uint8_t *, size_t, size_t))
{
    pthread_mutex_lock(&lock);
    request = new_request;
    complete = new_complete;
    pthread_mutex_unlock(&lock);
    return 0;
}

int msptiActivityEnable(int kind)
{
    if (kind < 1 || kind > last_kind())
        return 1;
    if (!is_preloaded() && ((kind >= 4 && kind <= 7) || last_kind() == 9))
        return 6;
    enabled |= 1U << kind;
    return 0;
}

int msptiActivityDisable(int kind)
{
    pthread_mutex_lock(&lock);
    if (is_on_device((uint32_t)kind))
        drain_channel();
    enabled &= ~(1U << kind);
    pthread_mutex_unlock(&lock);
    return 0;
}

int msptiActivityGetNextRecord(uint8_t *buffer, size_t filled, void **next)
{
    static __thread size_t position;
    if (position >= filled) {
        position = 0;
        return 3;
    }
    uint32_t kind;
    memcpy(&kind, buffer + position, sizeof kind);
    if (!record_size(kind))
        return 999;
    *next = buffer + position;
    position += record_size(kind);
    return 0;
}

int msptiActivityFlushAll(uint32_t ignored)
{
    (void)ignored;
    if (torn_down)
        abort();
    pthread_mutex_lock(&lock);
    while (worker_count)
        pthread_join(workers[--worker_count], NULL);
    if (open_buffer.bytes)
        complete(open_buffer.bytes, open_buffer.size, open_buffer.filled);
    open_buffer = (struct buffer){0};
    pthread_mutex_unlock(&lock);
    return 0;
}
