/* What a fuzz target defines, and what it may use. See docs/development.md. */
#pragma once

#include "base/buffer.h"

/* Each target defines these two, but see imports.h. The directory is empty. */
void fuzz_one(struct text input, const char *directory);
void fuzz_make_seeds(void);

/* The first byte of every input picks the reader. This sets it to each in turn. */
void fuzz_add_seed_for_each_reader(struct buffer *seed);
/* Gives `work` an empty directory, and removes that afterwards. */
void fuzz_in_directory(void (*work)(struct text input, const char *directory), struct text input);
void fuzz_write_file(const char *path, struct text contents);
/* Runs one of the commands that read a run. It may refuse the run, and must not crash or hang. */
void fuzz_run_reader(const char *run, unsigned choice);
extern const unsigned fuzz_reader_count;

/* libFuzzer's own, and what a target may put in its place. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

#define FUZZ_SEPARATOR "\xfe~\xfe"
/* Takes all up to the next separator, or the end. */
struct text fuzz_take_piece(struct text *input);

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
