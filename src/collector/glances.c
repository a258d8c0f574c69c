#include "collector/glances.h"

#include <stdlib.h>

#include "base/clock.h"
#include "collector/python_reader.h"
#include "collector/tasks.h"

#define SHORTEST_PAUSE_NS (20 * NS_PER_MS)
#define LONGEST_PAUSE_NS (250 * NS_PER_MS)
#define GLANCES_PER_STEP 16
/* They take at most one part in so many of a core. */
#define DUTY 400

struct glances {
    struct observer observer;
    struct watched *watched;
    const struct step_fold *fold;
    int64_t last_ns, cost_ns;
    unsigned seed;
};

static int64_t next_pause_ns(struct glances *glances, int64_t now_ns)
{
    const struct step_fold *fold = glances->fold;
    int64_t step_ns = MAX(fold->last_step_ns, now_ns - fold->step.begin_ns);
    if (glances->watched->now.step == NO_STEP)
        step_ns = 0;
    int64_t mean_ns = MAX(step_ns / GLANCES_PER_STEP, glances->cost_ns * DUTY);
    mean_ns = MIN(MAX(mean_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
    /* At random, or the looks could keep time with the steps. */
    return mean_ns / 2 + rand_r(&glances->seed) % mean_ns;
}

static void look(struct observer *observer, int64_t now_ns)
{
    struct glances *glances = (struct glances *)observer;
    struct watched *watched = glances->watched;
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint32_t thread = step_fold_thread(glances->fold);
    struct sample sample = {.kind = SAMPLE_GLANCE,
                            .weight_ns = MIN(now_ns - glances->last_ns, 2 * LONGEST_PAUSE_NS)};
    sample.state = task_read_state(watched->process.id.pid, thread);
    sample.stack = python_reader_stack(watched, thread);
    if (sample.stack || sample.state >= THREAD_IN_IO)
        watched_post(watched,
                     &(struct event){EVENT_SAMPLE, thread, text_of(""), now_ns, .sample = sample});
    /* The first look at new code is dear, and says little of the next. */
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    glances->cost_ns += (cost_ns - glances->cost_ns) / 16;
    glances->last_ns = now_ns;
    observer->due_ns = now_ns + next_pause_ns(glances, now_ns);
}

static void close_glances(struct observer *observer, int64_t now_ns)
{
    (void)now_ns;
    free(observer);
}

struct observer *glances_open(struct watched *watched, const struct step_fold *fold)
{
    struct glances *glances = xcalloc(1, sizeof *glances);
    int64_t now_ns = watched->process.begin_ns;
    *glances = (struct glances){{look, close_glances, now_ns + SHORTEST_PAUSE_NS, -1},
                                watched,
                                fold,
                                now_ns,
                                .seed = (unsigned)now_ns};
    return &glances->observer;
}
