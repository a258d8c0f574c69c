#include "base/number_list.h"

#include <string.h>

static int64_t scan_number(const char **at)
{
    int64_t value = 0;
    const char *start = *at += strspn(*at, " ");
    for (; **at >= '0' && **at <= '9'; (*at)++)
        if ((value = value * 10 + (**at - '0')) > NUMBER_MAX)
            return -1;
    if (*at == start)
        return -1;
    *at += strspn(*at, " ");
    return value;
}

int64_t number_parse(const char *string)
{
    if (!string)
        return -1;
    int64_t value = scan_number(&string);
    return *string ? -1 : value;
}

int number_list_parse(struct number_list *list, const char *string, struct error *err)
{
    list->count = 0;
    for (const char *at = string;; at++) {
        struct number_range range;
        range.first = range.last = scan_number(&at);
        if (*at == '-') {
            at++;
            range.last = *at == ',' || !*at ? INT64_MAX : scan_number(&at);
        }
        if (range.first < 0 || range.last < 0 || (*at && *at != ','))
            return error_set(err, "'%s' is not a list of numbers such as 5,10-12", string);
        if (range.last < range.first)
            return error_set(err, "'%s' has a range that ends before it starts", string);
        if (list->count == NUMBER_LIST_MAX)
            return error_set(err, "a list may have at most %d parts", NUMBER_LIST_MAX);
        list->ranges[list->count++] = range;
        if (!*at)
            return 0;
    }
}

bool number_list_overlaps(const struct number_list *list, int64_t first, int64_t last)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ranges[i].first <= last && list->ranges[i].last >= first)
            return true;
    return false;
}
