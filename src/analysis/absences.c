#include "analysis/absences.h"

#include <stdlib.h>

#include "analysis/ranks/aligned.h"
#include "base/host_list.h"
#include "base/map.h"
#include "base/units.h"
#include "model/whereabouts.h"

/* A world size beyond this is a mistake in a variable, and no reason to list its ranks. */
#define LARGEST_WORLD (1 << 20)

static void note_hosts(struct notes *notes, const char *words, struct table *hosts)
{
    struct buffer list = {0};
    whereabouts_list(hosts, &list);
    if (hosts->count)
        notes_add(notes, "%s %s.", words, buffer_string(&list));
    buffer_free(&list);
    table_free(hosts);
}

/* By their places in the list, as Slurm's name for a node need not be its host name. */
static void note_unseen_nodes(const struct source *source, struct notes *notes)
{
    const struct process_facts *step = &source->processes[0].facts;
    struct table listed = {0}, unseen = {0};
    struct map seen = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process_facts *facts = &source->processes[i].facts;
        if (strcmp(facts->node_list, step->node_list) == 0)
            map_at(&seen, (uint64_t)facts->node_index);
    }
    bool is_sound = host_list_expand(step->node_list, &listed);
    for (uint32_t i = 0; is_sound && i < listed.count; i++)
        if (!map_find(&seen, i))
            table_add(&unseen, table_text(&listed, i));
    note_hosts(notes, "Of the nodes that Slurm gave it, nothing is here from", &unseen);
    table_free(&listed);
    map_free(&seen);
}

static void note_bare_launchers(const struct source *source, struct notes *notes)
{
    struct table with_ranks = {0}, hosts = {0};
    /* Having no rank, launchers come last. */
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        struct text launch = text_of(process->facts.launch);
        if (process->role == ROLE_RANK)
            table_add(&with_ranks, launch);
        else if (process->role == ROLE_LAUNCHER && table_find(&with_ranks, launch) == TABLE_MISSING)
            table_add(&hosts, text_of(process->host));
    }
    note_hosts(notes, "A steptrace run has started, but no rank of it is recorded, on", &hosts);
    table_free(&with_ranks);
}

void absences_note_hosts(const struct source *source, struct notes *notes)
{
    note_unseen_nodes(source, notes);
    note_bare_launchers(source, notes);
}

static void note_missing_ranks(struct source *source)
{
    struct number_set present = {0}, missing = {0};
    int64_t world_size = 0;
    for (size_t i = 0; i < source->process_count; i++) {
        if (source->processes[i].role == ROLE_RANK) {
            number_set_add(&present, source->processes[i].rank);
            world_size = MAX(world_size, source->processes[i].facts.world_size);
        }
    }
    for (int64_t rank = 0; world_size <= LARGEST_WORLD && rank < world_size; rank++)
        if (!number_set_has(&present, rank))
            number_set_add(&missing, rank);
    if (missing.count) {
        struct buffer list = {0};
        number_set_describe(&missing, "rank", &list);
        notes_add(&source->notes, "The job has %s ranks; this %s has no record of %s.",
                  count_label(world_size).text, source->imported_from ? "import" : "attempt",
                  buffer_string(&list));
        buffer_free(&list);
        absences_note_hosts(source, &source->notes);
    }
    number_set_free(&present);
    number_set_free(&missing);
}

static bool has_one_clock(const struct source *source)
{
    struct clocks clocks = source_clocks(source);
    bool found = source->alignment != NULL;
    for (size_t i = 0; i < clocks.count; i++)
        found &= clocks.nodes[i].is_aligned;
    return found;
}

static void note_silent_ranks(struct source *source)
{
    int64_t present_ns = 0, latest_ns = 0;
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            present_ns = MAX(present_ns, source->processes[i].end_ns);
    struct number_set ranks = {0};
    struct table hosts = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role != ROLE_RANK || process->ended || process->facts.world_size <= 1 ||
            present_ns - process->end_ns <= SILENCE_NS)
            continue;
        number_set_add(&ranks, process->rank);
        table_add(&hosts, text_of(process->host));
        latest_ns = MAX(latest_ns, process->end_ns);
    }
    struct buffer who = {0};
    whereabouts_describe(&ranks, &hosts, &who);
    if (ranks.count)
        notes_add(&source->notes,
                  "The record of %s stops %s before the rest of the run: a node is down or "
                  "frozen, or its files are late or half copied.",
                  buffer_string(&who), duration_label(present_ns - latest_ns).text);
    buffer_free(&who);
    table_free(&hosts);
    number_set_free(&ranks);
}

void absences_note(struct source *source)
{
    note_missing_ranks(source);
    if (!source->imported_from && has_one_clock(source))
        note_silent_ranks(source);
}
