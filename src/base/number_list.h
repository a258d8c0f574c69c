/* A list such as "5,10-12" or "100-", parsed without allocating. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define NUMBER_LIST_MAX 128
/* Larger numbers are refused, which leaves room to count on from any of them. */
#define NUMBER_MAX 1000000000000000LL

struct number_range {
    int64_t first, last;
};

struct number_list {
    struct number_range ranges[NUMBER_LIST_MAX];
    size_t count;
};

/* Digits alone, up to NUMBER_MAX. -1 for anything else, NULL included. */
int64_t number_parse(const char *string);
int number_list_parse(struct number_list *list, const char *string, struct error *err);
bool number_list_overlaps(const struct number_list *list, int64_t first, int64_t last);

static inline bool number_list_has(const struct number_list *list, int64_t number)
{
    return number_list_overlaps(list, number, number);
}
