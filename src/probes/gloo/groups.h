/* The name and the members of each ProcessGroupGloo. */
#pragma once

#include "recorder/collectives.h"
#include "recorder/foreign_call.h"

/* NULL if its calls are not recorded. */
struct collective_group *gloo_group_of(word backend);
