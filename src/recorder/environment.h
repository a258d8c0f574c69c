/* The job's environment. Only versions and settings that can change its use of memory are stored.
 */
#pragma once

#include <limits.h>

#include "model/process.h"

/* Adds a line NAME=VALUE, unless the value is empty or the name is there. */
void environment_add(struct process_facts *facts, const char *name, struct text value);
void environment_describe(struct process_facts *facts);
/* Works in a constructor too. */
void environment_set(const char *name, const char *value);
/* The absolute path of a file that is installed beside this library. False if it is missing. */
bool environment_find_beside(const char *name, char path[PATH_MAX]);
