/* The detail that the user asked for, at launch or by an order. Times are monotonic. */
#pragma once

#include "ring/control_words.h"
#include "ring/settings.h"

struct windows {
    const struct settings *settings;
    /* --delay and --duration */
    int64_t from_ns, until_ns;
    bool is_owed; /* no step has had it yet */
    /* What had begun by then is over. */
    bool stopped;
    int64_t stopped_step, stopped_ns;

    struct ordered_window {
        enum window_state state;
        enum level level;
        int64_t first_step, steps, ns; /* 0 where there is no such bound */
        int64_t until_ns;
    } ordered;
};

void windows_init(struct windows *windows, const struct settings *settings, int64_t now_ns);
void windows_stop(struct windows *windows, int64_t step, int64_t now_ns);
/* Opens or closes the ordered window, as `step` begins or inside it. */
void windows_advance(struct windows *windows, int64_t step, int64_t now_ns, bool at_boundary);
/* LEVEL_STEP for none. With NO_STEP, what holds whatever the step's number. */
enum level windows_level(const struct windows *windows, int64_t step, int64_t now_ns,
                         bool at_boundary);
/* Whether the ordered window has something to do that need not wait for a step's end. */
bool windows_are_overdue(const struct windows *windows, int64_t now_ns);
/* When time alone next changes something; 0 for never. */
int64_t windows_next_change_ns(const struct windows *windows, int64_t now_ns);
