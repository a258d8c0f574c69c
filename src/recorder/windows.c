#include "recorder/windows.h"

#include "base/clock.h"

void windows_init(struct windows *windows, const struct settings *settings, int64_t now_ns)
{
    int64_t to_monotonic_ns = now_ns - clock_ns(CLOCK_REALTIME);
    *windows = (struct windows){settings, INT64_MIN, INT64_MAX};
    int64_t from_ns = settings->launched_ns + settings->delay_ns + to_monotonic_ns;
    if (settings->delay_ns)
        windows->from_ns = from_ns;
    if (settings->duration_ns) {
        windows->until_ns = from_ns + settings->duration_ns;
        windows->is_owed = windows->until_ns > settings->read_ns + to_monotonic_ns;
    }
}

void windows_stop(struct windows *windows, int64_t step, int64_t now_ns)
{
    windows->stopped = true;
    windows->stopped_step = step;
    windows->stopped_ns = now_ns;
    windows->ordered.state = WINDOW_NONE;
}

bool windows_are_overdue(const struct windows *windows, int64_t now_ns)
{
    const struct ordered_window *ordered = &windows->ordered;
    if (ordered->state == WINDOW_OPEN)
        return now_ns >= ordered->until_ns;
    return ordered->state == WINDOW_WAITING && !ordered->steps;
}

void windows_advance(struct windows *windows, int64_t step, int64_t now_ns, bool at_boundary)
{
    struct ordered_window *ordered = &windows->ordered;
    bool is_overdue = windows_are_overdue(windows, now_ns);
    if (ordered->state == WINDOW_OPEN) {
        if (is_overdue || (at_boundary && ordered->steps && --ordered->steps == 0))
            ordered->state = WINDOW_NONE;
    } else if (ordered->state == WINDOW_WAITING &&
               (is_overdue || (at_boundary && step >= ordered->first_step))) {
        ordered->state = WINDOW_OPEN;
        ordered->until_ns = ordered->ns ? now_ns + ordered->ns : INT64_MAX;
    }
}

static bool was_asked_at_launch(const struct windows *windows, int64_t step, int64_t now_ns,
                                bool at_boundary)
{
    const struct settings *settings = windows->settings;
    const struct number_list *steps = &settings->steps;
    if (now_ns < windows->from_ns ||
        (now_ns >= windows->until_ns && !(at_boundary && windows->is_owed)))
        return false;
    bool was_stopped = windows->stopped && windows->from_ns <= windows->stopped_ns;
    for (const struct number_range *at = steps->ranges; at < steps->ranges + steps->count; at++)
        if (at->first <= step && step <= at->last &&
            !(was_stopped && at->first <= windows->stopped_step))
            return true;
    return !steps->count && !was_stopped && (settings->level >= LEVEL_OP || settings->is_timed);
}

enum level windows_level(const struct windows *windows, int64_t step, int64_t now_ns,
                         bool at_boundary)
{
    enum level level = windows->ordered.state == WINDOW_OPEN ? windows->ordered.level : LEVEL_STEP;
    if (was_asked_at_launch(windows, step, now_ns, at_boundary))
        level = MAX(level, MAX(windows->settings->level, LEVEL_OP));
    return level;
}

int64_t windows_next_change_ns(const struct windows *windows, int64_t now_ns)
{
    int64_t next_ns = now_ns < windows->from_ns    ? windows->from_ns
                      : now_ns < windows->until_ns ? windows->until_ns
                                                   : INT64_MAX;
    if (windows->ordered.state == WINDOW_OPEN)
        next_ns = MIN(next_ns, windows->ordered.until_ns);
    return next_ns == INT64_MAX ? 0 : next_ns;
}
