#include "cli/live/view.h"

const char *live_state_name(enum live_state state)
{
    static const char *const names[LIVE_STATE_COUNT] = {"starting", "running", "stalled",
                                                        "silent",   "ended",   "failed"};
    return names[state];
}
