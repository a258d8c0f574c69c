/* The versions and settings in which two processes differ. */
#pragma once

#include "analysis/compare.h"

/* Adds those that the comparison does not have yet. */
void compare_settings(struct comparison *comparison, const struct process_facts *a,
                      const struct process_facts *b);
