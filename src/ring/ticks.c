#include "ring/ticks.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"

bool ticks_cycle_counter_is_stable(void)
{
    const char *choice = getenv("STEPTRACE_CLOCK");
    if (choice && strcmp(choice, "monotonic") == 0)
        return false;
    char source[64];
    files_read_string("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                      sizeof source);
    return strcmp(source, "tsc\n") == 0 || strcmp(source, "arch_sys_counter\n") == 0;
}
