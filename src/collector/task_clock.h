/*
 * A perf event on one thread's CPU time. The kernel copies the registers and stack at each tick
 * from a timer interrupt, so the thread gets no signal and no system call of its fails.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "collector/registers.h"

#define TASK_CLOCK_STACK_SIZE (32 << 10)

struct task_clock {
    int fd;
    struct perf_event_mmap_page *buffer; /* NULL while it is closed */
    bool sees_kernel;                    /* or else a tick in the kernel leaves no record */
    bool overflowed;                     /* records may be missing; for the reader to clear */
};

enum clock_record_kind { CLOCK_TICK, CLOCK_NEW_THREAD, CLOCK_THREAD_ENDED };

struct clock_record {
    enum clock_record_kind kind;
    uint32_t new_thread;
    int64_t monotonic_ns, cpu_ns;
    bool in_kernel;
    uint64_t registers[REGISTER_COUNT];
    const char *stack; /* from the stack pointer up; valid until the next record of any clock */
    size_t stack_size; /* 0 if there are no registers */
};

/* Gives 0, or an errno. ENOMEM stands for the limits on locked memory and descriptors. */
int task_clock_open(struct task_clock *clock, uint32_t thread, int64_t period_ns);
/* 0 if CPU time can be sampled here, or an errno. */
int task_clock_try(bool *sees_kernel);
bool task_clock_has_records(const struct task_clock *clock);
bool task_clock_next(struct task_clock *clock, struct clock_record *record);
/* The thread's CPU time since the opening. It interrupts the thread briefly if that is running. */
int64_t task_clock_read(const struct task_clock *clock);
/* The next tick comes a whole period from now. */
void task_clock_set_period(const struct task_clock *clock, int64_t period_ns);
void task_clock_enable(const struct task_clock *clock, bool enabled);
/* Accepts a closed one. */
void task_clock_close(struct task_clock *clock);

/*
 * One descriptor that can be read once any clock has a new record. A clock's own would not do:
 * it says so only once, and nested epoll sets ask it several times.
 */
int task_clock_bell(void);
void task_clock_silence_bell(void);
