/* The step that fails words the message; only the command line prints it. */
#pragma once

#include "base/macros.h"

struct error {
    char message[1024];
};

/* Both return -1, so that a failing function can return the call. */
int error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the text for errno. */
int error_from_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
