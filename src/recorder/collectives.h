/* Collectives, sends and receives, for the probe of any communication library. */
#pragma once

#include "ring/collective_record.h"

struct collective_group;

/*
 * `name` must be the same on every member. `ranks` are the job's own, in the group's order, and
 * this process is `ranks[own_place]`. NULL, with a note, if the group cannot be recorded.
 */
struct collective_group *collective_group_open(const char *library, const char *name,
                                               const int *ranks, int count, int own_place);
/*
 * The same for a name that may come again with the same members, who must all have opened it
 * equally often. From the second time on it gets a suffix, such as "#2".
 */
struct collective_group *collective_group_open_again(const char *library, const char *name,
                                                     const int *ranks, int count, int own_place);
/* Open calls keep their group. Both accept NULL. */
void collective_group_hold(struct collective_group *group);
void collective_group_release(struct collective_group *group);
struct text collective_group_name(const struct collective_group *group);
const int *collective_group_ranks(const struct collective_group *group);

/* A plain value, which may move. The probe fills in all up to `steps_ago`. */
struct collective_call {
    struct collective_group *group;
    const char *operation; /* lasts for ever */
    enum collective_pattern pattern;
    int peer; /* a place in the group. It and the next two are -1 if unknown */
    int tag;
    int64_t bytes;
    struct device device; /* zero for a call that the host carries out */
    uint32_t stream;

    uint16_t steps_ago;
    uint64_t id;
    int64_t sequence;
    uint64_t stack;
};

/* On the calling thread, before the call can block. It must then be finished or forgotten. */
void collective_issue(struct collective_call *call);
/* The same on a framework's own thread, for a call that the job asked for there and then. */
void collective_issue_for(struct collective_call *call, uint32_t stack, int64_t step);
/* The rest work from any thread. */
void collective_start(const struct collective_call *call);
/* Once a receive from anyone, or with any tag, has found its message. */
void collective_match(struct collective_call *call, int peer, int tag);
void collective_finish(const struct collective_call *call, bool failed);
/* The same two, for times of CLOCK_MONOTONIC that a device gave afterwards. */
void collective_start_at(const struct collective_call *call, int64_t at_ns);
void collective_finish_at(const struct collective_call *call, bool failed, int64_t at_ns);
/* For a call whose end will not be seen. */
void collective_forget(const struct collective_call *call);
/* For a send or receive that was withdrawn unmatched: it fails, and the next takes its number. */
void collective_cancel(struct collective_call *call);
bool collectives_are_open(void);

/* Around a time in which this thread is blocked on communication. The outermost counts. */
void collective_wait_begin(const char *name);
void collective_wait_end(void);
