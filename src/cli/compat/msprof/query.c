#include "cli/compat/msprof/query.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { COLUMN_COUNT = 8 };

struct query_row {
    char *cells[COLUMN_COUNT];
};

static char *describe_time(int64_t ns)
{
    struct tm parts = {0};
    char seconds[32] = "";
    localtime_r(&(time_t){ns / NS_PER_SECOND}, &parts);
    strftime(seconds, sizeof seconds, "%Y-%m-%d %H:%M:%S", &parts);
    return xasprintf("%s.%06d", seconds, (int)(ns % NS_PER_SECOND / NS_PER_US));
}

static char *describe_number(int64_t number)
{
    return number < 0 ? xstrdup("N/A") : xasprintf("%" PRId64, number);
}

static char *describe_longest(const struct msprof_survey *survey, int64_t steps)
{
    struct buffer list = {0};
    for (int64_t i = 0; i < MIN(steps, SURVEY_LONGEST_STEPS); i++)
        buffer_printf(&list, "%s%" PRId64, i ? "," : "", survey->longest[i].number);
    char *cell = xstrdup(list.size ? buffer_string(&list) : "N/A");
    buffer_free(&list);
    return cell;
}

/* `device` is NULL for the host. */
static struct query_row make_row(const struct msprof_survey *survey, const struct device *device)
{
    int64_t steps = device && survey->step_count ? survey->step_count : -1;
    const struct attempt *attempt = source_attempt(survey->source);
    return (struct query_row){{
        xstrdup("NA"),
        device ? describe_number(device->index) : xstrdup(""),
        device ? xasprintf("device_%u", device->index) : xstrdup("host"),
        describe_time(MAX(attempt->begin_ns, MIN(survey->selection.from_ns, attempt->end_ns))),
        describe_number(steps < 0 ? -1 : NO_MODEL),
        describe_number(steps),
        describe_longest(survey, steps),
        describe_number(survey->rank ? survey->rank->rank : -1),
    }};
}

void query_describe(const struct msprof_survey *survey, const struct msprof_options *options,
                    struct buffer *out)
{
    static const char *const headings[COLUMN_COUNT] = {
        "Job Info", "Device ID",        "Dir Name",           "Collection Time",
        "Model ID", "Iteration Number", "Top Time Iteration", "Rank ID"};
    struct query_row rows[SURVEY_MAX_DEVICES + 2];
    size_t count = 1, widths[COLUMN_COUNT] = {0};
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        rows[0].cells[column] = xstrdup(headings[column]);
    rows[count++] = make_row(survey, NULL);
    for (size_t i = 0; i < survey->device_count; i++)
        if (msprof_device_is_chosen(options, survey->devices[i]))
            rows[count++] = make_row(survey, &survey->devices[i]);
    for (size_t row = 0; row < count; row++)
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            widths[column] = MAX(widths[column], strlen(rows[row].cells[column]));
    for (size_t row = 0; row < count; row++) {
        for (size_t column = 0; column < COLUMN_COUNT; column++) {
            bool is_last = column + 1 == COLUMN_COUNT;
            buffer_printf(out, "%-*s%c", is_last ? 0 : (int)widths[column], rows[row].cells[column],
                          is_last ? '\n' : '\t');
            free(rows[row].cells[column]);
        }
    }
}
