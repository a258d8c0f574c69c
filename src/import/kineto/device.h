/* Kernels, copies and memsets, and the runtime calls that launch them. */
#pragma once

#include "import/kineto/calls.h"

void kineto_take_task(struct kineto_calls *calls, const struct kineto_record *record,
                      enum task_kind kind);
void kineto_take_runtime_call(struct kineto_calls *calls, const struct kineto_record *record);
/* MTIA has one category for all of its tasks. */
enum task_kind kineto_mtia_task_kind(struct text name);
