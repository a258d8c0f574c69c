/* The `args` of the PyTorch profiler's events. */
#pragma once

#include "base/json.h"
#include "model/event.h"

void kineto_put_inputs(struct json *json, struct text shapes);
void kineto_put_task(struct json *json, const struct device_task *task, int64_t end_ns);
void kineto_put_collective(struct json *json, const struct collective *call);
/* `totals` are the pool's after the event. */
void kineto_put_memory(struct json *json, const struct event *event,
                       const struct pool_totals *totals);
