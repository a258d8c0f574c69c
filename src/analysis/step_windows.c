#include "analysis/step_windows.h"

static void widen(struct step_window *window, int64_t begin_ns, int64_t end_ns)
{
    window->begin_ns = window->seen ? MIN(window->begin_ns, begin_ns) : begin_ns;
    window->end_ns = window->seen ? MAX(window->end_ns, end_ns) : end_ns;
    window->seen = true;
}

void step_windows_add(struct step_windows *windows, const struct number_list *chosen,
                      const struct event *step)
{
    windows->count = chosen->count;
    for (size_t i = 0; i < chosen->count; i++)
        if (first_step_of(step) <= chosen->ranges[i].last && step->step >= chosen->ranges[i].first)
            widen(&windows->windows[i], step->summary.begin_ns, step->time_ns);
}

bool step_windows_overlap(const struct step_windows *windows, int64_t begin_ns, int64_t end_ns)
{
    for (size_t i = 0; i < windows->count; i++) {
        const struct step_window *window = &windows->windows[i];
        if (window->seen && begin_ns <= window->end_ns && end_ns >= window->begin_ns)
            return true;
    }
    return false;
}

bool step_windows_narrow(const struct step_windows *windows, struct selection *selection)
{
    struct step_window all = {0};
    for (size_t i = 0; i < windows->count; i++)
        if (windows->windows[i].seen)
            widen(&all, windows->windows[i].begin_ns, windows->windows[i].end_ns);
    selection->steps.count = 0;
    selection->from_ns = MAX(selection->from_ns, all.begin_ns);
    selection->to_ns = MIN(selection->to_ns, all.end_ns);
    return all.seen && selection->from_ns <= selection->to_ns;
}
