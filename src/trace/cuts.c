#include "trace/cuts.h"

struct walk {
    struct segment_list segments;
    const struct process *process;
    const struct selection *wanted;
    size_t next_segment;
    struct block_file file;
};

static bool is_wanted(const struct walk *walk, const struct block_header *header)
{
    const struct number_list *steps = &walk->wanted->steps;
    return header->kind == BLOCK_EVENTS && header->numbering >= walk->process->numbering &&
           step_is_plausible(header->last_step) && time_is_plausible(header->last_ns) &&
           selection_overlaps(walk->wanted, header->first_ns, header->last_ns) &&
           (!steps->count || number_list_overlaps(steps, header->first_step, header->last_step));
}

/* Damage is left for the cursors to tell of. */
static bool next_wanted(struct walk *walk, struct block_header *header)
{
    for (struct error ignored;;) {
        while (walk->file.fd >= 0 && block_file_next(&walk->file, header))
            if (is_wanted(walk, header))
                return true;
        block_file_close(&walk->file);
        if (walk->next_segment == walk->segments.count)
            return false;
        block_file_open(&walk->file, walk->segments.paths[walk->next_segment++], &ignored);
    }
}

size_t cuts_find(struct segment_list segments, const struct process *process,
                 const struct selection *wanted, int64_t least_events, struct cut *cuts,
                 size_t most)
{
    struct walk walk = {segments, process, wanted, .file.fd = -1};
    struct block_header header;
    int64_t total = 0, passed = 0;
    while (next_wanted(&walk, &header))
        total += header.event_count;
    int64_t pieces = MIN(total / least_events, (int64_t)most + 1), count = 0;
    walk.next_segment = 0;
    while (count + 1 < pieces && next_wanted(&walk, &header)) {
        passed += header.event_count;
        if (passed >= total / pieces * (count + 1) &&
            header.last_step > (count ? cuts[count - 1].step : 0))
            cuts[count++] = (struct cut){header.last_step, header.last_ns};
    }
    block_file_close(&walk.file);
    return (size_t)count;
}
