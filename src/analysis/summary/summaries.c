#include "analysis/summary/summaries.h"

#include <stdlib.h>

#include "analysis/summary/packed_summary.h"
#include "analysis/summary/workers.h"

struct summary_cache {
    struct summaries *whole, *part;
    struct summary_help help;
    void (*close)(struct source *);
};

static void free_summaries(struct summaries *summaries)
{
    if (!summaries)
        return;
    for (size_t i = 0; i < MAX_CREW; i++)
        tape_free(&summaries->tapes[i]);
    free(summaries->places);
    free(summaries);
}

static void close_source(struct source *source)
{
    struct summary_cache *cache = source->summaries;
    cache->close(source);
    free_summaries(cache->whole);
    free_summaries(cache->part);
    free(cache);
}

static struct summary_cache *cache_of(struct source *source)
{
    if (!source->summaries) {
        source->summaries = xcalloc(1, sizeof *source->summaries);
        source->summaries->close = source->close;
        source->close = close_source;
    }
    return source->summaries;
}

void source_help_summaries(struct source *source, struct summary_help help)
{
    cache_of(source)->help = help;
}

size_t source_workers(const struct source *source)
{
    return source->summaries ? source->summaries->help.workers : 1;
}

static struct summaries *make_summaries(struct source *source, const struct selection *selection,
                                        struct summary_help help)
{
    struct summaries *summaries = xcalloc(1, sizeof *summaries);
    *summaries = (struct summaries){source, *selection, !source->alignment,
                                    xcalloc(source->process_count, sizeof *summaries->places)};
    summaries->selection.ranks.count = 0;
    if (help.load && selection_is_all_time(selection))
        help.load(summaries);
    summaries_make_missing(summaries, help.workers);
    for (size_t i = 0; i < source->process_count; i += family_size(source, i)) {
        struct summary summary;
        summaries_get(summaries, i, &summary);
        notes_add_all(&source->notes, &summary.reading_notes);
        summary_free(&summary);
    }
    return summaries;
}

static bool is_same_time(const struct selection *a, const struct selection *b)
{
    return a->from_ns == b->from_ns && a->to_ns == b->to_ns && a->steps.count == b->steps.count &&
           a->skips_old_files == b->skips_old_files &&
           memcmp(a->steps.ranges, b->steps.ranges, a->steps.count * sizeof *a->steps.ranges) == 0;
}

const struct summaries *source_summaries(struct source *source, const struct selection *selection)
{
    struct summary_cache *cache = cache_of(source);
    struct summaries **kept = selection_is_all_time(selection) ? &cache->whole : &cache->part;
    if (!*kept || (kept == &cache->part && !is_same_time(&cache->part->selection, selection))) {
        free_summaries(*kept);
        *kept = make_summaries(source, selection, cache->help);
    }
    return *kept;
}

bool summaries_get(const struct summaries *summaries, size_t first, struct summary *summary)
{
    const struct summary_place *place = &summaries->places[first];
    struct buffer packed = {0};
    tape_read(&summaries->tapes[place->tape], place->laps_end,
              (size_t)(place->end - place->laps_end), &packed);
    bool is_sound =
        summary_unpack(summary, &summaries->source->processes[first], buffer_text(&packed));
    summary->rank.served_by = family_size(summaries->source, first) - 1;
    buffer_free(&packed);
    return is_sound;
}

int64_t summaries_size(const struct summaries *summaries)
{
    int64_t size = 0;
    for (size_t i = 0; i < summaries->source->process_count; i++)
        size += summaries->places[i].laps_end - summaries->places[i].begin;
    return size;
}
