#include "export/msprof/overlap.h"

#include "export/msprof/timeline.h"

static void write_stretch(struct overlap *overlap, enum overlap_track index)
{
    static const char *const names[OVERLAP_TRACK_COUNT] = {
        "Communication", "Communication(Not Overlapped)", "Computing", "Free"};
    struct stretch stretch = overlap->stretches[index];
    struct prof_track track = {LAYER_OVERLAP, overlap->device, index, names[index]};
    if (stretch.end_ns > stretch.begin_ns)
        prof_timeline_slice(overlap->writing->timeline, &track, text_of(track.name), NULL,
                            stretch.begin_ns, stretch.end_ns);
}

static void extend(struct overlap *overlap, enum overlap_track index, int64_t end_ns)
{
    struct stretch *stretch = &overlap->stretches[index];
    if (stretch->end_ns != overlap->now_ns) {
        write_stretch(overlap, index);
        stretch->begin_ns = overlap->now_ns;
    }
    stretch->end_ns = end_ns;
}

static void advance(struct overlap *overlap, int64_t time_ns)
{
    while (overlap->now_ns < time_ns) {
        bool computes = overlap->now_ns < overlap->computing_until_ns;
        bool communicates = overlap->now_ns < overlap->communicating_until_ns;
        int64_t end_ns = computes ? MIN(time_ns, overlap->computing_until_ns) : time_ns;
        end_ns = communicates ? MIN(end_ns, overlap->communicating_until_ns) : end_ns;
        if (communicates)
            extend(overlap, OVERLAP_COMMUNICATION, end_ns);
        extend(overlap,
               computes       ? OVERLAP_COMPUTING
               : communicates ? OVERLAP_COMMUNICATION_ALONE
                              : OVERLAP_FREE,
               end_ns);
        overlap->now_ns = end_ns;
    }
}

void overlap_add(struct overlap *overlap, const struct prof_task *task)
{
    /* msprof's own files begin after the first copies. */
    if (!overlap->has_begun && (task->kind == TASK_COPY || task->kind == TASK_SET))
        return;
    /* Nothing is known of the time between two windows, so it is not free. */
    bool follows = overlap->has_begun &&
                   survey_stayed_detailed(overlap->writing->survey, overlap->step, task->step);
    advance(overlap, follows ? task->begin_ns : MIN(task->begin_ns, overlap->tasks_until_ns));
    overlap->has_begun = true;
    overlap->now_ns = task->begin_ns;
    overlap->step = task->step;
    overlap->tasks_until_ns = MAX(overlap->tasks_until_ns, task->end_ns);
    if (task->kind == TASK_KERNEL)
        overlap->computing_until_ns = MAX(overlap->computing_until_ns, task->end_ns);
    if (task->kind == TASK_COMMUNICATION)
        overlap->communicating_until_ns = MAX(overlap->communicating_until_ns, task->end_ns);
}

void overlap_end(struct overlap *overlap)
{
    advance(overlap, overlap->tasks_until_ns);
    for (int index = 0; index < OVERLAP_TRACK_COUNT; index++)
        write_stretch(overlap, index);
}
