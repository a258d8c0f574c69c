/*
 * PyTorch's side of a torch_npu recording. It has the PyTorch profiler's events in another order
 * and spelling, so they are sorted, respelt and handed to that importer.
 */
#pragma once

#include "base/map.h"
#include "base/spool.h"
#include "import/kineto/threads.h"

enum framework_kind { FRAMEWORK_OPERATOR, FRAMEWORK_FUNCTION, ARROW_TAIL, ARROW_HEAD };

struct framework_event {
    uint32_t kind, thread;
    int64_t begin_ns, end_ns;
    int64_t sequence, forward_thread; /* an arrow has its id as `sequence` */
    struct text name, dims, types;    /* "32,3;64" and "float;float" */
};

/* Zeroed is empty. */
struct framework {
    struct spool spool;
    struct map lanes; /* by thread */
    struct buffer scratch;
    int64_t begin_ns;
    struct kineto_threads threads;
};

void framework_add(struct framework *framework, const struct framework_event *event);
/* Afterwards `threads` knows the steps and their thread. */
int framework_feed(struct framework *framework, struct feed *feed, struct error *err);
void framework_free(struct framework *framework);
