/*
 * Copies a run as if some ranks had been on another node, with a clock of its own.
 * Usage: move_ranks RUN COPY RANKS HOST OFFSET_NS DRIFT_PPM
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "trace/run.h"
#include "trace/writer.h"

struct skew {
    int64_t origin_ns, offset_ns;
    double drift;
};

static void shift(const struct skew *skew, int64_t *ns)
{
    *ns += skew->offset_ns + (int64_t)(skew->drift * (double)(*ns - skew->origin_ns));
}

static void copy_events(struct cursor *cursor, struct trace_writer *writer, const struct skew *skew)
{
    for (struct event event; cursor->next(cursor, &event);) {
        shift(skew, &event.time_ns);
        if (event.kind == EVENT_STEP)
            shift(skew, &event.summary.begin_ns);
        if (event.kind == EVENT_RIVAL)
            shift(skew, &event.rival.begin_ns);
        if (event.kind == EVENT_FRAME)
            trace_writer_define(writer, &event.frame);
        else
            trace_writer_add(writer, &event);
    }
    cursor->close(cursor);
    trace_writer_flush(writer);
    trace_writer_close(writer);
}

int main(int count, char **words)
{
    struct error err = {"wrong usage"};
    struct number_list ranks;
    const char *attempt = getenv("ATTEMPT");
    struct source *source =
        count == 7
            ? run_open(words[1], (struct attempt_choice){attempt ? number_parse(attempt) : 0}, &err)
            : NULL;
    bool failed = !source || number_list_parse(&ranks, words[3], &err) < 0 ||
                  files_make_directory(words[2], &err) < 0;
    for (size_t i = 0; !failed && i < source->process_count; i++) {
        struct process process = source->processes[i];
        struct skew skew = {source_attempt(source)->begin_ns};
        if (number_list_has(&ranks, process.rank)) {
            skew.offset_ns = strtoll(words[5], NULL, 10);
            skew.drift = strtod(words[6], NULL) / 1e6;
            STRING_COPY(process.host, words[4]);
        }
        shift(&skew, &process.begin_ns);
        shift(&skew, &process.end_ns);
        struct trace_writer *writer = trace_writer_open(words[2], &process, &err);
        failed = !writer;
        if (writer)
            copy_events(source->read(source, &source->processes[i], &SELECT_EVERYTHING), writer,
                        &skew);
    }
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    source_close(source);
    return failed;
}
