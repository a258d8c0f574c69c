/* An imported block may have no phase, but a label of what it is for. That is its innermost frame.
 */
#pragma once

#include "model/stacks.h"

#define OWNER_LABEL "(owner "

static inline bool stacks_owner_holds(const struct stacks *stacks, uint32_t stack, const char *part)
{
    struct frame frame;
    return stacks_frame(stacks, stack, &frame) && frame.native &&
           text_starts_with(frame.function, OWNER_LABEL) &&
           memmem(frame.function.data, frame.function.size, part, strlen(part));
}
