/* A summary as bytes, which only the same build reads back. */
#pragma once

#include "analysis/summary/summary.h"

void summary_pack(const struct summary *summary, struct buffer *out);
/* `head` is the family's first process. False for malformed bytes; free it all the same. */
bool summary_unpack(struct summary *summary, const struct process *head, struct text bytes);
