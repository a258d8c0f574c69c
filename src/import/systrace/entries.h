/* The entries of sysTrace's protobuf files, one at a time. Texts last until the next. */
#pragma once

#include "base/error.h"
#include "model/notes.h"

#define SYSTRACE_MAX_FRAMES 128
#define LOADER_LINE "torch.utils.data.dataloader@_BaseDataLoaderIter@__next__"

enum systrace_kind {
    SYSTRACE_NONE,
    SYSTRACE_TIMELINE,
    SYSTRACE_MEMORY,
    SYSTRACE_IO,
    SYSTRACE_OS,
    SYSTRACE_MARKERS, /* this and the next two are tables; see calls.h */
    SYSTRACE_KERNELS,
    SYSTRACE_APIS,
};

/* These two are numbered as in the files. */
enum systrace_stage {
    STAGE_UNKNOWN,
    STAGE_DATALOADER,
    STAGE_FORWARD,
    STAGE_BACKWARD,
    STAGE_SYNCHRONIZATION,
    STAGE_GC,
    STAGE_COUNT
};
enum systrace_os_type { OS_FAULT, OS_SWAP, OS_COMPACTION, OS_VMSCAN, OS_OFF_CPU, OS_UNKNOWN };

struct systrace_entry {
    int64_t begin_ns, end_ns; /* memory entries have none */
    union {
        struct {
            struct text name;       /* its line in PyFuncList */
            uint32_t earlier_calls; /* of this function */
            bool is_gc, has_gc_result;
            uint32_t collected, uncollectable;
        } function;
        struct {
            bool is_free;
            uint32_t step, stage;
            uint64_t address;
            int64_t bytes;
        } block;
        struct {
            uint32_t step, stage;
            const char *call; /* "read" */
            struct text file;
        } io;
        struct {
            uint32_t type, key;   /* `key` is a thread or a CPU */
            int64_t run_delay_ns; /* of the thread's whole life */
            struct text thread_name, next_name;
            uint32_t next_thread;
        } os;
    };
    /* Innermost first: "function@file:line", or for a block a library's name and a place in it. */
    struct systrace_frame {
        struct text name;
        uint64_t offset;
    } frames[SYSTRACE_MAX_FRAMES];
    size_t frame_count;
};

/* What a file says of itself. A timeline does so at its very end. */
struct systrace_origin {
    int64_t rank; /* -1 if it says none, as for rank 0 */
    char job[96];
};

/* SYSTRACE_NONE unless the head starts with entries of one kind. */
enum systrace_kind systrace_entries_kind(struct text head);
/* `origin` may be NULL. A file that is cut off or damaged gives the entries before, and a note. */
int systrace_entries_read(const char *path, enum systrace_kind kind,
                          void (*take)(void *context, const struct systrace_entry *entry),
                          void *context, struct systrace_origin *origin, struct notes *notes,
                          struct error *err);

/* "FORWARD" */
const char *systrace_stage_name(enum systrace_stage stage);
const char *systrace_os_name(enum systrace_os_type type);

static inline bool systrace_os_is_of_a_cpu(enum systrace_os_type type)
{
    return type == OS_SWAP || type == OS_COMPACTION || type == OS_VMSCAN;
}
