/* A dump's stacks: a frame to a line, innermost first. */
#pragma once

#include "import/feed.h"

/* Gives `caller` plus those calls, without msLeaks's own. */
uint32_t call_stack_add(struct feed *feed, uint32_t caller, struct text lines, bool is_native);
