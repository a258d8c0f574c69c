#pragma once

#include "base/text.h"

/*
 * The operator's type within a task's name, or nothing. mspti's own `type` only says which kind of
 * core ran the task, such as KERNEL_AIVEC.
 */
struct text operator_type_of(struct text name);
