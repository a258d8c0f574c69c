#pragma once

#include "probes/hccl/hooks.h"

/* The definition that dlsym had before ours. */
void *next_dlsym(void *handle, const char *name);

/* HOOK_COUNT for a name that is not hooked. */
enum hccl_hook hook_named(const char *name);
/* What dlsym should give, so that it finds a function exactly where it would without us. */
void *hook_look_up(enum hccl_hook hook, void *handle, const void *caller);
