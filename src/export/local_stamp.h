/* The time in the names of msprof's and msLeaks's files. */
#pragma once

#include <time.h>

#include "base/units.h"

/* In local time, as "20261225143012". */
static inline struct label local_stamp(int64_t seconds)
{
    struct label label;
    struct tm parts = {0};
    localtime_r(&(time_t){seconds}, &parts);
    if (!strftime(label.text, sizeof label.text, "%Y%m%d%H%M%S", &parts))
        *label.text = '\0';
    return label;
}
