/* Names addresses in the job's libraries. Ranks load the same files, so each is read once. */
#pragma once

#include "model/event.h"

struct library;

/* Never NULL: a library that cannot be read names everything by its offset. */
struct library *library_acquire(const char *path);
/* `offset` is a place in the file. The frame's texts are valid until the next call. */
void library_name(struct library *library, uint64_t offset, struct frame *frame);
void library_release(struct library *library);
