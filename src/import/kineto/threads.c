#include "import/kineto/threads.h"

#include <stdlib.h>

#define MAX_THREADS 16384
#define MAX_FRAMES 256
#define BACKWARD_PREFIX "autograd::engine::evaluate_function: "

struct kineto_thread {
    uint32_t id;
    char name[64];
    struct interval forward;  /* the latest outermost call of a model */
    struct interval backward; /* the pass so far, if `in_backward` */
    int64_t backward_sequence;
    bool in_backward;
    struct open_frame {
        int64_t end_ns;
        uint32_t stack;
    } * frames;
    size_t depth, capacity;
};

static struct kineto_thread *thread_of(struct kineto_threads *threads, uint32_t id)
{
    const uint64_t *index = map_find(&threads->by_id, id);
    if (index || threads->count == MAX_THREADS)
        return &threads->items[index ? *index : threads->count - 1];
    ARRAY_RESERVE(threads->items, threads->capacity, threads->count + 1);
    *map_at(&threads->by_id, id) = threads->count;
    threads->items[threads->count].id = id;
    return &threads->items[threads->count++];
}

static void feed_phase(struct feed *feed, uint32_t thread, enum phase phase, struct text name,
                       struct interval time)
{
    struct span span = {.kind = SPAN_PHASE, .phase = phase, .name = name, .begin_ns = time.begin};
    span.activity = phase == PHASE_LOADER ? ACTIVITY_LOADER : ACTIVITY_NONE;
    feed_span(feed, thread, &span, time.end);
}

static void end_backward(struct kineto_threads *threads, struct kineto_thread *thread,
                         struct feed *feed)
{
    /* Without numbers, nothing says where a pass ends. */
    if (thread->in_backward && thread->backward_sequence != INT64_MAX) {
        feed_phase(feed, thread->id, PHASE_BACKWARD, (struct text){0}, thread->backward);
        kineto_steps_take_backward(&threads->steps, thread->backward.begin);
    }
    thread->in_backward = false;
}

/* A pass is a run of autograd's nodes. It takes them by falling number, so a rise begins another.
 */
static void follow_backward(struct kineto_threads *threads, struct kineto_thread *thread,
                            const struct kineto_record *record, int64_t sequence)
{
    if (thread->in_backward && record->begin_ns >= thread->backward.begin &&
        record->begin_ns < thread->backward.end)
        return;
    bool is_node = text_starts_with(record->event->name, BACKWARD_PREFIX);
    if (!is_node || record->begin_ns < thread->backward.begin ||
        sequence > thread->backward_sequence)
        end_backward(threads, thread, record->feed);
    if (!is_node)
        return;
    if (!thread->in_backward) {
        thread->backward.begin = record->begin_ns;
        thread->backward_sequence = INT64_MAX;
    }
    thread->in_backward = true;
    thread->backward.end = record->end_ns;
    if (sequence >= 0)
        thread->backward_sequence = sequence;
}

static enum phase phase_of(struct text name)
{
    static const struct {
        const char *prefix;
        enum phase phase;
    } ranges[] = {
        {"Optimizer.step#", PHASE_OPTIMIZER},
        {"Optimizer.zero_grad#", PHASE_OPTIMIZER},
        {"enumerate(DataLoader)#", PHASE_LOADER},
        {"DistributedDataParallel.forward", PHASE_FORWARD},
        {"FullyShardedDataParallel.forward", PHASE_FORWARD},
        {"DataParallel.forward", PHASE_FORWARD},
        {"## loader ##", PHASE_LOADER},
        {"## forward ##", PHASE_FORWARD},
        {"## backward ##", PHASE_BACKWARD},
        {"## optimizer ##", PHASE_OPTIMIZER},
        {"## compile ##", PHASE_COMPILE},
        {"_compile.compile_inner", PHASE_COMPILE},
        {"_compile.<locals>.compile_inner", PHASE_COMPILE},
        {"entire_frame_compile", PHASE_COMPILE},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (text_starts_with(name, ranges[i].prefix))
            return ranges[i].phase;
    return PHASE_NONE;
}

/* Whether it is one of the ranges that PyTorch itself opens. */
static bool take_range(struct kineto_threads *threads, struct kineto_calls *calls,
                       struct kineto_thread *thread, const struct kineto_record *record)
{
    struct text name = record->event->name;
    struct interval time = {record->begin_ns, record->end_ns};
    if (kineto_steps_take_range(&threads->steps, record)) {
        threads->stepping_thread = record->thread;
        threads->has_stepping_thread = true;
        return true;
    }
    if (text_starts_with(name, "gloo:") || text_starts_with(name, "mpi:")) {
        kineto_calls_take_range(calls, record);
        return true;
    }
    enum phase phase = phase_of(name);
    bool is_inner = phase == PHASE_FORWARD &&
                    (thread->in_backward ||
                     (time.begin >= thread->forward.begin && time.begin < thread->forward.end));
    if (phase == PHASE_FORWARD && !is_inner)
        thread->forward = time;
    if (phase != PHASE_NONE && !is_inner)
        feed_phase(record->feed, record->thread, phase, name, time);
    return phase != PHASE_NONE;
}

static void release(struct kineto_threads *threads, struct feed *feed)
{
    if (threads->is_holding)
        feed_span(feed, threads->held_thread, &threads->held, threads->held_end_ns);
    threads->is_holding = false;
}

static void hold(struct kineto_threads *threads, const struct kineto_record *record,
                 const struct span *span)
{
    threads->held_name.size = 0;
    buffer_add(&threads->held_name, span->name.data, span->name.size);
    threads->held = *span;
    threads->held.name = buffer_text(&threads->held_name);
    threads->held_thread = record->thread;
    threads->held_end_ns = record->end_ns;
    threads->is_holding = true;
}

static void look_for_pauses(struct kineto_threads *threads, struct kineto_calls *calls,
                            const struct kineto_record *record, const struct span *span)
{
    if (!threads->has_stepping_thread && text_starts_with(span->name, "c10d::")) {
        threads->stepping_thread = record->thread;
        threads->has_stepping_thread = true;
    }
    if (!threads->has_stepping_thread || record->thread != threads->stepping_thread)
        return;
    /* A range may hold a wait, and so may the operator that waits for a functional collective. */
    bool is_work = span->kind != SPAN_RANGE && !kineto_name_has(span->name, "::wait_tensor");
    kineto_pauses_take_work(&calls->pauses, record->thread, record->begin_ns,
                            is_work ? record->end_ns : record->begin_ns);
}

void kineto_threads_take_call(struct kineto_threads *threads, struct kineto_calls *calls,
                              const struct kineto_record *record, enum span_kind kind)
{
    release(threads, record->feed);
    struct kineto_thread *thread = thread_of(threads, record->thread);
    struct span span = {.kind = kind, .name = record->event->name, .begin_ns = record->begin_ns};
    int64_t sequence = kineto_number(record, "Sequence number", -1);
    follow_backward(threads, thread, record, sequence);
    /* Early releases gave ranges the operators' category. */
    if (!text_starts_with(span.name, "aten::") && take_range(threads, calls, thread, record))
        span.kind = SPAN_RANGE;
    else if (sequence >= 0 && kineto_number(record, "Fwd thread id", 0) > 0 &&
             !text_starts_with(span.name, BACKWARD_PREFIX))
        span.kind = SPAN_BACKWARD_NODE;
    look_for_pauses(threads, calls, record, &span);
    if (span.kind != SPAN_RANGE)
        span.shapes = kineto_inputs_pack(&threads->inputs, record->event);
    hold(threads, record, &span);
}

void kineto_threads_take_arrow(struct kineto_threads *threads, const struct kineto_record *record)
{
    if (!threads->is_holding || threads->held_thread != record->thread ||
        threads->held.begin_ns != record->begin_ns)
        return;
    threads->held.link = (uint64_t)json_integer_or(record->event->id, 0);
    if (record->event->phase == 's')
        threads->held.flags |= SPAN_LINK_SOURCE;
    else
        threads->held.kind = SPAN_BACKWARD_NODE;
}

/* "train.py(12): main". Built-in functions and modules have no such name. */
static bool parse_frame(struct text name, struct frame *frame)
{
    const char *close = name.size ? memmem(name.data, name.size, "): ", 3) : NULL;
    const char *open = close ? memrchr(name.data, '(', (size_t)(close - name.data)) : NULL;
    int64_t line;
    if (!open ||
        !json_to_integer((struct json_value){JSON_STRING, {open + 1, (size_t)(close - open - 1)}},
                         &line))
        return false;
    frame->file = (struct text){name.data, (size_t)(open - name.data)};
    frame->function = (struct text){close + 3, (size_t)(name.data + name.size - close - 3)};
    frame->line = (uint32_t)line;
    return true;
}

void kineto_threads_take_function(struct kineto_threads *threads,
                                  const struct kineto_record *record)
{
    struct kineto_thread *thread = thread_of(threads, record->thread);
    while (thread->depth && thread->frames[thread->depth - 1].end_ns <= record->begin_ns)
        thread->depth--;
    struct span span = {.kind = SPAN_FUNCTION, .name = record->event->name};
    span.begin_ns = record->begin_ns;
    span.stack = thread->depth ? thread->frames[thread->depth - 1].stack : NO_STACK;
    struct frame frame = {.caller = span.stack};
    if (thread->depth < MAX_FRAMES && parse_frame(span.name, &frame)) {
        uint32_t stack = feed_stack(record->feed, &frame);
        span.link = stack;
        ARRAY_RESERVE(thread->frames, thread->capacity, thread->depth + 1);
        thread->frames[thread->depth++] = (struct open_frame){record->end_ns, stack};
    }
    feed_span(record->feed, record->thread, &span, record->end_ns);
}

/* "thread 4515 (python3)". Streams are named in the same way. */
void kineto_threads_take_name(struct kineto_threads *threads, uint32_t thread, struct text name)
{
    const char *open = text_starts_with(name, "thread ") ? memchr(name.data, '(', name.size) : NULL;
    const char *close = open ? name.data + name.size - 1 : NULL;
    if (!open || *close != ')')
        return;
    struct kineto_thread *named = thread_of(threads, thread);
    text_copy(named->name, sizeof named->name, (struct text){open + 1, (size_t)(close - open - 1)});
}

void kineto_threads_flush(struct kineto_threads *threads, struct feed *feed)
{
    release(threads, feed);
    for (size_t i = 0; i < threads->count; i++) {
        struct kineto_thread *thread = &threads->items[i];
        end_backward(threads, thread, feed);
        if (*thread->name)
            feed_name_thread(feed, thread->id, text_of(thread->name));
    }
}

void kineto_threads_free(struct kineto_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        free(threads->items[i].frames);
    free(threads->items);
    map_free(&threads->by_id);
    kineto_steps_free(&threads->steps);
    buffer_free(&threads->held_name);
    kineto_inputs_free(&threads->inputs);
}
