/*
 * How `steptrace ctl` reaches a process on any node: it leaves an order in a folder of the run,
 * and the collector swaps it for an answer. Both trust only what their own user alone can write.
 */
#pragma once

#include "base/error.h"
#include "model/process.h"
#include "ring/control_words.h"

#define ORDERS_FOLDER ".control"
#define ORDER_SUFFIX ".order"
#define ANSWER_SUFFIX ".answer"
/* Changes with the two structures. */
#define ORDER_MAGIC 0x73746332
#define ORDERS_INTERVAL_NS (500 * NS_PER_MS)
#define MAX_ORDER_STEPS 1000000000

enum order_kind { ORDER_STATUS, ORDER_START, ORDER_STOP, ORDER_ON, ORDER_OFF, ORDER_KIND_COUNT };

struct order {
    uint32_t magic, kind;
    uint32_t level;                /* to start */
    uint32_t sources, sample_hz;   /* to switch: a bit for each control_source; 0 for as before */
    int64_t first_step, steps, ns; /* as in the control words; `ns` also bounds ORDER_ON */
};

enum source_state { SOURCE_IS_ON, SOURCE_IS_OFF, SOURCE_IS_ABSENT, SOURCE_STATE_COUNT };

/* How the process stands once the order has been passed on. */
struct answer {
    uint32_t magic;
    uint32_t has_steps, can_detail, level, window, is_pending;
    uint32_t sources[SOURCE_COUNT], sample_hz;
    int64_t step, last_step_ns;
    int64_t steps_left, ns_left, auto_period; /* 0 for none */
};

struct order_name {
    char text[96];
};

const char *control_source_name(enum control_source source);
/* What the names of a process's orders and answers start with. */
struct order_name orders_address_of(const struct process *process);
/* The folder's descriptor. It refuses a link, and a folder that is not this user's alone. */
int orders_open_folder(const char *run_directory, bool create, struct error *err);
/* The file appears whole, or not at all. -1 with errno set. */
int orders_write(int folder, const char *name, const void *bytes, size_t size);
/* False unless it is a plain file of this size that only this user can have written. */
bool orders_read(int folder, const char *name, void *bytes, size_t size);
bool order_is_valid(const struct order *order);
bool answer_is_valid(const struct answer *answer);
