/* Copies from a process's memory by whole pages, since neighbours are usually wanted too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JOB_PAGE_SIZE 4096
#define JOB_PAGES 8

struct job_memory {
    int fd;
    size_t count; /* of pages read since they were last forgotten */
    uint64_t addresses[JOB_PAGES];
    char pages[JOB_PAGES][JOB_PAGE_SIZE];
};

/* Any address will do. False if it is not mapped, or the process is gone. */
bool job_memory_read(struct job_memory *memory, uint64_t address, void *to, size_t size);
/* The same without keeping a page, for a lone word or a long run. */
bool job_memory_read_direct(const struct job_memory *memory, uint64_t address, void *to,
                            size_t size);

static inline void job_memory_forget(struct job_memory *memory)
{
    memory->count = 0;
}
