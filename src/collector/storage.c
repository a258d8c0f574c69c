#include "collector/storage.h"

#include <stddef.h>

struct observer *storage_open(const char *run_directory, const struct process *first)
{
    (void)run_directory;
    (void)first;
    return NULL;
}
