#include "import/replay.h"

#include <stdlib.h>

#include "base/heap.h"
#include "import/open_calls.h"
#include "model/event_begin.h"
#include "model/memory_fold.h"
#include "model/step_fold.h"

struct open_span {
    struct event end;
    uint64_t order, outer_stack;
    struct buffer bytes; /* its record, which may hold its texts */
};

struct replay {
    struct cursor cursor;
    struct feed *feed;
    struct spool_reader *reader;
    struct spool_record record;
    bool has_record, needs_record, has_ended;
    uint32_t frames_given;

    struct event *queue; /* what is given before anything else */
    size_t queued, queue_at, queue_capacity;

    struct open_span *spans; /* by slot */
    uint32_t *slots;         /* a heap of the open ones by their ends, then the free ones */
    size_t open_count, slot_count, span_capacity, slot_capacity;
    uint64_t order;
    struct map stacks; /* by thread, of its innermost function */

    size_t next_step;
    const struct fed_step *step; /* NULL between steps */
    int64_t now_ns;
    struct step_fold phases;
    bool saw_phase;
    struct memory_fold memory;
    bool memory_is_unwritten;
    struct open_calls calls;
};

static int64_t step_now(const struct replay *replay)
{
    return replay->step ? replay->step->number : NO_STEP;
}

static void enqueue(void *context, const struct event *event)
{
    struct replay *replay = context;
    ARRAY_RESERVE(replay->queue, replay->queue_capacity, replay->queued + 1);
    struct event *queued = &replay->queue[replay->queued++];
    *queued = *event;
    queued->time_ns = replay->now_ns;
    queued->step = step_now(replay);
    if (!queued->thread_name.data)
        queued->thread_name = text_of("");
}

static void write_memory(struct replay *replay)
{
    memory_fold_write(&replay->memory, FOLD_THIS_STEP, &(struct fold_output){enqueue, replay, 1});
}

static void close_step(struct replay *replay, uint32_t flags, int64_t next)
{
    write_memory(replay);
    memory_fold_start_step(&replay->memory);
    replay->memory_is_unwritten = false;
    struct event event = {EVENT_STEP, step_fold_thread(&replay->phases)};
    event.summary = step_fold_close(&replay->phases, replay->now_ns, flags, false);
    event.summary.flags &= ~(uint32_t)STEP_HOLDS_START_UP;
    event.summary.next = next;
    event.summary.thread = event.thread;
    event.summary.source = replay->feed->process.step_source;
    enqueue(replay, &event);
}

static uint32_t detail_flag(const struct feed *feed)
{
    return feed->process.facts.level >= LEVEL_OP ? STEP_DETAILED : 0;
}

/* Memory totals travel with steps, so those from before the first and after the last get one. */
static void close_margin(struct replay *replay, int64_t next)
{
    if (replay->memory_is_unwritten)
        close_step(replay, STEP_UNFINISHED, next);
}

/* Without steps, one margin stands for the whole recording. */
static void close_last_margin(struct replay *replay)
{
    const struct feed *feed = replay->feed;
    if (feed->step_count)
        return close_margin(replay, NO_STEP);
    replay->now_ns = feed->process.end_ns;
    close_step(replay, STEP_UNFINISHED | detail_flag(feed), NO_STEP);
}

static void begin_step(struct replay *replay)
{
    const struct fed_step *step = &replay->feed->steps[replay->next_step];
    replay->now_ns = step->begin_ns;
    if (!replay->next_step++)
        close_margin(replay, step->number);
    step_fold_close(&replay->phases, replay->now_ns, 0, false);
    replay->step = step;
}

static void end_step(struct replay *replay)
{
    const struct feed *feed = replay->feed;
    replay->now_ns = replay->step->end_ns;
    close_step(replay, replay->step->flags | detail_flag(feed),
               replay->next_step < feed->step_count ? replay->step[1].number : NO_STEP);
    replay->step = NULL;
}

/* Of two that end together, the later to begin is the inner one. */
static bool ends_before(const struct open_span *spans, const uint32_t *left, const uint32_t *right)
{
    const struct open_span *a = &spans[*left], *b = &spans[*right];
    return a->end.time_ns != b->end.time_ns ? a->end.time_ns < b->end.time_ns : a->order > b->order;
}

DEFINE_HEAP(slots, uint32_t, ends_before)

static void unpack(struct replay *replay, struct text bytes, struct packed *packed)
{
    const struct intake *intake = replay->feed->intake;
    packing_take(packed, &intake->texts, bytes);
    const uint64_t *name = map_find(&replay->feed->thread_names, packed->event.thread);
    packed->event.thread_name =
        name ? table_text(&intake->frame_texts, (uint32_t)*name) : text_of("");
    packed->event.step = step_now(replay);
}

static bool begin_span(struct replay *replay, struct event *event)
{
    if (replay->open_count == MAX_OPEN_SPANS) {
        notes_add(replay->feed->intake->notes,
                  "More than %d spans are open at once; the others are left out.", MAX_OPEN_SPANS);
        return false;
    }
    if (replay->open_count == replay->slot_count) {
        ARRAY_RESERVE(replay->slots, replay->slot_capacity, replay->slot_count + 1);
        ARRAY_RESERVE(replay->spans, replay->span_capacity, replay->slot_count + 1);
        replay->slots[replay->open_count] = (uint32_t)replay->slot_count++;
    }
    uint32_t slot = replay->slots[replay->open_count];
    struct open_span *open = &replay->spans[slot];
    open->bytes.size = 0;
    buffer_add(&open->bytes, replay->record.bytes.data, replay->record.bytes.size);
    struct packed packed;
    unpack(replay, buffer_text(&open->bytes), &packed);
    struct span *span = &packed.event.span;
    span->slot = slot;
    span->begin_ns = packed.event.time_ns;
    span->begin_step = packed.event.step;
    if (span->kind != SPAN_PHASE)
        span->phase = PHASE_NONE;
    uint64_t inner_stack = span->stack;
    if (span->kind == SPAN_FUNCTION && span->link) {
        inner_stack = span->link;
        span->link = 0;
    }
    *event = open->end = packed.event;
    event->span.flags = 0;
    open->end.kind = EVENT_SPAN_END;
    open->end.time_ns =
        span->flags & SPAN_STILL_OPEN ? replay->feed->process.end_ns : packed.other_ns;
    open->order = replay->order++;
    slots_push(replay->spans, replay->slots, &replay->open_count, slot);
    if (span->kind == SPAN_FUNCTION) {
        uint64_t *stack = map_at(&replay->stacks, event->thread);
        open->outer_stack = *stack;
        *stack = inner_stack;
    }
    if (!replay->phases.counting_thread || (span->kind == SPAN_PHASE && !replay->saw_phase))
        replay->phases.counting_thread = event->thread;
    replay->saw_phase |= span->kind == SPAN_PHASE;
    if (span->kind >= SPAN_PHASE)
        step_fold_span(&replay->phases, event);
    return true;
}

static void end_span(struct replay *replay, struct event *event)
{
    uint32_t slot = slots_pop(replay->spans, replay->slots, &replay->open_count);
    const struct open_span *open = &replay->spans[slot];
    *event = open->end;
    if (event->span.kind == SPAN_FUNCTION)
        *map_at(&replay->stacks, event->thread) = open->outer_stack;
    event->step = step_now(replay);
    replay->now_ns = event->time_ns;
    if (event->span.kind >= SPAN_PHASE)
        step_fold_span(&replay->phases, event);
}

static bool take_memory(struct replay *replay, struct event *event)
{
    struct allocation *block = &event->allocation;
    replay->memory_is_unwritten = true;
    const uint64_t *stack = map_find(&replay->stacks, event->thread);
    if (stack && event->kind != EVENT_POOL && block->stack == NO_STACK)
        block->stack = (uint32_t)*stack;
    switch (event->kind) {
    case EVENT_ALLOCATE:
        memory_fold_allocate(&replay->memory, block,
                             step_fold_phase_of(&replay->phases, event->thread));
        return block->bytes > 0;
    case EVENT_FREE:
        return memory_fold_free(&replay->memory, block);
    case EVENT_OUT_OF_MEMORY:
        write_memory(replay);
        enqueue(replay, event);
        return false;
    default:
        memory_fold_reserve(
            &replay->memory,
            &(struct allocation){event->pool.id, .bytes = event->pool.reserved_bytes});
        memory_fold_write_pool(&replay->memory, event->pool.id,
                               &(struct fold_output){enqueue, replay, 1});
        return false;
    }
}

/* Whether the record gives an event at once. */
static bool take_record(struct replay *replay, struct event *event)
{
    replay->needs_record = true;
    replay->now_ns = (int64_t)replay->record.key;
    if (packing_kind(replay->record.bytes) == EVENT_SPAN_BEGIN)
        return begin_span(replay, event);
    struct packed packed;
    unpack(replay, replay->record.bytes, &packed);
    *event = packed.event;
    switch (event->kind) {
    case EVENT_ALLOCATE:
    case EVENT_FREE:
    case EVENT_OUT_OF_MEMORY:
    case EVENT_POOL:
        return take_memory(replay, event);
    case EVENT_DEVICE_TASK:
        event->device_task.issuing_step =
            feed_step_at(replay->feed, event->device_task.issuing_step);
        break;
    case EVENT_COLLECTIVE:
        guessed_groups_fill(&replay->feed->intake->groups, &event->collective);
        open_calls_take(&replay->calls, event);
        break;
    case EVENT_SYSTEM_CALL:
        if (event->system_call.activity == ACTIVITY_IO)
            step_fold_io(&replay->phases, event->thread,
                         event->time_ns - event->system_call.begin_ns, event->time_ns);
        break;
    default:
        break;
    }
    return true;
}

static void give_frame(struct replay *replay, struct event *event)
{
    const struct table *texts = &replay->feed->intake->frame_texts;
    struct fed_frame fed;
    memcpy(&fed, table_text(&replay->feed->frames, replay->frames_given++).data, sizeof fed);
    *event =
        (struct event){EVENT_FRAME,
                       0,
                       text_of(""),
                       replay->now_ns,
                       NO_STEP,
                       .frame = {replay->frames_given, fed.caller, fed.line, fed.native,
                                 table_text(texts, fed.function), table_text(texts, fed.file)}};
}

/* At one time, spans end, then a step ends, the next begins, and then the records come. */
static bool advance(struct replay *replay, struct event *event)
{
    const struct feed *feed = replay->feed;
    if (replay->needs_record)
        replay->has_record = spool_next(replay->reader, &replay->record);
    replay->needs_record = false;
    int64_t record_ns = replay->has_record ? (int64_t)replay->record.key : INT64_MAX;
    int64_t span_ns = replay->open_count ? replay->spans[replay->slots[0]].end.time_ns : INT64_MAX;
    int64_t step_ns = INT64_MAX;
    bool steps_follow = replay->next_step < feed->step_count;
    if (replay->step)
        /* A step that lasts to the very end takes the last events too. */
        step_ns =
            replay->step->end_ns + (!steps_follow && replay->step->end_ns == feed->process.end_ns);
    else if (steps_follow)
        step_ns = feed->steps[replay->next_step].begin_ns;

    if (replay->open_count && span_ns <= MIN(record_ns, step_ns)) {
        end_span(replay, event);
        return true;
    }
    if (step_ns != INT64_MAX && step_ns <= record_ns) {
        (replay->step ? end_step : begin_step)(replay);
        return false;
    }
    if (replay->has_record)
        return take_record(replay, event);
    close_last_margin(replay);
    replay->has_ended = true;
    if (feed->intake->spool.failure)
        notes_add(feed->intake->notes,
                  "Events are missing: a temporary file could not be read (%s).",
                  strerror(feed->intake->spool.failure));
    return false;
}

static bool give_event(struct replay *replay, struct event *event)
{
    if (replay->frames_given < replay->feed->frames.count) {
        give_frame(replay, event);
        return true;
    }
    for (;;) {
        if (replay->queue_at < replay->queued) {
            *event = replay->queue[replay->queue_at++];
            return true;
        }
        replay->queue_at = replay->queued = 0;
        if (replay->has_ended)
            return false;
        if (advance(replay, event))
            return true;
    }
}

static bool next_event(struct cursor *cursor, struct event *event)
{
    struct replay *replay = (struct replay *)cursor;
    if (!give_event(replay, event))
        return false;
    int64_t epoch_ns = replay->feed->epoch_ns, *begin_ns = epoch_ns ? event_begin(event) : NULL;
    event->time_ns += epoch_ns;
    if (begin_ns)
        *begin_ns += epoch_ns;
    return true;
}

static void close_replay(struct cursor *cursor)
{
    struct replay *replay = (struct replay *)cursor;
    spool_reader_close(replay->reader);
    for (size_t i = 0; i < replay->slot_count; i++)
        buffer_free(&replay->spans[i].bytes);
    free(replay->spans);
    free(replay->slots);
    free(replay->queue);
    map_free(&replay->stacks);
    memory_fold_free_all(&replay->memory);
    open_calls_free(&replay->calls);
    free(replay);
}

static void take_older_blocks(struct replay *replay)
{
    struct feed *feed = replay->feed;
    struct spool_reader *reader =
        spool_read(&feed->intake->spool, feed->first_lane + LANE_OLDER_BLOCKS);
    for (struct spool_record record; spool_next(reader, &record);) {
        struct packed packed;
        packing_take(&packed, &feed->intake->texts, record.bytes);
        memory_fold_allocate(&replay->memory, &packed.event.allocation, PHASE_NONE);
        replay->memory_is_unwritten = true;
    }
    spool_reader_close(reader);
    memory_fold_start_step(&replay->memory);
    write_memory(replay);
}

struct cursor *replay_open(struct feed *feed)
{
    struct replay *replay = xcalloc(1, sizeof *replay);
    replay->cursor = (struct cursor){next_event, close_replay};
    replay->feed = feed;
    replay->reader = spool_read(&feed->intake->spool, feed->first_lane + LANE_BY_TIME);
    replay->needs_record = true;
    replay->now_ns = feed->process.begin_ns;
    step_fold_init(&replay->phases, 0, replay->now_ns);
    take_older_blocks(replay);
    return &replay->cursor;
}
