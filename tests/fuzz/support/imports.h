/*
 * The target for an importer defines only `fuzz_files` and fuzz_make_seeds(). Each input is written
 * out as those files, now and then through gzip, and a reading command runs on their directory.
 */
#pragma once

#include "fuzz.h"

/* Relative paths, which may have folders. Ends with NULL. */
extern const char *const fuzz_files[];

/*
 * The contents of `fuzz_files`, in order, as struct text. A file that is empty or left out is not
 * written. Keep a seed to a few KB. It must import, or the target fails.
 */
#define FUZZ_ADD_IMPORT_SEED(...)                            \
    fuzz_add_import_seed((const struct text[]){__VA_ARGS__}, \
                         COUNT_OF(((const struct text[]){__VA_ARGS__})))
void fuzz_add_import_seed(const struct text *contents, size_t count);
