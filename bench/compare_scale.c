/*
 * Prints the time and memory that comparing two steps of 1,000,000 operators takes, for several
 * kinds of difference. Events are made up as they are read, so decoding a run is not included.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/compare.h"
#include "base/clock.h"

enum { OPERATORS = 1000000, NAMES = 200, RUN_LENGTH = 2500 };

enum difference { SCATTERED, IN_RUNS, SHUFFLED, RENAMED };

static const struct scenario {
    const char *title;
    enum difference difference;
    uint32_t period; /* of the operators' names, like the layers of a model */
} scenarios[] = {
    {"1% scattered, no repeats", SCATTERED, OPERATORS},
    {"1% scattered, a layer of 500 repeats", SCATTERED, 500},
    {"1% scattered, a loop of 3 repeats", SCATTERED, 3},
    {"1% in four runs, a layer of 500 repeats", IN_RUNS, 500},
    {"unrelated order of the same names", SHUFFLED, OPERATORS},
    {"no name in common", RENAMED, OPERATORS},
};

struct made_up_run {
    struct cursor cursor;
    struct source source;
    struct process process;
    const struct scenario *scenario;
    bool differs;
    uint32_t event_count, original;
};

static char names[2 * NAMES][16];

static uint32_t scramble(uint64_t number)
{
    number = (number + 1) * 0x9e3779b97f4a7c15ULL;
    return (uint32_t)((number ^ number >> 29) * 0xbf58476d1ce4e5b9ULL >> 32);
}

static uint32_t next_name(struct made_up_run *run, uint32_t position)
{
    enum difference difference = run->scenario->difference;
    uint32_t period = run->scenario->period, chance = scramble(position + OPERATORS);
    uint32_t stranger = scramble(chance % period) % NAMES;
    if (run->differs && difference != SCATTERED) {
        if (difference != IN_RUNS)
            return stranger + (difference == RENAMED ? NAMES : 0);
        if ((position + OPERATORS / 8) % (OPERATORS / 4) < RUN_LENGTH)
            return stranger;
    } else if (run->differs && scramble(chance) % 100 == 0) {
        /* Passes over none, one or two: an insertion, a replacement, or that and a removal. */
        run->original += chance / period % 3;
        return stranger;
    }
    return scramble(run->original++ % period) % NAMES;
}

/* Each operator begins, allocates a block that it keeps, and ends. */
static bool next_event(struct cursor *cursor, struct event *event)
{
    struct made_up_run *run = (struct made_up_run *)cursor;
    uint32_t at = run->event_count++, position = at / 3;
    *event = (struct event){EVENT_SPAN_END, .time_ns = at, .step = 2};
    if (position == OPERATORS) {
        event->kind = EVENT_STEP;
        event->summary = (struct step){1, 0, 3, STEPS_BY_MARK, STEP_DETAILED};
    } else if (at % 3 == 0) {
        event->kind = EVENT_SPAN_BEGIN;
        event->span.name = text_of(names[next_name(run, position)]);
    } else if (at % 3 == 1) {
        event->kind = EVENT_ALLOCATE;
        event->allocation = (struct allocation){.address = 64ULL * position, .bytes = 64};
    }
    return at <= 3 * OPERATORS;
}

static void rewind_run(struct cursor *cursor)
{
    struct made_up_run *run = (struct made_up_run *)cursor;
    run->event_count = run->original = 0;
}

static struct cursor *read_run(struct source *source, const struct process *process,
                               const struct selection *wanted)
{
    (void)process;
    (void)wanted;
    return (struct cursor *)((char *)source - offsetof(struct made_up_run, source));
}

static int measure(const struct scenario *scenario)
{
    struct selection everything = SELECT_EVERYTHING;
    struct made_up_run runs[SIDE_COUNT];
    struct compare_request request = {0};
    for (int side = 0; side < SIDE_COUNT; side++) {
        runs[side] = (struct made_up_run){{next_event, rewind_run},
                                          {&runs[side].process, 1, .read = read_run},
                                          .scenario = scenario,
                                          .differs = side == SIDE_B};
        request.runs[side] = (struct compared_run){&runs[side].source, &everything, 2};
    }
    struct comparison comparison;
    struct error err;
    if (comparison_make(&comparison, &request, &err) < 0) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    const int64_t *entries = comparison.ranks->entries;
    printf("%-40s %7s of CPU, %3ld MB, %s removed, %s inserted\n", scenario->title,
           duration_label(clock_ns(CLOCK_PROCESS_CPUTIME_ID)).text,
           usage.ru_maxrss * 1024 / 1000000, count_label(entries[CHANGE_REMOVED]).text,
           count_label(entries[CHANGE_INSERTED]).text);
    return fflush(stdout) != 0;
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        snprintf(names[i], sizeof names[i], "aten::op%zu", i);
    /* A process for each, so that each has its own peak. */
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(measure(&scenarios[i]));
        if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
            return 1;
    }
    return 0;
}
