/* The runs that this user's jobs are writing on this node. Zeroed is empty. */
#pragma once

#include "base/table.h"

/* Adds their directories, each with its NUL. `below` is absolute, or NULL for all. */
void jobs_find(struct table *runs, const char *below);
