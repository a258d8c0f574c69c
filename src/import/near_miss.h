/* Says why a file that looks like a trace is none that an importer knows. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* -1 with the cause, or 0 if there is nothing to say. `is_named` if the user named this file. */
int near_miss_explain(const char *path, struct text head, bool is_named, struct error *err);
