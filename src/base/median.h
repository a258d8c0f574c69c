/* The median of a stream in bounded memory: exact up to MEDIAN_KEPT values, then of a sample. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MEDIAN_KEPT (1 << 20)

struct median {
    int64_t *values;
    size_t capacity;
    uint64_t seen;
};

void median_add(struct median *median, int64_t value);
void median_add_times(struct median *median, int64_t value, int64_t times);
/* -1 if nothing was added. */
int64_t median_value(struct median *median);
void median_free(struct median *median);
/* The lower median of at least one value. Its time grows with the square of their number. */
int64_t median_of_few(const int64_t *values, size_t count);
