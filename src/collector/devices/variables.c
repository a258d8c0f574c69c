#include "collector/devices/variables.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "collector/job_memory.h"

#define MAX_VARIABLES 16384
#define LONGEST_NAME 32

/* Gives its length, which is `capacity` if it was cut, or -1. */
static int64_t read_string(struct job_memory *memory, uint64_t address, char *to, size_t capacity)
{
    for (size_t i = 0; i < capacity; i++) {
        if (!job_memory_read(memory, address + i, &to[i], 1))
            return -1;
        if (!to[i])
            return (int64_t)i;
    }
    to[capacity - 1] = '\0';
    return (int64_t)capacity;
}

static bool take_variable(struct device_variables *variables, const char *visible_name,
                          struct job_memory *memory, uint64_t address)
{
    char head[LONGEST_NAME];
    if (read_string(memory, address, head, sizeof head) < 0)
        return false;
    variables->in_bus_order |= strcmp(head, "CUDA_DEVICE_ORDER=PCI_BUS_ID") == 0;
    if (variables->has_visible || !text_starts_with(text_of(head), visible_name))
        return true;
    variables->has_visible = true;
    int64_t size = read_string(memory, address + strlen(visible_name), variables->visible,
                               sizeof variables->visible);
    return size >= 0 && size < (int64_t)sizeof variables->visible;
}

void device_variables_read(struct device_variables *variables, enum device_kind kind, int memory_fd,
                           uint64_t environ_address)
{
    const char *name = kind == DEVICE_CUDA ? "CUDA_VISIBLE_DEVICES=" : "ASCEND_RT_VISIBLE_DEVICES=";
    struct job_memory *memory = xcalloc(1, sizeof *memory);
    memory->fd = memory_fd;
    *variables = (struct device_variables){0};
    uint64_t list, entry;
    bool is_read = job_memory_read(memory, environ_address, &list, sizeof list);
    for (size_t i = 0; is_read && i < MAX_VARIABLES && !variables->are_known; i++) {
        is_read = job_memory_read(memory, list + i * sizeof entry, &entry, sizeof entry) &&
                  (!entry || take_variable(variables, name, memory, entry));
        variables->are_known = is_read && !entry;
    }
    free(memory);
}
