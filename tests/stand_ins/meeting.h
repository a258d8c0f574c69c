/*
 * Where the ranks of the stand-ins for HCCL and NCCL meet: a file for each communicator, in the
 * folder STAND_IN_MEETINGS. Without that folder, a rank waits for nobody.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define MAX_RANKS 8
#define MAX_AT_ONCE 16
#define TRANSFER_NS NS_PER_MS

void stand_in_queue(void *stream, int64_t (*run)(void *argument, int64_t reached_ns),
                    void *argument);

struct arrivals {
    _Atomic uint32_t count;
    _Atomic int64_t ns[2 * MAX_AT_ONCE];
};

struct meeting_place {
    struct arrivals collectives[MAX_RANKS];
    struct arrivals sends[MAX_RANKS][MAX_RANKS], receives[MAX_RANKS][MAX_RANKS];
    _Atomic int colours[MAX_RANKS]; /* of the one split that a communicator may have, plus 1 */
};

struct communicator {
    struct meeting_place *shared;
    char name[64];
    int size, place;
    _Atomic bool is_aborted;
    void *plugin_context;
};

enum role { AMONG_ALL, SENDING, RECEIVING };

/* Calls that run as one task. */
struct launch {
    int count;
    void *stream;
    struct part {
        struct communicator *communicator;
        enum role role;
        int peer;
    } parts[MAX_AT_ONCE];
};

static struct communicator *communicator_open(const char *name, int size, int place)
{
    struct communicator *made = calloc(1, sizeof *made);
    *made = (struct communicator){.size = size, .place = place};
    snprintf(made->name, sizeof made->name, "%s", name);
    const char *folder = getenv("STAND_IN_MEETINGS");
    if (!folder)
        return made;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (size > MAX_RANKS || ftruncate(file, sizeof *made->shared) != 0)
        abort();
    made->shared = mmap(NULL, sizeof *made->shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return made;
}

static uint32_t arrive(struct arrivals *own, int64_t ns)
{
    uint32_t number = own->count;
    own->ns[number % COUNT_OF(own->ns)] = ns;
    own->count++;
    syscall(SYS_futex, &own->count, FUTEX_WAKE, INT_MAX);
    return number;
}

static int64_t await(const struct communicator *communicator, struct arrivals *other,
                     uint32_t number)
{
    for (uint32_t count; (count = other->count) <= number && !communicator->is_aborted;)
        syscall(SYS_futex, &other->count, FUTEX_WAIT, count, &(struct timespec){0, 50 * NS_PER_MS});
    return other->count > number ? other->ns[number % COUNT_OF(other->ns)]
                                 : clock_ns(CLOCK_MONOTONIC);
}

static struct arrivals *arrivals_of(const struct part *part, int place, bool is_own)
{
    struct meeting_place *shared = part->communicator->shared;
    int own = part->communicator->place;
    if (part->role == AMONG_ALL)
        return &shared->collectives[place];
    if (part->role == SENDING)
        return &(is_own ? shared->sends : shared->receives)[own][part->peer];
    return &(is_own ? shared->receives : shared->sends)[part->peer][own];
}

/* Gives the time at which it ends. */
static int64_t meet(const struct launch *launch, int64_t reached_ns)
{
    uint32_t numbers[MAX_AT_ONCE] = {0};
    for (int i = 0; i < launch->count; i++) {
        const struct part *part = &launch->parts[i];
        if (part->communicator->shared)
            numbers[i] = arrive(arrivals_of(part, part->communicator->place, true), reached_ns);
    }
    for (int i = 0; i < launch->count; i++) {
        const struct part *part = &launch->parts[i];
        for (int place = 0; part->communicator->shared && place < part->communicator->size;
             place++) {
            int64_t ns = await(part->communicator, arrivals_of(part, place, false), numbers[i]);
            reached_ns = MAX(reached_ns, ns);
        }
    }
    return reached_ns + TRANSFER_NS;
}
