/* What the two parts of the dump's writer share. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "analysis/block_lives.h"
#include "export/msleaks/dump.h"

struct dumper {
    struct msleaks_file *file;
    const struct msleaks_dump_options *options;
    const struct memory *memory;
    const struct selection *selection;
    struct home_device home;
    struct block_lives lives;
    struct map uses; /* a stack's tensors: to an enum use */
    struct map launch_times, launch_threads;
    int64_t tasks, ranges, failures;
    bool free_is_written;
};

void dumper_begin_memory(struct dumper *dumper);
/* Takes every event, and keeps `lives` up to date. */
void dumper_take_memory(struct dumper *dumper, const struct event *event);
void dumper_finish_memory(struct dumper *dumper);
