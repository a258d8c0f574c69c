/* One process's call stacks, as a tree built from its EVENT_FRAMEs. Zeroed is empty. */
#pragma once

#include "base/table.h"
#include "model/event.h"

/* A frame that would lie deeper takes the place of its caller. */
#define MAX_STACK_DEPTH 1024

/* A block from a device's driver has the module that asked as its innermost frame. */
#define MODULE_LABEL "(module "
#define MODULE_APPLICATION "application"
#define MODULE_UNKNOWN "unknown"

struct stacks {
    struct table texts;
    struct stack_node {
        uint32_t caller, function, file, line;
        bool native, known;
        uint16_t depth;
    } * nodes;
    size_t capacity;
};

void stacks_add(struct stacks *stacks, const struct frame *frame);
/* The innermost frame; follow `caller` outwards. False for NO_STACK and for an unknown stack. */
bool stacks_frame(const struct stacks *stacks, uint32_t stack, struct frame *frame);
/*
 * Adds "file:line" of the frame to blame: the innermost outside the standard library and
 * site-packages, else the innermost outside the framework, else the innermost. False if none.
 */
bool stacks_where(const struct stacks *stacks, uint32_t stack, struct buffer *out);
/*
 * If that is the user's own line and calls a library other than the framework, adds the innermost
 * frame in such a library, as in "forward (transformers/activations.py:69)".
 */
bool stacks_within(const struct stacks *stacks, uint32_t stack, struct buffer *out);
/* Whether the file of the innermost Python frame has `part` in its path. */
bool stacks_is_in_file(const struct stacks *stacks, uint32_t stack, const char *part);
/* The same for any frame. */
bool stacks_passes_through(const struct stacks *stacks, uint32_t stack, const char *part);
/* "HCCL", or empty for a stack without a module. */
struct text stacks_module(const struct stacks *stacks, uint32_t stack);
/* Adds "function (file:line)". */
void frame_describe(const struct frame *frame, struct buffer *out);
/* The same, with an installed package's file named from the package on. */
void frame_describe_briefly(struct frame frame, struct buffer *out);
void stacks_free(struct stacks *stacks);
