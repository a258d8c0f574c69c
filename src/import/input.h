/* A peer's file, read from its start. gzip is undone, and reading moves the progress bar. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct input;

/* NULL on failure. */
struct input *input_open(const char *path, struct error *err);
const char *input_path(const struct input *input);
/* Fewer bytes only at the end, and -1 on failure. A gzip file that was cut off just ends. */
ssize_t input_read(struct input *input, void *bytes, size_t size, struct error *err);
/* Whether the end came in the middle of a gzip stream. */
bool input_was_cut(const struct input *input);
/* Accepts NULL. */
void input_close(struct input *input);
