#include "trace/aged_notes.h"

#include <inttypes.h>
#include <stdio.h>

#include "trace/age.h"
#include "trace/node_directory.h"

static void widen(struct aged *aged, struct aged other)
{
    aged->detail_step = MAX(aged->detail_step, other.detail_step);
    aged->detail_ns = MAX(aged->detail_ns, other.detail_ns);
    aged->summed_step = MAX(aged->summed_step, other.summed_step);
    aged->summed_ns = MAX(aged->summed_ns, other.summed_ns);
    aged->stride = MAX(aged->stride, other.stride);
}

struct aged aged_find(struct segment_list segments)
{
    struct aged aged = {NO_STEP, 0, NO_STEP};
    for (size_t i = 0; i < segments.count; i++) {
        struct age age = age_of_file(segments.paths[i]);
        if (age.stride > 1)
            widen(&aged, (struct aged){age.last_step, age.last_ns, age.last_step, age.last_ns,
                                       age.stride});
        else if (age.stride)
            widen(&aged, (struct aged){age.last_step, age.last_ns, NO_STEP});
    }
    return aged;
}

static struct label extent_label(const struct source *source, int64_t step, int64_t time_ns)
{
    struct label label;
    if (step != NO_STEP)
        snprintf(label.text, sizeof label.text, "up to step %" PRId64, step);
    else
        snprintf(label.text, sizeof label.text, "in the first %.20s",
                 duration_label(MAX(time_ns - source_attempt(source)->begin_ns, 0)).text);
    return label;
}

void aged_note(struct source *source)
{
    struct aged ranks = {NO_STEP, 0, NO_STEP}, others = ranks;
    for (size_t i = 0; i < source->process_count; i++)
        widen(source->processes[i].role == ROLE_RANK ? &ranks : &others, source->processes[i].aged);
    for (size_t i = 0; i < source->machine_count; i++)
        widen(&others, source->machines[i].aged);
    if (ranks.detail_ns)
        notes_add(&source->notes,
                  "To stay under the storage limit, operators and single allocations %s were "
                  "removed.",
                  extent_label(source, ranks.detail_step, ranks.detail_ns).text);
    if (ranks.summed_ns)
        notes_add(&source->notes,
                  "To stay under the storage limit, steps %s were summed up, and at least 1 in %s "
                  "kept whole. Findings there rest on those, so their step numbers and costs are "
                  "estimates. Ranges, calls and samples of the other steps are gone.",
                  extent_label(source, ranks.summed_step, ranks.summed_ns).text,
                  count_label(ranks.stride).text);
    if (others.summed_ns)
        notes_add(&source->notes,
                  "To stay under the storage limit, the records of workers, helpers or machines "
                  "were thinned out %s.",
                  extent_label(source, NO_STEP, others.summed_ns).text);
    else if (others.detail_ns && !ranks.detail_ns)
        notes_add(&source->notes,
                  "To stay under the storage limit, any detail of workers and helpers %s was "
                  "removed.",
                  extent_label(source, NO_STEP, others.detail_ns).text);
}

void aged_note_removals(struct notes *notes, const char *directory)
{
    struct node_usage usage = node_usage_read(directory);
    if (usage.removed_processes)
        notes_add(notes, "To make room in %s, %s process%s that had ended %s removed.", directory,
                  count_label(usage.removed_processes).text,
                  usage.removed_processes == 1 ? "" : "es",
                  usage.removed_processes == 1 ? "was" : "were");
    if (usage.removed_files)
        notes_add(notes, "To make room in %s, %s old file%s that could not shrink %s removed.",
                  directory, count_label(usage.removed_files).text, plural(usage.removed_files),
                  usage.removed_files == 1 ? "was" : "were");
}
