/* C++ names as their authors wrote them. Without libstdc++ they stay as they are. */
#pragma once

#include "base/text.h"

/* The caller frees it. NULL if it is no C++ name. */
char *demangle(const char *symbol);
/* For names that come again and again. The result is `symbol`, or valid until the next call. */
struct text demangle_cached(struct text symbol);
