/* A piece of a device's work, as msprof's tables have it. */
#pragma once

#include "base/spool.h"
#include "export/msprof/survey.h"

struct prof_task {
    struct device device;
    uint32_t kind, core; /* enum task_kind and enum core */
    int64_t stream, step, begin_ns, end_ns, bytes;
    uint64_t link;
    struct text name, type, group;
    struct text shapes; /* see model/shapes.h */
};

/*
 * Adds the tasks of each device to the lane of its place in the survey, by their starts. On the CPU
 * they are the outermost operators. Collectives count where the device tells nothing of them.
 */
void prof_tasks_gather(const struct msprof_survey *survey, struct spool *spool);
/* Its texts last until the next call. */
bool prof_tasks_next(struct spool_reader *reader, struct prof_task *task);

/* As HCCL would name it, such as "hcom_allReduce__586_3_1". Gives the size of its type. */
size_t prof_name_collective(const struct collective *call, struct buffer *name);
