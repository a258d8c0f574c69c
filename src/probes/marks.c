/* The functions behind steptrace.h and the Python package. */
#include "base/clock.h"
#include "recorder/detail.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/small_blocks.h"
#include "recorder/steps.h"
#include "ring/solo.h"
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
    if (LIKELY(!recorder_is_paused()))
        record_mark(name_of(name));
}

EXPORTED const struct steptrace_api steptrace_api_v1 = {steps_mark, begin_range, record_span_end,
                                                        mark};

/* Lets a benchmark toggle in one process. 0: pass through, 1: level step, 2: level op. */
EXPORTED void steptrace_bench_set(int mode);
void steptrace_bench_set(int mode)
{
    if (mode != 1)
        small_blocks_forget();
    recorder_paused = mode == 0;
    if (recorder_attachment->ring)
        solo_end(recorder_attachment->ring);
    detail_force(mode == 2);
}

/* The same for CPU sampling. It spins, as a sleep would cool the core. False if nothing obeys. */
EXPORTED bool steptrace_bench_sample(int on);
bool steptrace_bench_sample(int on)
{
    struct ring *ring = recorder_attach();
    if (!ring)
        return false;
    uint32_t request = (ring->sampling_request | SAMPLING_PAUSED) + 1 + (on ? 0 : SAMPLING_PAUSED);
    ring->sampling_request = request;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 10 * NS_PER_SECOND;
    while (ring->sampling_answer != request)
        if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return false;
    return true;
}
