#include "collector/job_memory.h"

#include <string.h>
#include <unistd.h>

#include "base/macros.h"

bool job_memory_read_direct(const struct job_memory *memory, uint64_t address, void *to,
                            size_t size)
{
    return pread(memory->fd, to, size, (off_t)address) == (ssize_t)size;
}

static const char *page_at(struct job_memory *memory, uint64_t address)
{
    for (size_t i = 0; i < MIN(memory->count, JOB_PAGES); i++)
        if (memory->addresses[i] == address)
            return memory->pages[i];
    size_t slot = memory->count % JOB_PAGES;
    if (!job_memory_read_direct(memory, address, memory->pages[slot], JOB_PAGE_SIZE)) {
        job_memory_forget(memory);
        return NULL;
    }
    memory->addresses[slot] = address;
    memory->count++;
    return memory->pages[slot];
}

bool job_memory_read(struct job_memory *memory, uint64_t address, void *to, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t within = (address + done) % JOB_PAGE_SIZE;
        const char *page = page_at(memory, address + done - within);
        if (!page)
            return false;
        part = MIN(size - done, JOB_PAGE_SIZE - within);
        memcpy((char *)to + done, page + within, part);
    }
    return true;
}
