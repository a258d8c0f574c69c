/* Operators, annotations and Python functions, and the phases that they show. */
#pragma once

#include "base/map.h"
#include "import/kineto/calls.h"
#include "import/kineto/inputs.h"
#include "import/kineto/steps.h"

/* Zeroed is empty. The profiler writes each thread's events in the order in which they began. */
struct kineto_threads {
    struct kineto_thread *items;
    size_t count, capacity;
    struct map by_id;
    struct kineto_steps steps;
    struct kineto_inputs inputs;
    uint32_t stepping_thread;
    bool has_stepping_thread;

    /* An arrow between forward and backward follows its operator, which is held until then. */
    struct span held;
    struct buffer held_name;
    uint32_t held_thread;
    int64_t held_end_ns;
    bool is_holding;
};

/* `kind` is SPAN_OPERATOR or SPAN_RANGE. */
void kineto_threads_take_call(struct kineto_threads *threads, struct kineto_calls *calls,
                              const struct kineto_record *record, enum span_kind kind);
void kineto_threads_take_arrow(struct kineto_threads *threads, const struct kineto_record *record);
void kineto_threads_take_function(struct kineto_threads *threads,
                                  const struct kineto_record *record);
void kineto_threads_take_name(struct kineto_threads *threads, uint32_t thread, struct text name);
void kineto_threads_flush(struct kineto_threads *threads, struct feed *feed);
void kineto_threads_free(struct kineto_threads *threads);
