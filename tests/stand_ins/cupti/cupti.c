/*
 * A CUPTI without a device. tests/jobs/cuda_device.py plays the driver through `stand_in_*`.
 * What would crash the real library aborts this one. It shares no declaration with the probe.
 *
 * CUPTI_STAND_IN_VERSION  what cuptiGetVersion says
 * CUPTI_STAND_IN_DRIVER   what cuDriverGetVersion says
 * CUPTI_STAND_IN_REAL     a real libcupti, which then gives the version, sizes and call names
 * CUPTI_STAND_IN_WSL      if set, the clock is CLOCK_MONOTONIC_RAW
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { COPY = 1, SET = 2, SERIAL_KERNEL = 3, DRIVER = 4, RUNTIME = 5, KERNEL = 10, PEER_COPY = 22 };
enum { OK = 0, INVALID_PARAMETER = 1, NO_MORE = 12, NOT_INITIALIZED = 15, SLOT_TAKEN = 39 };
#define MOST_IDS 1024
#define MOST_HELD 4096
#define CUDA_13 130000

struct held {
    uint8_t *data;
    size_t size, used;
    uint64_t finishes;
    long thread;
    bool is_full;
};

struct name {
    struct name *next;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void (*callback)(void *, uint32_t, uint32_t, const void *);
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static char holder[64], call_names[2][MOST_IDS][96];
static bool kinds[64], callbacks[MOST_IDS], in_exit_callback, has_exited;
static struct held held[MOST_HELD];
static struct name *names;
static size_t held_count, held_bytes, most_held_bytes, dropped, pool_limit = 250;
static uint32_t thread_ids;
static int subscriptions, teardowns, flushes_by_job;
static pid_t first_user;

static void require(bool condition, const char *broken_rule)
{
    if (!condition) {
        fprintf(stderr, "CUPTI stand-in: %s\n", broken_rule);
        abort();
    }
}

static void enter(void)
{
    require(!has_exited, "called after its destructors ran");
    require(!first_user || first_user == getpid(), "called in a fork");
    pthread_mutex_lock(&lock);
}

static int leave(int result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static void *real(const char *name)
{
    static void *library;
    const char *path = getenv("CUPTI_STAND_IN_REAL");
    if (path && !library)
        require((library = dlopen(path, RTLD_LAZY | RTLD_DEEPBIND)) != NULL, "no real library");
    return library ? dlsym(library, name) : NULL;
}

int cuDriverGetVersion(int *version)
{
    const char *chosen = getenv("CUPTI_STAND_IN_DRIVER");
    *version = chosen ? (int)strtol(chosen, NULL, 10) : 13000;
    return OK;
}

int cuptiGetVersion(uint32_t *version)
{
    int (*theirs)(uint32_t *) = real("cuptiGetVersion");
    const char *chosen = getenv("CUPTI_STAND_IN_VERSION");
    *version = chosen ? (uint32_t)strtoul(chosen, NULL, 10) : 130001;
    return theirs ? theirs(version) : OK;
}

static uint32_t version(void)
{
    static uint32_t known;
    if (!known)
        cuptiGetVersion(&known);
    return known;
}

int cuptiGetTimestamp(uint64_t *ns)
{
    struct timespec now;
    clock_gettime(getenv("CUPTI_STAND_IN_WSL") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME, &now);
    *ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return OK;
}

static uint64_t now(void)
{
    uint64_t ns;
    cuptiGetTimestamp(&ns);
    return ns;
}

int cuptiGetResultString(int result, const char **text)
{
    *text = result == NOT_INITIALIZED ? "CUPTI_ERROR_NOT_INITIALIZED" : "CUPTI_ERROR_UNKNOWN";
    return OK;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name)
{
    int (*theirs)(uint32_t, uint32_t, const char **) = real("cuptiGetCallbackName");
    if (theirs)
        return theirs(domain, id, name);
    *name = id < MOST_IDS && *call_names[domain == 2][id] ? call_names[domain == 2][id] : NULL;
    return *name ? OK : INVALID_PARAMETER;
}

static uint32_t kind_of(const uint8_t *record)
{
    return *(const uint32_t *)record;
}

static size_t size_of(uint32_t kind)
{
    int (*next)(uint8_t *, size_t, void **) = real("cuptiActivityGetNextRecord");
    if (next) {
        uint32_t trial[256] __attribute__((aligned(8)));
        for (size_t i = 0; i < 256; i++)
            trial[i] = kind;
        void *record = NULL;
        for (int i = 0; i < 2; i++)
            require(next((uint8_t *)trial, sizeof trial, &record) == OK, "no real size");
        return (size_t)((uint8_t *)record - (uint8_t *)trial);
    }
    if (kind == KERNEL)
        return version() >= CUDA_13 ? 216 : version() >= 19 ? 208 : 160;
    return kind == DRIVER || kind == RUNTIME ? 40 : kind == PEER_COPY ? 96 : 88;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, void **record)
{
    int (*theirs)(uint8_t *, size_t, void **) = real("cuptiActivityGetNextRecord");
    if (theirs)
        return theirs(buffer, used, record);
    uint8_t *next = *record ? (uint8_t *)*record + size_of(kind_of(*record)) : buffer;
    if (next >= buffer + used)
        return NO_MORE;
    *record = next;
    return OK;
}

static void destroy(void)
{
    has_exited = true;
}

int cuptiSubscribe_v2(void **subscriber, void *function, void *user, const void *parameters)
{
    (void)user;
    const struct {
        size_t size;
        const char *name;
        char *old_name;
        size_t old_size;
    } *asked = parameters;
    enter();
    if (!first_user)
        atexit(destroy);
    first_user = getpid();
    if (callback && asked && version() >= CUDA_13)
        snprintf(asked->old_name, asked->old_size, "%s", holder);
    if (callback)
        return leave(SLOT_TAKEN);
    snprintf(holder, sizeof holder, "%s", asked ? asked->name : "");
    *subscriber = callback = function;
    subscriptions++;
    return leave(OK);
}

int cuptiSubscribe(void **subscriber, void *function, void *user)
{
    return cuptiSubscribe_v2(subscriber, function, user, NULL);
}

int cuptiUnsubscribe(void *subscriber)
{
    enter();
    require(subscriber == callback, "unsubscribed with a stale handle");
    callback = NULL;
    memset(callbacks, 0, sizeof callbacks);
    return leave(OK);
}

int cuptiEnableCallback(uint32_t on, void *subscriber, uint32_t domain, uint32_t id)
{
    enter();
    require(subscriber == callback && domain == 2 && id < MOST_IDS, "a bad callback");
    callbacks[id] = on;
    return leave(OK);
}

int cuptiFinalize(void)
{
    enter();
    require(in_exit_callback, "cuptiFinalize raced with other threads");
    require(version() >= 24, "cuptiFinalize met CUDA graphs before 12.6");
    for (struct name *name = names; name; name = name->next)
        memset(name->text, '?', strlen(name->text));
    cuptiUnsubscribe(callback);
    memset(kinds, 0, sizeof kinds);
    request = NULL;
    complete = NULL;
    teardowns++;
    return leave(OK);
}

int cuptiGetThreadIdType(uint32_t *type)
{
    *type = thread_ids;
    return OK;
}

int cuptiSetThreadIdType(uint32_t type)
{
    thread_ids = type;
    return OK;
}

int cuptiActivityGetAttribute(uint32_t attribute, const size_t *size, size_t *value)
{
    require(attribute == 2 && *size == sizeof *value, "an unknown attribute");
    *value = pool_limit;
    return OK;
}

int cuptiActivitySetAttribute(uint32_t attribute, const size_t *size, const size_t *value)
{
    require(attribute == 2 && *size == sizeof *value, "an unknown attribute");
    pool_limit = *value;
    return OK;
}

/* A second client replaces the first without a word. */
int cuptiActivityRegisterCallbacks(void *new_request, void *new_complete)
{
    enter();
    request = new_request;
    complete = new_complete;
    return leave(OK);
}

int cuptiActivityEnable(uint32_t kind)
{
    enter();
    require(kind != SERIAL_KERNEL, "kind 3 serialises the device");
    kinds[kind] = request != NULL;
    return leave(request ? OK : NOT_INITIALIZED);
}

int cuptiActivityDisable(uint32_t kind)
{
    enter();
    kinds[kind] = false;
    return leave(OK);
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count)
{
    (void)context, (void)stream;
    enter();
    *count = dropped;
    dropped = 0;
    return leave(OK);
}

static uint64_t *times_of(uint8_t *record)
{
    bool is_call = kind_of(record) == DRIVER || kind_of(record) == RUNTIME;
    return (uint64_t *)(record + (is_call ? 8 : 16));
}

static void hand_back(size_t index)
{
    struct held buffer = held[index];
    memmove(&held[index], &held[index + 1], (--held_count - index) * sizeof *held);
    held_bytes -= buffer.size;
    uint64_t now_ns = now();
    for (void *at = NULL; cuptiActivityGetNextRecord(buffer.data, buffer.used, &at) == OK;)
        if (times_of(at)[1] > now_ns)
            times_of(at)[0] = times_of(at)[1] = 0;
    complete(NULL, 0, buffer.data, buffer.size, buffer.used);
}

int cuptiActivityFlushAll(uint32_t forced)
{
    enter();
    if (!complete)
        return leave(NOT_INITIALIZED);
    flushes_by_job += syscall(SYS_gettid) == getpid();
    for (size_t i = 0; i < held_count;)
        if (forced || held[i].finishes <= now())
            hand_back(i);
        else
            i++;
    return leave(OK);
}

static struct held *buffer_with_room(size_t size)
{
    long thread = version() >= CUDA_13 ? syscall(SYS_gettid) : 0;
    for (size_t i = held_count; i-- > 0;) {
        if (held[i].thread != thread || held[i].is_full)
            continue;
        if (held[i].used + size <= held[i].size)
            return &held[i];
        held[i].is_full = true;
        if (held[i].finishes <= now())
            hand_back(i);
        break;
    }
    struct held fresh = {.thread = thread};
    request(&fresh.data, &fresh.size, &(size_t){0});
    if (!fresh.data)
        return NULL;
    require((uintptr_t)fresh.data % 8 == 0 && held_count < MOST_HELD, "a bad buffer, or too many");
    for (size_t i = 0; i < held_count; i++)
        require(held[i].data != fresh.data, "a buffer was lent again before it was returned");
    held_bytes += fresh.size;
    most_held_bytes = held_bytes > most_held_bytes ? held_bytes : most_held_bytes;
    held[held_count] = fresh;
    return &held[held_count++];
}

static const char *keep_until_teardown(const char *text)
{
    struct name *name = malloc(sizeof *name + strlen(text) + 1);
    require(name != NULL, "out of memory");
    memcpy(name->text, text, strlen(text) + 1);
    name->next = names;
    names = name;
    return name->text;
}

/* The record is unfinished until its end has come. It may be longer than this version's. */
void stand_in_add(uint8_t *record, const char *name, size_t copies)
{
    enter();
    uint32_t kind = kind_of(record), *words = (uint32_t *)record;
    if (kind == DRIVER || kind == RUNTIME) {
        if (!*call_names[kind == RUNTIME][words[1]])
            snprintf(call_names[kind == RUNTIME][words[1]], sizeof **call_names, "%s", name);
        words[7] = (uint32_t)(thread_ids ? (pthread_t)syscall(SYS_gettid) : pthread_self());
    } else if (kind == KERNEL) {
        *(const char **)(record + 104) = name ? keep_until_teardown(name) : NULL;
    }
    size_t size = size_of(kind);
    for (size_t i = 0; kinds[kind] && i < copies; i++) {
        struct held *buffer = buffer_with_room(size);
        dropped += !buffer;
        if (!buffer)
            continue;
        memcpy(buffer->data + buffer->used, record, size);
        buffer->used += size;
        if (times_of(record)[1] > buffer->finishes)
            buffer->finishes = times_of(record)[1];
    }
    leave(OK);
}

void stand_in_call_back(uint32_t id)
{
    for (uint32_t site = 0; site < 2; site++) {
        enter();
        in_exit_callback = site == 1;
        if (callback && callbacks[id])
            callback(NULL, 2, id, &site);
        in_exit_callback = false;
        leave(OK);
    }
}

const char *stand_in_state(void)
{
    static char text[512];
    enter();
    snprintf(text, sizeof text,
             "{\"subscribed\": %d, \"subscriptions\": %d, \"teardowns\": %d, \"recording\": %d, "
             "\"pool_limit\": %zu, \"thread_ids\": %u, \"held\": %zu, \"most_held_bytes\": %zu, "
             "\"flushes_by_job\": %d}",
             callback != NULL, subscriptions, teardowns, kinds[KERNEL], pool_limit, thread_ids,
             held_count, most_held_bytes, flushes_by_job);
    leave(OK);
    return text;
}
