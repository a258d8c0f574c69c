/* The versions and settings that can change a job's use of memory. No other variable is stored. */
#pragma once

#include "model/process.h"

/* Adds a line NAME=VALUE, unless the value is empty or the name is there. */
void environment_add(struct process_facts *facts, const char *name, struct text value);
void environment_describe(struct process_facts *facts);
