/* The fixed pool of buffers that CUPTI fills. None is ever freed, as CUPTI may never return it. */
#pragma once

#include "probes/cuda/cupti.h"

/* False if there is no memory for the pool. */
bool buffers_create(void);
/* CUPTI calls these two on any thread. They never wait. */
cupti_request buffers_lend;
cupti_complete buffers_take_back;

/* For the poller: reads what came back, oldest first, and makes it free again. */
void buffers_read(void (*read)(uint8_t *buffer, size_t used));
/* Whether any is with CUPTI or unread. */
bool buffers_are_out(void);
/* Whatever those that are out may hold will not be read. They are lent again once returned. */
void buffers_write_off(void);
