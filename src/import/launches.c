#include "import/launches.h"

#include <stdlib.h>

struct recording {
    struct feed *feed;
    int64_t begin_ns, end_ns;
    uint64_t rank;
};

static int by_latest_end(const void *left, const void *right)
{
    return COMPARE(((const struct recording *)right)->end_ns,
                   ((const struct recording *)left)->end_ns);
}

/* Where those end whose times overlap, directly or through others, with that at `first`. */
static size_t end_of_overlap(const struct recording *all, size_t count, size_t first)
{
    size_t end = first + 1;
    for (int64_t begin_ns = all[first].begin_ns; end < count && all[end].end_ns >= begin_ns; end++)
        begin_ns = MIN(begin_ns, all[end].begin_ns);
    return end;
}

/* Clocks differ, and ranks may be profiled in turn. So only a rank that comes again is proof. */
static size_t count_newest(const struct recording *all, size_t count)
{
    struct map ranks = {0};
    size_t kept = 0;
    while (kept < count) {
        size_t end = end_of_overlap(all, count, kept), fresh = kept;
        while (fresh < end && !map_find(&ranks, all[fresh].rank))
            fresh++;
        if (fresh < end)
            break;
        while (kept < end)
            map_at(&ranks, all[kept++].rank);
    }
    map_free(&ranks);
    return kept;
}

void launches_keep_newest(struct intake *intake, const struct importer *importer)
{
    struct recording *all = xcalloc(intake->feed_count + 1, sizeof *all);
    size_t count = 0;
    for (size_t i = 0; i < intake->feed_count; i++) {
        struct feed *feed = intake->feeds[i];
        const struct process *process = &feed->process;
        if (feed->importer == importer && feed->has_events && !feed->is_dropped &&
            !process->has_no_clock)
            all[count++] = (struct recording){feed, process->begin_ns + feed->epoch_ns,
                                              process->end_ns + feed->epoch_ns,
                                              (uint64_t)MAX(process->facts.rank, 0)};
    }
    qsort(all, count, sizeof *all, by_latest_end);
    size_t kept = count_newest(all, count);
    for (size_t i = kept; i < count; i++)
        all[i].feed->is_dropped = true;
    if (kept < count)
        notes_add(intake->notes,
                  "Only the newest launch is read, that of %s. Name an earlier one's files to see "
                  "it: %zu recording%s %s.",
                  all->feed->path, count - kept,
                  count - kept == 1 ? " is left out," : "s are left out, such as",
                  all[kept].feed->path);
    free(all);
}
