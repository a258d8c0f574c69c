#include "recorder/link.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "ring/client.h"
#include "ring/segment.h"

#define ANSWER_TIMEOUT_MS 5000
#define SILENCE_NS (200 * NS_PER_MS)
/* Requests that bring no lasting collector grow rarer, down to this. */
#define LONGEST_PAUSE_NS (30 * NS_PER_SECOND)

static char program[PATH_MAX];
static const char *output;
static int segment;
static struct collector_call call; /* too large for a small thread's stack */
static int64_t asked_ns, pause_ns;
static _Atomic int64_t look_due_ns;

void link_find_program(void)
{
    Dl_info self;
    char library[PATH_MAX];
    if (dladdr(program, &self) && realpath(self.dli_fname, library))
        snprintf(program, sizeof program, "%.*s../bin/steptrace",
                 (int)MIN(basename(library) - library, PATH_MAX - 32), library);
}

static int ask(enum request_kind kind, const struct process_facts *facts, int timeout_ms,
               struct error *err)
{
    memset(&call, 0, sizeof call);
    call.run_directory = output;
    call.program = kind == REQUEST_END ? NULL : program;
    call.timeout_ms = timeout_ms;
    /* For the other kinds, there is no going on without the answer. */
    call.is_hurried = kind == REQUEST_ADOPT || kind == REQUEST_ADOPT_AGAIN;
    call.request.kind = kind;
    call.request.facts = *facts;
    call.request.segment = segment;
    int connection = collector_call(&call, err);
    collector_hang_up(connection);
    if (connection >= 0 && call.ring_fd >= 0 && *call.reply.failure.message)
        close(call.ring_fd);
    if (connection < 0)
        return call.is_hurried && call.is_pending ? 0 : -1;
    return *call.reply.failure.message ? error_set(err, "%s", call.reply.failure.message) : 0;
}

static struct ring *keep_private(struct ring *ring)
{
    madvise(ring, sizeof *ring, MADV_DONTFORK);
    madvise(ring, sizeof *ring, MADV_DONTDUMP);
    return ring;
}

/* No other collector can take such a ring over. */
static struct ring *borrow_ring(const struct process_facts *facts, struct error *err)
{
    segment = NO_SEGMENT;
    if (ask(REQUEST_RING, facts, ANSWER_TIMEOUT_MS, err) < 0)
        return NULL;
    if (call.ring_fd < 0) {
        error_set(err, "too many open files");
        return NULL;
    }
    struct ring *ring =
        mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, call.ring_fd, 0);
    if (ring == MAP_FAILED)
        error_from_errno(err, "cannot map the collector's memory");
    close(call.ring_fd);
    return ring == MAP_FAILED ? NULL : keep_private(ring);
}

struct ring *link_open(const char *run_directory, const struct process_facts *facts,
                       struct error *err)
{
    struct ring *ring;
    output = run_directory;
    asked_ns = pause_ns = 0;
    look_due_ns = clock_ns(CLOCK_MONOTONIC) + SILENCE_NS;
    segment = segment_create(&ring, output);
    if (segment == NO_SEGMENT)
        return borrow_ring(facts, err);
    keep_private(ring);
    if (ask(REQUEST_ADOPT, facts, ANSWER_TIMEOUT_MS, err) == 0 && !call.reply.cannot_adopt)
        return ring;
    munmap(ring, sizeof *ring);
    return call.reply.cannot_adopt ? borrow_ring(facts, err) : NULL;
}

bool link_needs_a_look(const struct ring *ring)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    return (ring->link.heartbeat_ns < now_ns - SILENCE_NS || !ring->link.introduced) &&
           now_ns >= look_due_ns && segment != NO_SEGMENT && !ring->link.finished;
}

int link_look(struct ring *ring, const struct process_facts *facts, struct error *err)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    look_due_ns = now_ns + SILENCE_NS;
    if (ring->link.introduced && segment_is_shared(segment))
        return 0;
    pause_ns =
        now_ns - asked_ns > 2 * LONGEST_PAUSE_NS ? SILENCE_NS : MIN(2 * pause_ns, LONGEST_PAUSE_NS);
    asked_ns = now_ns;
    look_due_ns = now_ns + pause_ns;
    if (ask(REQUEST_ADOPT_AGAIN, facts, 0, err) < 0)
        return -1;
    if (!ring->link.refused)
        return 0;
    return error_set(err, "%.*s", (int)sizeof err->message - 1, ring->link.refusal.message);
}

void link_close(struct ring *ring, const struct process_facts *facts)
{
    struct error ignored;
    if (segment != NO_SEGMENT && !ring->link.finished && !segment_is_shared(segment))
        ask(REQUEST_ADOPT_AGAIN, facts, ANSWER_TIMEOUT_MS, &ignored);
    /* When a container's first process ends, the kernel kills the collector too. */
    if (getpid() == 1)
        ask(REQUEST_END, facts, ANSWER_TIMEOUT_MS, &ignored);
}
