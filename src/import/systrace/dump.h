/* What the parts of the sysTrace importer share. */
#pragma once

#include "import/importer.h"
#include "import/systrace/blocks.h"
#include "import/systrace/files.h"
#include "import/systrace/matching.h"

/* The files name no thread for Python's calls or for I/O. Linux's ids stay below these. */
enum { PYTHON_THREAD = 1 << 23, IO_THREAD, FIRST_CPU_THREAD };

struct dump_step {
    int64_t number, begin_ns;
    int64_t end_ns;                  /* END_UNKNOWN where the next step's start is not known */
    int64_t forward_ns, backward_ns; /* where such a phase begins in it; else 0 */
    bool has_calls, lacks_calls;
};

struct dump_process {
    int64_t rank, pid;
    struct feed *feed;
    int64_t first_ns, last_ns; /* of its timeline; 0 without one */
    int64_t since_ns;          /* calls before this are those of an earlier launch */
    struct dump_step *steps;   /* in order */
    size_t step_count, step_capacity;
    enum step_source step_source;
    int64_t device; /* -1 until a table names it */
    bool is_left_out, has_kernels;
};

struct dump {
    struct notes *notes;
    struct systrace_files files;
    uint32_t *owners; /* of the files */
    struct dump_process *processes;
    size_t process_count, process_capacity;
    struct matching matching;
    int64_t start_ns; /* INT64_MAX if no file has a time */
};

/* The first pass: the loader's steps, and the time that it covers. */
int dump_survey_timeline(struct dump_process *process, const char *path, struct notes *notes,
                         struct error *err);
/* Gives steps to those that have no loader, by their collectives. */
void dump_find_other_steps(struct dump *dump);
/* Sets `lacks_calls` where the loader was recorded and collectives were not, or only in part. */
void dump_find_unrecorded_steps(struct dump *dump);
/* NULL before the first. */
struct dump_step *dump_step_at(const struct dump_process *process, int64_t time_ns);

/* For a timeline, or a file of I/O or OS entries. */
int dump_feed_entries(struct dump_process *process, const struct systrace_file *file,
                      struct notes *notes, struct error *err);
int dump_feed_table(struct dump *dump, uint32_t process, const struct systrace_file *file,
                    struct error *err);
/* After all else of the process. */
void dump_feed_memory(const struct dump *dump, const struct dump_process *process,
                      struct blocks *blocks);

static inline void dump_add_step(struct dump_process *process, struct dump_step step)
{
    ARRAY_RESERVE(process->steps, process->step_capacity, process->step_count + 1);
    process->steps[process->step_count++] = step;
}
