#include "recorder/detail.h"

#include <pthread.h>

#include "recorder/recorder.h"

/* A detailed step costs up to half a step more, so this period costs at most 0.1%. */
#define AUTO_PERIOD 500

_Atomic bool detail_on;
static void (*set_probe)(bool on);
static bool switched, forced;

bool detail_is_possible(void)
{
    return recorder_settings()->level != LEVEL_STEP;
}

bool detail_is_always_wanted(void)
{
    const struct settings *settings = recorder_settings();
    return settings->level >= LEVEL_OP && !settings->steps.count;
}

bool detail_is_asked_for(int64_t step)
{
    return detail_is_always_wanted() || number_list_has(&recorder_settings()->steps, step);
}

bool detail_is_wanted(int64_t step)
{
    const struct settings *settings = recorder_settings();
    int64_t ordinal = step - settings->first_step + 1;
    bool scheduled = ordinal == 3 || ordinal == 20 || ordinal == 100 ||
                     (ordinal > 100 && step % AUTO_PERIOD == 0);
    return detail_is_asked_for(step) || (settings->level == LEVEL_AUTO && scheduled);
}

static void set(bool on)
{
    switched = true;
    detail_on = on;
    if (set_probe)
        set_probe(on);
}

void detail_switch(bool on)
{
    if (!forced)
        set(on);
}

void detail_force(bool on)
{
    forced = true;
    set(on);
}

/* The child counts its own steps. Its probe is switched with its first, as that takes locks. */
static void start_child(void)
{
    detail_on = detail_on && detail_is_wanted(recorder_settings()->first_step);
    recorder_edit_facts()->detailed_from_start = detail_on;
    recorder_release_facts();
}

void detail_offer(void (*set_operators)(bool on))
{
    set_probe = set_operators;
    set(switched ? detail_on : detail_is_wanted(recorder_settings()->first_step));
    struct process_facts *facts = recorder_edit_facts();
    facts->can_record_operators = true;
    facts->detailed_from_start = detail_is_wanted(recorder_settings()->first_step);
    recorder_release_facts();
    pthread_atfork(NULL, NULL, start_child);
}
