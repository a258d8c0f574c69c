/* What a fuzz target defines, and what it may use. See docs/development.md. */
#pragma once

#include "base/buffer.h"

/* Each target defines these two. The directory is empty, and is removed afterwards. */
void fuzz_one(struct text input, const char *directory);
void fuzz_make_seeds(void);

void fuzz_add_seed(struct text seed);
void fuzz_write_file(const char *path, struct text contents);
/* Runs one of the commands that read a run. It may refuse the run, and must not crash or hang. */
void fuzz_run_reader(const char *run, unsigned choice);
extern const unsigned fuzz_reader_count;

/* Fails as a crash does. */
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())

/* Takes bytes from the front of the input, and zeroes once it is used up. */
static inline void fuzz_take(struct text *input, void *to, size_t size)
{
    size_t taken = MIN(size, input->size);
    memset(to, 0, size);
    memcpy(to, input->data, taken);
    *input = (struct text){input->data + taken, input->size - taken};
}
