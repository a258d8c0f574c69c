/* The buffers that mspti fills. Its callbacks only hand them over, and the poller reads them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The rest of these are for the poller. False if there is no memory. */
bool mspti_buffers_prepare(void);
/* Frees those that mspti does not hold. */
void mspti_buffers_free(void);
/* Reads and frees up those that have come back, oldest first. */
void mspti_buffers_read(void (*read)(uint8_t *records, size_t size));
/* When mspti took the oldest that it still holds, or INT64_MAX. */
int64_t mspti_buffers_out_since_ns(void);
bool mspti_buffers_overflowed(void);

/* mspti's callbacks, for any thread. */
void mspti_buffers_lend(uint8_t **buffer, size_t *size, size_t *most_records);
void mspti_buffers_take_back(uint8_t *buffer, size_t size, size_t filled);
