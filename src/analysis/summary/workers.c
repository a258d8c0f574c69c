#include "analysis/summary/workers.h"

#include <stdlib.h>

#include "analysis/summary/packed_summary.h"

struct missing {
    struct summaries *summaries;
    size_t *firsts; /* by task, the first process of its family */
};

static int64_t make_one(void *context, size_t task, struct tape *tape, struct crew *crew)
{
    const struct missing *missing = context;
    struct summaries *summaries = missing->summaries;
    struct summary summary;
    struct buffer packed = {0};
    summary_make(&summary, summaries->source, missing->firsts[task], &summaries->selection, tape,
                 crew_tell, crew);
    int64_t laps_end = tape_size(tape);
    summary_pack(&summary, &packed);
    tape_add(tape, buffer_text(&packed));
    buffer_free(&packed);
    summary_free(&summary);
    return laps_end;
}

void summaries_make_missing(struct summaries *summaries, size_t workers)
{
    const struct source *source = summaries->source;
    struct missing missing = {summaries, xcalloc(source->process_count, sizeof *missing.firsts)};
    struct crew_job job = {"Reading ranks",  0,        workers, CREW_PATIENCE_NS,
                           summaries->tapes, make_one, &missing};
    for (size_t i = 0; i < source->process_count; i += family_size(source, i))
        if (!summaries->places[i].end)
            missing.firsts[job.task_count++] = i;
    struct crew_result *results = crew_run(&job);
    for (size_t task = 0; task < job.task_count; task++) {
        struct crew_result made = results[task];
        summaries->places[missing.firsts[task]] =
            (struct summary_place){made.tape, made.begin, made.mark, made.end};
    }
    free(results);
    free(missing.firsts);
}
