/* Keeps passwords and tokens out of a stored command line. In doubt it masks too much. */
#pragma once

#include "base/text.h"

/* `words` each end in NUL, as in /proc/PID/cmdline. They are joined by spaces, and cut to fit. */
void secrets_mask_command(struct text words, char *joined, size_t capacity);
