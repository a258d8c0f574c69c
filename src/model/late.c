#include "model/late.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/heap.h"
#include "base/map.h"
#include "model/nesting.h"
#include "model/tasks.h"

#define MAX_HELD (1U << 17)
#define RECENT_STEPS 4096
#define LINKS_KEPT (1U << 16)
/* Work that a chosen step issued may run for so long after it. */
#define AFTERMATH_NS (5 * NS_PER_SECOND)
/* By so much a device's clock may put a stage before the call was issued. */
#define CLOCK_ERROR_NS (2 * NS_PER_MS)

struct held {
    struct event event;
    int64_t end_ns, end_step; /* of a runtime call */
    uint64_t order;
    char texts[];
};

/* With its key, so that the heap is ordered without a look at the events. */
struct waiting {
    int64_t time_ns;
    struct held *held;
};

struct step_end {
    int64_t begin_ns, end_ns, step;
};

struct late_cursor {
    struct cursor cursor, *punctual, *scout;
    struct source *source;
    struct selection onwards;
    int64_t lead_ns, scouted_ns, time_ns, limit_ns;
    bool has_next, punctual_ended, scout_ended;
    struct event next;

    struct waiting *heap;
    struct held *given;
    size_t count, capacity;
    uint64_t order;
    struct step_end *steps; /* a ring */
    size_t step_count, step_capacity;
    struct map launches[2]; /* link to step: the newer, then the older */
    struct map issued_ns;   /* by call, of those on devices that have not finished */

    uint32_t *slot_of, *free_slots; /* spans are numbered afresh, to make room for the calls */
    size_t slot_capacity, free_count, free_capacity, slots_used;
};

static bool is_late(const struct event *event)
{
    return event->late_ns || event->kind == EVENT_DEVICE_CALL;
}

static bool comes_before(const void *context, const struct waiting *a, const struct waiting *b)
{
    (void)context;
    return LIKELY(a->time_ns != b->time_ns) ? a->time_ns < b->time_ns
                                            : a->held->order < b->held->order;
}

DEFINE_HEAP(heap, struct waiting, comes_before)

static void push(struct late_cursor *late, struct held *held)
{
    ARRAY_RESERVE(late->heap, late->capacity, late->count + 1);
    heap_push(NULL, late->heap, &late->count, (struct waiting){held->event.time_ns, held});
}

/* `current` is the step that the scout has reached. */
static int64_t step_at(const struct late_cursor *late, int64_t time_ns, int64_t current)
{
    size_t low = late->step_count - MIN(late->step_count, RECENT_STEPS), high = late->step_count;
    if (!high || late->steps[(high - 1) % RECENT_STEPS].end_ns < time_ns)
        return current;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (late->steps[middle % RECENT_STEPS].end_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == late->step_count)
        return current;
    const struct step_end *found = &late->steps[low % RECENT_STEPS];
    return time_ns >= found->begin_ns ? found->step : NO_STEP;
}

/* Points `event` at the copy's texts too. */
static struct held *copy_of(struct event *event)
{
    struct text *texts[1 + MAX_EVENT_TEXTS] = {&event->thread_name};
    size_t count = 1 + event_texts(event, texts + 1), size = 0;
    for (size_t i = 0; i < count; i++)
        size += texts[i]->size;
    struct held *held = must_exist(malloc(sizeof *held + size));
    char *at = held->texts;
    for (size_t i = 0; i < count; at += texts[i++]->size) {
        if (texts[i]->size)
            memcpy(at, texts[i]->data, texts[i]->size);
        texts[i]->data = at;
    }
    held->event = *event;
    return held;
}

static void remember_issue(struct late_cursor *late, const struct event *event)
{
    if (late->issued_ns.count >= LINKS_KEPT)
        map_free(&late->issued_ns);
    *map_at(&late->issued_ns, event->collective.call) = (uint64_t)event->time_ns;
}

static int64_t not_before_issue(struct late_cursor *late, const struct collective *call, int64_t ns)
{
    const uint64_t *found = map_find(&late->issued_ns, call->call);
    int64_t issued_ns = found ? (int64_t)*found : 0;
    if (call->stage == COLLECTIVE_FINISHED)
        map_remove(&late->issued_ns, call->call);
    return issued_ns - ns <= CLOCK_ERROR_NS ? MAX(ns, issued_ns) : ns;
}

static void hold(struct late_cursor *late, struct event *event)
{
    int64_t end_ns = event->time_ns - MIN(event->late_ns, event->time_ns), current = event->step;
    if (event->kind == EVENT_COLLECTIVE)
        end_ns = not_before_issue(late, &event->collective, end_ns);
    int64_t end_step = step_at(late, end_ns, current);
    event->late_ns = 0;
    event->time_ns = end_ns;
    event->step = end_step;
    if (event->kind == EVENT_DEVICE_CALL) {
        struct device_call call = event->device_call;
        event->kind = EVENT_SPAN_BEGIN;
        event->time_ns = MIN(call.begin_ns, end_ns);
        event->step = step_at(late, event->time_ns, current);
        event->span = (struct span){.kind = SPAN_DEVICE_API,
                                    .name = call.name,
                                    .shapes = text_of(""),
                                    .link = call.link,
                                    .begin_step = event->step};
    } else if (event->kind == EVENT_DEVICE_TASK) {
        event->device_task.begin_ns = MIN(event->device_task.begin_ns, end_ns);
        event->device_task.issuing_step = step_at(late, event->device_task.begin_ns, current);
    }
    struct held *held = copy_of(event);
    held->end_ns = end_ns;
    held->end_step = end_step;
    held->order = late->order++;
    push(late, held);
}

static void scout_past(struct late_cursor *late, int64_t time_ns)
{
    while (!late->scout_ended && late->count < MAX_HELD) {
        /* Nothing that is still to come can be older than what is held first. */
        int64_t needed_ns = late->count ? MIN(time_ns, late->heap->time_ns) : time_ns;
        struct event event;
        if (late->scouted_ns - late->lead_ns > needed_ns ||
            (late->scout_ended = !late->scout->next(late->scout, &event)))
            return;
        late->scouted_ns = MAX(late->scouted_ns, event.time_ns);
        if (is_late(&event)) {
            hold(late, &event);
        } else if (event.kind == EVENT_COLLECTIVE && event.collective.stage == COLLECTIVE_ISSUED &&
                   collective_is_on_device(&event.collective)) {
            remember_issue(late, &event);
        } else if (event.kind == EVENT_STEP) {
            size_t at = late->step_count++ % RECENT_STEPS;
            ARRAY_RESERVE(late->steps, late->step_capacity, at + 1);
            late->steps[at] = (struct step_end){event.summary.begin_ns, event.time_ns, event.step};
        }
    }
}

static uint32_t take_slot(struct late_cursor *late)
{
    if (late->free_count)
        return late->free_slots[--late->free_count];
    return late->slots_used < MAX_OPEN_SPANS ? (uint32_t)late->slots_used++ : NO_SLOT;
}

static void give_back_slot(struct late_cursor *late, uint32_t slot)
{
    ARRAY_RESERVE(late->free_slots, late->free_capacity, late->free_count + 1);
    late->free_slots[late->free_count++] = slot;
}

static void remember_launch(struct late_cursor *late, const struct event *begin)
{
    if (late->launches[0].count >= LINKS_KEPT) {
        map_free(&late->launches[1]);
        late->launches[1] = late->launches[0];
        late->launches[0] = (struct map){0};
    }
    if (begin->span.link)
        *map_at(&late->launches[0], begin->span.link) = (uint64_t)begin->step;
}

static void find_launch(const struct late_cursor *late, struct device_task *task)
{
    for (size_t i = COUNT_OF(late->launches); i-- > 0;) {
        const uint64_t *step = map_find(&late->launches[i], task->link);
        task->issuing_step = step ? (int64_t)*step : task->issuing_step;
    }
}

/* Time never runs backwards, so what came later than the scout could see is moved, whole. */
static void move_up(struct late_cursor *late, struct held *held)
{
    int64_t behind_ns = late->time_ns - held->event.time_ns;
    if (behind_ns <= 0)
        return;
    held->event.time_ns += behind_ns;
    held->end_ns = MIN(held->end_ns + behind_ns, INT64_MAX / 2 - 1);
    if (held->event.kind == EVENT_DEVICE_TASK)
        held->event.device_task.begin_ns += behind_ns;
    notes_add(&late->source->notes, "Some device records arrived so late that they are shown "
                                    "after their time. Their lengths are right.");
}

static bool give_held(struct late_cursor *late, struct event *event)
{
    struct held *held = late->given = heap_pop(NULL, late->heap, &late->count).held;
    move_up(late, held);
    if (held->event.kind == EVENT_DEVICE_TASK)
        find_launch(late, &held->event.device_task);
    else if (held->event.kind == EVENT_SPAN_END)
        give_back_slot(late, held->event.span.slot);
    *event = held->event;
    if (event->kind != EVENT_SPAN_BEGIN)
        return true;
    if ((event->span.slot = take_slot(late)) == NO_SLOT)
        return false;
    event->span.begin_ns = event->time_ns;
    remember_launch(late, event);
    held->event.span = event->span;
    held->event.kind = EVENT_SPAN_END;
    held->event.time_ns = held->end_ns;
    held->event.step = held->end_step;
    push(late, held);
    late->given = NULL;
    return true;
}

static bool give_punctual(struct late_cursor *late, struct event *event)
{
    *event = late->next;
    late->has_next = false;
    if (event->kind != EVENT_SPAN_BEGIN && event->kind != EVENT_SPAN_END)
        return !is_late(event);
    ARRAY_RESERVE(late->slot_of, late->slot_capacity, (size_t)event->span.slot + 1);
    uint32_t *slot = &late->slot_of[event->span.slot];
    if (event->kind == EVENT_SPAN_BEGIN)
        *slot = take_slot(late);
    else if (*slot != NO_SLOT)
        give_back_slot(late, *slot);
    event->span.slot = *slot;
    return *slot != NO_SLOT;
}

static bool next_in_place(struct cursor *cursor, struct event *event)
{
    struct late_cursor *late = (struct late_cursor *)cursor;
    for (bool given = false; !given;) {
        free(late->given);
        late->given = NULL;
        if (!late->has_next && !late->punctual_ended) {
            late->has_next = late->punctual->next(late->punctual, &late->next);
            late->punctual_ended = !late->has_next;
            late->limit_ns = late->has_next ? late->next.time_ns : late->limit_ns + AFTERMATH_NS;
        }
        scout_past(late, late->limit_ns);
        bool is_due = late->count && late->heap->time_ns < late->limit_ns;
        if (is_due ||
            (!late->has_next && late->count && late->heap->held->event.kind == EVENT_SPAN_END))
            given = give_held(late, event);
        else if (late->has_next)
            given = give_punctual(late, event);
        else if (late->count)
            late->given = heap_pop(NULL, late->heap, &late->count).held;
        else
            return false;
    }
    late->time_ns = MAX(late->time_ns, event->time_ns);
    return true;
}

static void close_cursor(struct cursor *cursor)
{
    struct late_cursor *late = (struct late_cursor *)cursor;
    late->punctual->close(late->punctual);
    late->scout->close(late->scout);
    while (late->count)
        free(late->heap[--late->count].held);
    free(late->heap);
    free(late->given);
    free(late->steps);
    free(late->slot_of);
    free(late->free_slots);
    map_free(&late->issued_ns);
    map_free(&late->launches[0]);
    map_free(&late->launches[1]);
    free(late);
}

struct cursor *late_events_read(struct source *source, const struct process *process,
                                const struct selection *wanted,
                                struct cursor *(*read_as_written)(struct source *,
                                                                  const struct process *,
                                                                  const struct selection *))
{
    struct late_cursor *late = xcalloc(1, sizeof *late);
    *late = (struct late_cursor){{next_in_place, close_cursor},
                                 .source = source,
                                 .onwards = *wanted,
                                 .lead_ns = MIN(process->late_ns, INT64_MAX / 4)};
    late->onwards.to_ns = INT64_MAX;
    late->onwards.skips_detail = true;
    if (wanted->steps.count) {
        int64_t first = INT64_MAX;
        for (size_t i = 0; i < wanted->steps.count; i++)
            first = MIN(first, wanted->steps.ranges[i].first);
        late->onwards.steps = (struct number_list){{{first, INT64_MAX}}, 1};
    }
    late->punctual = read_as_written(source, process, wanted);
    late->scout = read_as_written(source, process, &late->onwards);
    return &late->cursor;
}
