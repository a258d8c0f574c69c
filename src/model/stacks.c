#include "model/stacks.h"

#include <stdlib.h>

void stacks_add(struct stacks *stacks, const struct frame *frame)
{
    /* A caller always has the lower number, so no walk can loop. */
    if (frame->stack >= MAX_STACKS || frame->caller >= frame->stack)
        return;
    ARRAY_RESERVE(stacks->nodes, stacks->capacity, (size_t)frame->stack + 1);
    struct stack_node *node = &stacks->nodes[frame->stack];
    const struct stack_node *caller = &stacks->nodes[frame->caller];
    *node = (struct stack_node){caller->depth < MAX_STACK_DEPTH ? frame->caller : caller->caller,
                                .line = frame->line, frame->native != 0, true,
                                (uint16_t)MIN(caller->depth + 1, MAX_STACK_DEPTH)};
    node->function = table_add(&stacks->texts, frame->function);
    node->file = table_add(&stacks->texts, frame->file);
}

bool stacks_frame(const struct stacks *stacks, uint32_t stack, struct frame *frame)
{
    if (stack >= stacks->capacity || !stacks->nodes[stack].known)
        return false;
    const struct stack_node *node = &stacks->nodes[stack];
    /* A caller that was defined anew, and deeper, must not lengthen the walk. */
    *frame =
        (struct frame){stack,
                       stacks->nodes[node->caller].depth < node->depth ? node->caller : NO_STACK,
                       node->line,
                       node->native,
                       table_text(&stacks->texts, node->function),
                       table_text(&stacks->texts, node->file)};
    return true;
}

static bool holds(struct text text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

bool stacks_is_in_file(const struct stacks *stacks, uint32_t stack, const char *part)
{
    for (struct frame frame; stacks_frame(stacks, stack, &frame); stack = frame.caller)
        if (!frame.native)
            return holds(frame.file, part);
    return false;
}

bool stacks_passes_through(const struct stacks *stacks, uint32_t stack, const char *part)
{
    for (struct frame frame; stacks_frame(stacks, stack, &frame); stack = frame.caller)
        if (holds(frame.file, part))
            return true;
    return false;
}

static bool is_module(const struct frame *frame)
{
    return frame->native && text_starts_with(frame->function, MODULE_LABEL) &&
           frame->function.size > strlen(MODULE_LABEL);
}

struct text stacks_module(const struct stacks *stacks, uint32_t stack)
{
    struct frame frame;
    if (!stacks_frame(stacks, stack, &frame) || !is_module(&frame))
        return text_of("");
    size_t skipped = strlen(MODULE_LABEL);
    return (struct text){frame.function.data + skipped, frame.function.size - skipped - 1};
}

#define PACKAGES "-packages/"

enum { CLOSE_NOT, CLOSE_NATIVE, CLOSE_FRAMEWORK, CLOSE_LIBRARY, CLOSE_OWN };

/* Higher is closer to the user's own code. analysis/redaction/scrubber.c keeps these parts. */
static int closeness(const struct frame *frame)
{
    static const char *const frameworks[] = {"/torch/", "/torch_npu/", "/mindspore/"};
    struct text file = frame->file;
    if (frame->native)
        return is_module(frame) && frame->caller != NO_STACK ? CLOSE_NOT : CLOSE_NATIVE;
    if (holds(file, PACKAGES)) {
        for (size_t i = 0; i < COUNT_OF(frameworks); i++)
            if (holds(file, frameworks[i]))
                return CLOSE_FRAMEWORK;
        return CLOSE_LIBRARY;
    }
    bool generated = text_starts_with(file, "<frozen ") ||
                     text_starts_with(file, "<eval_with_key>") || holds(file, "/torchinductor_");
    return generated || holds(file, "/lib/python3") || holds(file, "/lib64/python3")
               ? CLOSE_FRAMEWORK
               : CLOSE_OWN;
}

/* What multiprocessing and a package's command start with is none of the user's code. */
static int closeness_as_caller(const struct frame *frame, const struct frame *callee)
{
    struct text file = frame->file;
    int own = closeness(frame);
    if (own != CLOSE_OWN || !text_equal(frame->function, text_of("<module>")))
        return own;
    bool spawns = holds(file, "<string>") &&
                  (holds(callee->file, "/spawn.py") || holds(callee->file, "/forkserver.py"));
    bool is_command =
        holds(file, "/bin/") && !holds(file, ".py") && closeness(callee) == CLOSE_LIBRARY;
    return spawns || is_command ? CLOSE_FRAMEWORK : own;
}

/* Its closeness, which is CLOSE_NOT if there is no frame to blame. */
static int find_closest(const struct stacks *stacks, uint32_t stack, struct frame *best)
{
    struct frame frame, callee = {.function = text_of(""), .file = text_of("")};
    int best_closeness = CLOSE_NOT;
    for (; best_closeness < CLOSE_OWN && stacks_frame(stacks, stack, &frame);
         stack = frame.caller) {
        int near = closeness_as_caller(&frame, &callee);
        if (near > best_closeness) {
            *best = frame;
            best_closeness = near;
        }
        if (!frame.native)
            callee = frame;
    }
    return best_closeness;
}

static void add_place(const struct frame *frame, struct buffer *out)
{
    buffer_add(out, frame->file.data, frame->file.size);
    if (!frame->line)
        return;
    buffer_add_string(out, ":");
    buffer_add_decimal(out, frame->line);
}

bool stacks_where(const struct stacks *stacks, uint32_t stack, struct buffer *out)
{
    struct frame best;
    int best_closeness = find_closest(stacks, stack, &best);
    if (best_closeness && best.native && !best.line)
        frame_describe(&best, out);
    else if (best_closeness)
        add_place(&best, out);
    return best_closeness > 0;
}

void frame_describe_briefly(struct frame frame, struct buffer *out)
{
    const char *start = memmem(frame.file.data, frame.file.size, PACKAGES, strlen(PACKAGES));
    size_t skipped = start ? (size_t)(start - frame.file.data) + strlen(PACKAGES) : 0;
    frame.file = (struct text){frame.file.data + skipped, frame.file.size - skipped};
    frame_describe(&frame, out);
}

bool stacks_within(const struct stacks *stacks, uint32_t stack, struct buffer *out)
{
    struct frame frame, blamed;
    if (find_closest(stacks, stack, &blamed) != CLOSE_OWN)
        return false;
    for (; stack != blamed.stack && stacks_frame(stacks, stack, &frame); stack = frame.caller) {
        if (closeness(&frame) == CLOSE_LIBRARY) {
            frame_describe_briefly(frame, out);
            return true;
        }
    }
    return false;
}

void frame_describe(const struct frame *frame, struct buffer *out)
{
    buffer_add(out, frame->function.data, frame->function.size);
    /* A label such as "(kernel)" has no place. */
    if (frame->native && !frame->file.size)
        return;
    buffer_add_string(out, " (");
    add_place(frame, out);
    buffer_add_string(out, ")");
}

void stacks_free(struct stacks *stacks)
{
    table_free(&stacks->texts);
    free(stacks->nodes);
    *stacks = (struct stacks){0};
}
