/* What msprof or torch_npu recorded of one process. Timelines, tables and databases all fill it. */
#pragma once

#include "import/ascend/framework.h"
#include "import/ascend/groups.h"
#include "import/ascend/pools.h"
#include "import/ascend/steps.h"
#include "import/feed.h"

#define NO_CONNECTION (-1)

/* A timeline has all three classes, task_time the first two, and op_summary the last two. */
enum task_class { CLASS_OTHER, CLASS_KERNEL, CLASS_COLLECTIVE, CLASS_COUNT };

/* Zeroed but for `feed`, `notes` and `device_kind` is ready. */
struct capture {
    struct feed *feed;
    struct notes *notes;
    uint32_t device, main_thread; /* for files that name none */
    uint32_t device_kind;         /* an NPU, but for our own exports of other machines */
    uint64_t link_salt;           /* connections count afresh in each recording */
    struct framework framework;
    struct groups groups;
    struct steps steps;
    struct pools pools;
    struct table operator_names, type_names;
    struct operator_facts {
        uint32_t type, core; /* in `type_names` */
    } * operators;
    size_t operator_capacity;
    struct {
        int64_t count, latest_ns, covered_ns;
    } fed[CLASS_COUNT];
};

/* Texts that a file lacks are empty. */
struct ascend_task {
    struct text name;
    struct text core; /* its "Task Type" */
    struct text type; /* its operator's; if empty, what capture_learn_operator() was told */
    bool is_operator; /* the file lists only operators */
    uint32_t device, stream;
    int64_t connection, begin_ns, end_ns, bytes;
    bool is_in_graph;
};

void capture_learn_operator(struct capture *capture, struct text name, struct text type,
                            struct text core);
void capture_task(struct capture *capture, const struct ascend_task *given);
void capture_collective(struct capture *capture, const struct ascend_collective *collective);
/* The files read so far hold every task up to their latest. Later files add only what follows. */
void capture_next_file(struct capture *capture);
void capture_call(struct capture *capture, uint32_t thread, struct text name, int64_t connection,
                  int64_t begin_ns, int64_t end_ns);
/* Of mstx or msproftx. One without length is a mark. */
void capture_range(struct capture *capture, uint32_t thread, struct text name, int64_t begin_ns,
                   int64_t end_ns);
void capture_counter(struct capture *capture, struct text name, struct text unit, int64_t time_ns,
                     int64_t value);
/* Feeds the operators, steps and memory, which need all files. */
int capture_finish(struct capture *capture, struct error *err);
void capture_free(struct capture *capture);

/* Whether a table's row is a collective as a whole. */
bool is_collective_row(struct text name, struct text core);
