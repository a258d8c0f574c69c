/*
 * What libsteptrace-osrt.so tells libsteptrace.so. They are two so that only a run which asks for
 * blocking calls has anything in front of libc.
 */
#pragma once

#include <stdatomic.h>

#include "recorder/code.h"
#include "ring/layout.h"

#define OSRT_LINK_SYMBOL "steptrace_osrt_v1"
#define NO_BYTES (-1)
#define DESCRIPTOR_SLOTS 4096

struct file_name {
    char text[RECORD_MAX_NAME];
    size_t size;
    bool is_storage; /* a regular file, a directory or a block device */
};

/* What a call works on. */
struct subject {
    enum subject_kind {
        SUBJECT_NONE,
        SUBJECT_LOCK,        /* the caller now holds it */
        SUBJECT_DESCRIPTOR,  /* `fd` and `generation` */
        SUBJECT_LOCKED_FILE, /* the same, but the wait is for another process, not for storage */
        SUBJECT_PATH,        /* `path`, relative to `fd` */
        SUBJECT_CLOSED,      /* `closed` */
    } kind;
    int fd;
    uint32_t generation;
    const char *path;
    const struct file_name *closed;
};

struct libc_call {
    const char *name;
    const void *caller;
    struct subject subject;
    int64_t begin_ns, duration_ns, bytes;
};

/* None changes errno, and none is a cancellation point. */
struct osrt_hooks {
    int64_t threshold_ns;
    struct code_range python_runtime; /* the only condition variables in it are the GIL's */
    void (*blocked)(const struct libc_call *call);
    /* However short it was. */
    void (*waited_for_gil)(const struct libc_call *call, bool timed_out);
    /* For a descriptor that is about to be closed. */
    void (*name_file)(int fd, const void *caller, struct file_name *name);
};

struct osrt_link {
    const struct osrt_hooks *_Atomic hooks; /* NULL until the probe starts */
    /* One changes whenever a descriptor's number may come to mean another file. */
    _Atomic uint32_t generations[DESCRIPTOR_SLOTS];
};

static inline _Atomic uint32_t *generation_of(struct osrt_link *link, int fd)
{
    return &link->generations[(unsigned)fd % DESCRIPTOR_SLOTS];
}
