/* One of sysTrace's converters. It reads that tool's own files, or any source of events. */
#pragma once

#include "cli/compat/systrace/chart.h"
#include "import/systrace/files.h"
#include "model/source.h"

struct conversion {
    struct chart chart, cpu_chart; /* the second only with `has_cpu_chart` */
    const struct selection *selection;
    struct notes *notes;
    struct source *source; /* NULL for its own files */
    struct systrace_files files;
    struct buffer kept; /* a converter's own, until its finish */
};

struct converter {
    const char *name, *summary;
    const char *members;   /* for chart_commit() */
    const char *why_empty; /* of a run */
    enum systrace_kind kind;
    bool has_cpu_chart;
    int (*from_files)(struct conversion *conversion, struct error *err);
    /* For each chosen rank of a source, with a cursor over all its events. */
    void (*from_rank)(struct conversion *conversion, const struct process *process,
                      struct cursor *cursor);
    void (*finish)(struct conversion *conversion); /* after either; may be NULL */
};

extern const struct converter pytorch_converter, memory_converter, mspti_converter, io_converter,
    osprobe_converter;

/* The stage that sysTrace has for a phase. */
enum systrace_stage converter_stage_of(enum phase phase);

/* NULL for an unknown name. ".py" may follow it. */
const struct converter *converter_find(const char *name);
/* Gives the exit status. */
int converter_run(const struct converter *converter, char **words);
