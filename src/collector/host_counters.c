#include "collector/host_counters.h"

struct observer *process_counters_open(struct watched *watched)
{
    (void)watched;
    return NULL;
}

struct observer *machine_counters_open(const char *run_directory, const struct process *first)
{
    (void)run_directory;
    (void)first;
    return NULL;
}
