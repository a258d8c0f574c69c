#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/macros.h"

struct label duration_label(int64_t ns)
{
    static const struct {
        double size, limit;
        const char *name;
    } units[] = {
        {1e3, 999.5, "us"}, {1e6, 999.5, "ms"}, {1e9, 120, "s"},
        {60e9, 120, "min"}, {3600e9, 48, "h"},  {86400e9, 1e9, "days"},
    };
    struct label label = {"-"};
    if (ns >= 0 && ns < NS_PER_US)
        snprintf(label.text, sizeof label.text, "%" PRId64 " ns", ns);
    for (size_t i = 0; ns >= NS_PER_US && i < COUNT_OF(units); i++) {
        double value = (double)ns / units[i].size;
        if (value < units[i].limit) {
            int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
            snprintf(label.text, sizeof label.text, "%.*f %s", decimals, value, units[i].name);
            break;
        }
    }
    return label;
}

struct label bytes_label(int64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = bytes < 0 ? -(double)bytes : (double)bytes;
    size_t unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    struct label label;
    int decimals = !unit || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    snprintf(label.text, sizeof label.text, "%s%.*f %s", bytes < 0 ? "-" : "", decimals, size,
             names[unit]);
    return label;
}

struct label size_limit_label(int64_t bytes)
{
    static const char *const names[] = {"B", "KB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.5; unit++)
        size /= 1000;
    struct label label;
    snprintf(label.text, sizeof label.text, "%.3g %s", size, names[unit]);
    return label;
}

struct label count_label(int64_t count)
{
    struct label label = {{0}};
    char digits[24], *to = label.text;
    int size = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int i = 0; i < size; i++) {
        if (i > (count < 0) && (size - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    return label;
}

struct label share_label(int64_t part, int64_t whole)
{
    struct label label = {"-"};
    if (part > 0 && whole > 0) {
        double percent = 100.0 * (double)part / (double)whole;
        snprintf(label.text, sizeof label.text, percent < 1 ? "<1%%" : "%.0f%%", percent);
    }
    return label;
}

/* By hand, because gmtime() loads the time zone, and this runs inside the job. */
struct label utc_label(int64_t seconds_since_epoch)
{
    static const int month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int day = (int)(seconds_since_epoch / 86400), second = (int)(seconds_since_epoch % 86400);
    int year = 1970, month = 0;
    for (;;) {
        int leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        int days = month_days[month] + (month == 1 && leap);
        if (day < days)
            break;
        day -= days;
        month = (month + 1) % 12;
        year += month == 0;
    }
    struct label label;
    snprintf(label.text, sizeof label.text, "%08d-%06d", year * 10000 + (month + 1) * 100 + day + 1,
             second / 3600 * 10000 + second / 60 % 60 * 100 + second % 60);
    return label;
}
