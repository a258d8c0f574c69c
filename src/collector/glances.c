#include "collector/glances.h"

#include "collector/beat.h"
#include "collector/python_reader.h"
#include "collector/tasks.h"

#define LONGEST_PAUSE_NS (250 * NS_PER_MS)
#define GLANCES_PER_STEP 16
/* They take at most one part in so many of a core. */
#define DUTY 500
#define WORKER_DUTY 1000

static int64_t next_pause_ns(const struct glances *glances, int64_t now_ns)
{
    const struct step_fold *fold = glances->fold;
    if (glances->watched->now.step == NO_STEP)
        return MIN(glances->cost_ns * WORKER_DUTY, LONGEST_PAUSE_NS);
    int64_t step_ns = MAX(fold->last_step_ns, now_ns - fold->step.begin_ns);
    return MIN(MAX(step_ns / GLANCES_PER_STEP, glances->cost_ns * DUTY), LONGEST_PAUSE_NS);
}

/* A thread that has not run since the last glance is still where it was. */
static uint32_t stack_of(struct glances *glances, uint32_t thread, enum thread_state state)
{
    struct resting_place last = glances->rest, now = {thread};
    int64_t waiting_ns;
    bool rests =
        state != THREAD_RUNNABLE && state != THREAD_UNKNOWN &&
        task_read_schedule(glances->watched->process.id.pid, thread, &now.on_cpu_ns, &waiting_ns);
    bool is_still = rests && last.stack && last.thread == thread && last.on_cpu_ns == now.on_cpu_ns;
    now.stack = is_still ? last.stack : python_reader_stack(glances->watched, thread);
    glances->rest = rests ? now : (struct resting_place){0};
    return now.stack;
}

static void glance(struct glances *glances, int64_t now_ns)
{
    struct watched *watched = glances->watched;
    int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint32_t thread = step_fold_thread(glances->fold);
    struct sample sample = {.kind = SAMPLE_GLANCE,
                            .weight_ns = MIN(now_ns - glances->last_ns, 2 * LONGEST_PAUSE_NS)};
    sample.state = task_read_state(watched->process.id.pid, thread);
    sample.stack = stack_of(glances, thread, sample.state);
    if (sample.stack || sample.state >= THREAD_IN_IO)
        watched_post(watched,
                     &(struct event){EVENT_SAMPLE, thread, text_of(""), now_ns, .sample = sample});
    /* The first look at new code is dear, and says little of the next. */
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    glances->cost_ns += (cost_ns - glances->cost_ns) / 16;
    glances->taken_ns = now_ns;
}

void glances_take(struct glances *glances, int64_t now_ns)
{
    if (now_ns < glances->due_ns)
        return;
    /* Between batches, a glance at a worker serves only to tell where it hangs or dies. */
    bool is_idle =
        glances->watched->now.step == NO_STEP && step_fold_activity(glances->fold) == ACTIVITY_NONE;
    if (!is_idle || now_ns - glances->taken_ns >= LONGEST_PAUSE_NS)
        glance(glances, now_ns);
    glances->last_ns = now_ns;
    glances->due_ns = beat_in(now_ns, next_pause_ns(glances, now_ns));
}

void glances_init(struct glances *glances, struct watched *watched, const struct step_fold *fold)
{
    int64_t now_ns = watched->process.begin_ns;
    *glances = (struct glances){watched, fold, beat_after(now_ns), now_ns, now_ns};
}
