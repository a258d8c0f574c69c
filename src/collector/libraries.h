/* Names addresses in the job's libraries. Ranks load the same files, so each is read once. */
#pragma once

#include "collector/call_frames.h"
#include "model/event.h"

#define VDSO_PATH "[vdso]"

struct library;

/* Never NULL: a library that cannot be read names everything by its offset. */
struct library *library_acquire(const char *path);
/* `offset` is a place in the file. The frame's texts are valid until the next call. */
void library_name(struct library *library, uint64_t offset, struct frame *frame);
/* A number for the function that holds the place, or 0 if it has no symbol. */
uint64_t library_function_at(const struct library *library, uint64_t offset);
/* Names a function by that number, with the library as its file. */
void library_name_function(const struct library *library, uint64_t function, struct frame *frame);
/* Valid until the next call. */
const struct call_rule *library_call_rule(struct library *library, uint64_t offset);
void library_release(struct library *library);
