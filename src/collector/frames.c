#include "collector/frames.h"

#include <stdlib.h>

#include "base/alloc.h"

static uint32_t intern(struct frames *frames, struct frame frame, bool may_add)
{
    uint32_t key[] = {frame.caller, frame.line, frame.native,
                      table_find(&frames->tree.texts, frame.function),
                      table_find(&frames->tree.texts, frame.file)};
    uint32_t index = table_find(&frames->keys, (struct text){(const char *)key, sizeof key});
    if (index != TABLE_MISSING)
        return index + 1;
    if (!may_add || frames->keys.count + 1 >= MAX_STACKS)
        return frame.caller;
    frame.stack = (uint32_t)frames->keys.count + 1;
    stacks_add(&frames->tree, &frame);
    key[3] = frames->tree.nodes[frame.stack].function;
    key[4] = frames->tree.nodes[frame.stack].file;
    table_add(&frames->keys, (struct text){(const char *)key, sizeof key});
    return frame.stack;
}

bool frames_are_full(const struct frames *frames)
{
    return frames->own_count + 1 >= MAX_STACKS - RING_STACKS;
}

uint32_t frames_push(struct frames *frames, const struct frame *frame)
{
    size_t known = frames->keys.count;
    uint32_t stack = intern(frames, *frame, !frames_are_full(frames));
    frames->own_count += frames->keys.count - known;
    return stack;
}

static void add_to_chain(struct frames *frames, size_t *count, uint32_t stack)
{
    ARRAY_RESERVE(frames->chain, frames->chain_capacity, *count + 1);
    frames->chain[(*count)++] = stack;
}

uint32_t frames_adopt(struct frames *frames, const struct stack_table *table, uint32_t stack,
                      int64_t pid)
{
    ARRAY_RESERVE(frames->of_job, frames->job_capacity, (size_t)stack + 1);
    size_t count = 0;
    while (stack != NO_STACK && !frames->of_job[stack]) {
        add_to_chain(frames, &count, stack);
        uint32_t caller = table->frames[stack].caller;
        stack = caller < stack ? caller : NO_STACK;
    }
    uint32_t adopted = frames->of_job[stack];
    while (count--) {
        struct shared_frame shared = table->frames[frames->chain[count]];
        struct frame frame = {.caller = adopted, .native = shared.line == NATIVE_LINE};
        if (frame.native) {
            symboliser_name(&frames->symboliser, pid, shared.address, &frame);
        } else {
            frame.line = shared.line;
            frame.function = stack_table_text(table, shared.function);
            frame.file = stack_table_text(table, shared.file);
            /* A label, such as a driver's module. */
            frame.native = !frame.file.size && text_starts_with(frame.function, "(");
        }
        adopted = frames->of_job[frames->chain[count]] = intern(frames, frame, true);
    }
    return adopted;
}

void frames_write(struct frames *frames, uint32_t stack, struct trace_writer *writer)
{
    uint32_t generation = trace_writer_generation(writer);
    ARRAY_RESERVE(frames->written_in, frames->written_capacity, (size_t)stack + 1);
    size_t count = 0;
    struct frame frame;
    for (; frames->written_in[stack] != generation && stacks_frame(&frames->tree, stack, &frame);
         stack = frame.caller) {
        add_to_chain(frames, &count, stack);
        frames->written_in[stack] = generation;
    }
    while (count--)
        if (stacks_frame(&frames->tree, frames->chain[count], &frame))
            trace_writer_define(writer, &frame);
}

void frames_restore(struct frames *frames, const struct stacks *written)
{
    struct frame frame;
    uint32_t last = (uint32_t)MIN(written->capacity, MAX_STACKS - 1);
    while (last && !stacks_frame(written, last, &frame))
        last--;
    for (uint32_t stack = 1; stack <= last; stack++)
        /* A number that was never written stays unused. */
        if (!stacks_frame(written, stack, &frame) || intern(frames, frame, true) != stack)
            table_add(&frames->keys, (struct text){(const char *)&stack, sizeof stack});
    frames->own_count = last;
}

void frames_free(struct frames *frames)
{
    stacks_free(&frames->tree);
    table_free(&frames->keys);
    free(frames->of_job);
    free(frames->written_in);
    free(frames->chain);
    symboliser_free(frames->symboliser);
}
