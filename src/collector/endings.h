/* Finds out when, how and where a process ends, without being its parent. */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"
#include "model/step_fold.h"
#include "ring/drain.h"

struct endings {
    struct observer observer;
    struct watched *watched;
    const struct step_fold *fold;
    uint32_t last_stack;
    int64_t seen_ns, called_exit_with;
};

/* Borrows both. What follows takes the time and thread from `watched->now`. */
struct observer *endings_init(struct endings *endings, struct watched *watched,
                              const struct step_fold *fold);
/* Where the current thread is, by a record or a glance. */
void endings_take_place(struct endings *endings, uint32_t thread, uint32_t stack);
void endings_take_call(struct endings *endings, const struct collective *call);
/* A step or phase shows that the process has got over any failure. */
void endings_take_work(struct endings *endings);
/* False for a malformed record. Else `*stack` is that of the failure. */
bool endings_take_failure(struct endings *endings, const struct drained *record, uint32_t *stack);
/* After the last record. */
void endings_finish(struct endings *endings);
