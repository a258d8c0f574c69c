#include "analysis/trouble/trouble.h"

#include "analysis/trouble/crashes.h"
#include "analysis/trouble/hangs.h"

static bool has_trouble(const struct source *source, const struct selection *selection)
{
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role == ROLE_RANK && process->stall.since_ns
                ? process->stall.since_ns <= selection->to_ns
                : crashes_has_failed(source, process) && process->end_ns <= selection->to_ns)
            return true;
    }
    return false;
}

static bool is_selected(const struct finding *finding, const struct selection *selection)
{
    if (finding->step != NO_STEP && !selection_has_step(selection, finding->step))
        return false;
    for (size_t i = 0; i < finding->ranks.count && selection->ranks.count; i++)
        if (number_list_overlaps(&selection->ranks, finding->ranks.ranges[i].first,
                                 finding->ranks.ranges[i].last))
            return true;
    return !selection->ranks.count;
}

void trouble_find(struct source *source, const struct selection *selection,
                  struct findings *findings)
{
    if (!has_trouble(source, selection))
        return;
    size_t known = findings->count;
    struct snapshots snapshots;
    snapshots_read(&snapshots, source);
    bool hung = hangs_explain(&snapshots, findings);
    crashes_explain(source, &snapshots, hung, findings);
    snapshots_free(&snapshots);
    for (size_t i = findings->count; i-- > known;)
        if (!is_selected(&findings->items[i], selection))
            findings_remove(findings, i);
    findings_sort(findings);
}

static bool ran_out_of_memory(const struct findings *findings, const struct number_set *ranks)
{
    for (size_t i = 0; i < findings->count; i++)
        for (size_t r = 0; findings->items[i].kind == FINDING_OOM && r < ranks->count; r++)
            for (int64_t rank = ranks->ranges[r].first; rank <= ranks->ranges[r].last; rank++)
                if (number_set_has(&findings->items[i].ranks, rank))
                    return true;
    return false;
}

void trouble_yield_to_memory(struct findings *findings)
{
    for (size_t i = findings->count; i-- > 0;)
        if (findings->items[i].kind == FINDING_CRASH &&
            ran_out_of_memory(findings, &findings->items[i].ranks))
            findings_remove(findings, i);
}
