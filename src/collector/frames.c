#include "collector/frames.h"

#include <stdlib.h>

#include "base/alloc.h"

static uint32_t caller_of(uint32_t stack, struct shared_frame frame)
{
    return frame.caller < stack ? frame.caller : NO_STACK;
}

void frames_write(struct frames *frames, const struct stack_table *table, uint32_t stack,
                  int64_t pid, struct trace_writer *writer)
{
    uint32_t generation = trace_writer_generation(writer);
    ARRAY_RESERVE(frames->written_in, frames->capacity, (size_t)stack + 1);
    size_t count = 0;
    for (; stack != NO_STACK && frames->written_in[stack] != generation;
         stack = caller_of(stack, table->frames[stack])) {
        ARRAY_RESERVE(frames->chain, frames->chain_capacity, count + 1);
        frames->chain[count++] = stack;
        frames->written_in[stack] = generation;
    }
    while (count--) {
        stack = frames->chain[count];
        struct shared_frame shared = table->frames[stack];
        struct frame frame = {stack, caller_of(stack, shared),
                              .native = shared.line == NATIVE_LINE};
        if (frame.native) {
            symboliser_name(&frames->symboliser, pid, shared.address, &frame);
        } else {
            frame.line = shared.line;
            frame.function = stack_table_text(table, shared.function);
            frame.file = stack_table_text(table, shared.file);
        }
        trace_writer_define(writer, &frame);
    }
}

void frames_free(struct frames *frames)
{
    free(frames->written_in);
    free(frames->chain);
    symboliser_free(frames->symboliser);
}
