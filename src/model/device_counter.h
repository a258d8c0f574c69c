/*
 * The device counters that analyses read. They are EVENT_COUNTERs in the stream of each process
 * that uses a device, and speak of `process.device`. Each is read once a second and written when
 * it has changed, so a value holds until the next. One that the device cannot give never comes.
 */
#pragma once

/* In bytes, of the whole device, whoever uses it. */
#define DEVICE_MEMORY_LIMIT_NAME "device_memory_limit"
#define DEVICE_MEMORY_AVAILABLE_NAME "device_memory_available"
/* 1 while the clock is held down for power or heat, else 0. */
#define DEVICE_THROTTLED_NAME "device_throttled"
/* In percent, and in MHz. Where steps are long, each is the mean of several seconds. */
#define DEVICE_BUSY_NAME "device_busy"
#define DEVICE_CLOCK_NAME "device_clock"
