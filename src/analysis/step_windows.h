/* When one rank ran the chosen steps, for the processes that serve it. Zeroed is empty. */
#pragma once

#include "model/selection.h"

struct step_windows {
    /* One for each range of the chosen steps. */
    struct step_window {
        int64_t begin_ns, end_ns;
        bool seen;
    } windows[NUMBER_LIST_MAX];
    size_t count;
};

void step_windows_add(struct step_windows *windows, const struct number_list *chosen,
                      const struct event *step);
bool step_windows_overlap(const struct step_windows *windows, int64_t begin_ns, int64_t end_ns);
/* Replaces the selection's steps by the time that they span. False if that leaves nothing. */
bool step_windows_narrow(const struct step_windows *windows, struct selection *selection);
