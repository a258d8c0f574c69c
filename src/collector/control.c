#include "collector/control.h"

struct observer *control_open(const char *run_directory, struct watched *watched,
                              const struct step_fold *fold)
{
    (void)run_directory;
    (void)watched;
    (void)fold;
    return NULL;
}
