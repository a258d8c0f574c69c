/* The functions behind steptrace.h and the Python package. */
#include "recorder/detail.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/steps.h"
#include "steptrace.h"

static struct text name_of(const char *name)
{
    return name ? (struct text){name, strnlen(name, RECORD_MAX_NAME)} : text_of("");
}

static steptrace_range begin_range(const char *name)
{
    return recorder_is_paused() ? 0 : record_span_begin(SPAN_RANGE, PHASE_NONE, name_of(name));
}

static void mark(const char *name)
{
    if (!recorder_is_paused())
        record_mark(name_of(name));
}

EXPORTED const struct steptrace_api steptrace_api_v1 = {steps_mark, begin_range, record_span_end,
                                                        mark};

/* Lets a benchmark toggle in one process. 0: pass through, 1: level step, 2: level op. */
EXPORTED void steptrace_bench_set(int mode);
void steptrace_bench_set(int mode)
{
    recorder_paused = mode == 0;
    detail_force(mode == 2);
}
