/* One export into one PROF directory, as its parts share it. */
#pragma once

#include "export/msprof/options.h"
#include "export/msprof/survey.h"

struct msprof_writing {
    const struct msprof_survey *survey;
    const struct msprof_options *options;
    char *directory; /* where the files are gathered */
    char stamp[16];  /* in their names */
    struct prof_timeline *timeline;
    struct prof_database *database;
    struct error failure; /* the first */
};

static inline bool writing_has_failed(const struct msprof_writing *writing)
{
    return *writing->failure.message;
}

static inline void writing_fail(struct msprof_writing *writing, const struct error *err)
{
    if (!writing_has_failed(writing))
        writing->failure = *err;
}

/* Each writes its tables, and its part of the timeline and the database. */
void msprof_write_tasks(struct msprof_writing *writing);
void msprof_write_calls(struct msprof_writing *writing);
void msprof_write_steps(struct msprof_writing *writing);
void msprof_write_counters(struct msprof_writing *writing);
