/* cmocka with the headers that it needs first, and what several tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Seeded, so that a failure comes back. */
static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*seed >> 24) % limit;
}

/* cmocka fixtures: the state is the path of an empty directory. */
int make_scratch_directory(void **state);
int remove_scratch_directory(void **state);
#define TEST_IN_DIRECTORY(test) \
    cmocka_unit_test_setup_teardown(test, make_scratch_directory, remove_scratch_directory)
