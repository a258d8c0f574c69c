/*
 * torch_npu calls HCCL from its `acl_thread`, which has no Python stack and may be steps behind.
 * The job's thread makes a c10d::Work for each collective just before it queues it, so its stack
 * and step are noted then, and the calls take the notes in order.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `type` is a c10d::OpType. */
void origins_on_work(uint8_t type, const void *caller);
/* An event ends a collective's calls on this thread, of which there may be several. */
void origins_on_event(void);
/* The queue is empty once the job waits for a stream, so what is left made no call. */
void origins_on_stream_wait(void);
bool origins_find(const char *operation, uint32_t *stack, int64_t *step);
