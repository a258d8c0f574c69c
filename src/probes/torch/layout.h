/*
 * Where PyTorch keeps what an operator callback needs. The places move between versions and a
 * wrong one crashes the job, so they are found on known tensors and never assumed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "recorder/foreign_call.h"

enum record_scope { SCOPE_OPERATOR = 0, SCOPE_BACKWARD = 1, SCOPE_USER = 7, SCOPE_COUNT = 10 };

/* at::RecordFunctionCallback, with spare zeroes in case it grows. */
struct torch_callback {
    void *start;
    void (*end)(const void *function, void *context);
    double probability;
    bool scopes[SCOPE_COUNT];
    bool needs_inputs;
    char spare[29];
};

/* A start callback returns a null unique_ptr, through a hidden pointer. */
#if defined(__aarch64__)
#define TORCH_START_CALLBACK(name, body)                                \
    __asm__(AARCH64_FUNCTION(#name, " str xzr, [x8]\n b " #body "\n")); \
    extern void name(void) __attribute__((visibility("hidden")))
#else
#define TORCH_START_CALLBACK(name, body)                     \
    static void **name(void **context, const void *function) \
    {                                                        \
        *context = NULL;                                     \
        body(function);                                      \
        return context;                                      \
    }                                                        \
    struct torch_callback
#endif

struct ivalue {
    const char *payload;
    uint32_t tag;
};

struct ivalues {
    const struct ivalue *items;
    size_t count;
};

/* An offset of 0 was not found. */
struct torch_layout {
    uint64_t (*add_callback)(struct torch_callback callback);
    void (*remove_callback)(uint64_t handle);
    const char *(*name)(const void *function);
    bool (*is_async)(const void *function);
    uint64_t (*thread_id)(void);
    uint64_t (*next_sequence)(void);

    size_t scope, sequence, forward_thread, inputs; /* in a RecordFunction */
    size_t rank, element_count, dtype;              /* in a TensorImpl */
    size_t storage, storage_data;                   /* in a TensorImpl; in its StorageImpl */
    size_t list_items;                              /* in a ListImpl */
    uint32_t tensor_tag, list_tag;
    const void *undefined_tensor, *nested_vtable, *plain_vtable;
};

#define INLINE_SIZES 5
#define FIELD_AT(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

/* Needs the GIL. Gives NULL if operators can be recorded, else why not. */
const char *torch_find_layout(struct torch_layout *layout);
/* Needs the GIL. Finds the fields of a TensorImpl alone, and registers no callback. */
void torch_find_tensor_layout(struct torch_layout *layout);
struct torch_callback torch_callback_for(void *start, void (*end)(const void *, void *));

static inline const int64_t *tensor_sizes(const char *tensor, size_t rank_offset)
{
    const char *storage = tensor + rank_offset + sizeof(size_t);
    return FIELD_AT(size_t, tensor, rank_offset) <= INLINE_SIZES
               ? (const int64_t *)storage
               : FIELD_AT(const int64_t *, storage, 0);
}
