/* What one PROF directory will hold: a rank, with its devices and its machine. */
#pragma once

#include "base/number_set.h"
#include "model/source.h"

#define SURVEY_MAX_DEVICES 64
#define SURVEY_LONGEST_STEPS 5
#define SURVEY_MAX_REDUCES 256
/* msprof's number for work outside every compiled graph. */
#define NO_MODEL 4294967295LL

struct msprof_survey {
    struct source *source;
    struct selection selection;
    const struct process *rank; /* NULL for counters that were taken without a job */
    /* Whose events fill the tables: the rank, or if that is a script, its child. May be NULL. */
    const struct process *process, *machine;
    struct device devices[SURVEY_MAX_DEVICES];
    size_t device_count;
    bool has_tasks, has_communication_tasks;
    /* Of operators and tasks. */
    bool has_detail;
    int64_t first_detail_ns, last_detail_ns;
    struct number_set detailed_steps, partly_detailed_steps;
    int64_t step_count, most_reduces;
    struct long_step {
        int64_t number, ns;
    } longest[SURVEY_LONGEST_STEPS];
};

void msprof_survey_make(struct msprof_survey *survey, struct source *source,
                        const struct selection *selection, const struct process *rank);
void msprof_survey_free(struct msprof_survey *survey);

/* Then operators stand for tasks. */
static inline bool survey_is_of_cpu(const struct msprof_survey *survey)
{
    return survey->device_count && survey->devices[0].kind == DEVICE_CPU;
}

static inline bool survey_selects(const struct msprof_survey *survey, int64_t step,
                                  int64_t begin_ns, int64_t end_ns)
{
    return selection_overlaps(&survey->selection, begin_ns, end_ns) &&
           selection_has_step(&survey->selection, step);
}

/* Whether a step's event stands for one whole step that was chosen, and no mere slice of time. */
bool survey_is_iteration(const struct msprof_survey *survey, const struct event *step);
/* Whether operators or tasks were being recorded at that time. */
bool survey_was_detailed(const struct msprof_survey *survey, int64_t step, int64_t begin_ns,
                         int64_t end_ns);
/* The same from one step to another. */
bool survey_stayed_detailed(const struct msprof_survey *survey, int64_t step, int64_t other);
const char *survey_host(const struct msprof_survey *survey);
/* A number that stands for the host. */
struct label survey_host_uid(const struct msprof_survey *survey);
/* From a label such as "npu:3". False if it names no accelerator. */
bool survey_parse_device(const char *label, struct device *device);

static inline bool collective_is_all_reduce(const struct collective *call)
{
    return text_equal(call->operation, text_of("all_reduce"));
}
