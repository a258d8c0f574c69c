/* Where a process keeps its Python frames, so that the collector can read them from outside. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define PYTHON_MAX_FRAMES 128
#define PYTHON_MAX_FUNCTION_NAME 256
#define PYTHON_NO_FIELD (-1)
/* Frames with a higher owner belong to the interpreter itself. */
#define PYTHON_FIRST_INTERNAL_OWNER 3
/* From 3.13, a warm constructor call has a frame of the interpreter's own, with this file. */
#define PYTHON_SHIM_FILE "__init__"
#define PYTHON_CODE_SLOTS 512

/* The same in every version. */
enum { PYTHON_TYPE_AT = 8, PYTHON_SIZE_AT = 16, PYTHON_BYTES_AT = 32, PYTHON_NEXT_THREAD_AT = 8 };

struct python_frame_layout {
    int thread_frame, indirect_frame; /* in the thread's state */
    int previous, code, instruction, owner;
    int bytecode, file, function; /* in the code object; without `bytecode` an index is stored */
    int index_scale;
};

/* What only a reader outside the process needs. */
struct python_outside_layout {
    int pthread;                       /* in the thread's state */
    int flags, first_line, line_table; /* in the code object */
    uint8_t returns[2];                /* opcodes; only with `bytecode` */
};

struct python_layout {
    int minor_version;
    struct python_frame_layout frame;
    struct python_outside_layout outside;
    int thread_id;         /* the kernel's, in what a pthread_t points to */
    uint64_t first_thread; /* the address of the pointer to the newest thread's state */
    uint64_t code_type, evaluator;
};

struct python_map {
    _Atomic uint32_t ready; /* `layout` is proven, and stays as it is */
    struct python_layout layout;
    /* A freed code object's address is reused at once. Its slot gets the count of frees so far. */
    _Atomic uint64_t code_frees, freed_at[PYTHON_CODE_SLOTS];
};

static inline size_t python_code_slot(uint64_t code)
{
    return (code * 0x9e3779b97f4a7c15ULL >> 32) % PYTHON_CODE_SLOTS;
}
