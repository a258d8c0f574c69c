#include "import/intake.h"
#include "model/tasks.h"

#define MAX_FRAME_TEXT 1024
#define MAX_FRAME_TEXT_BYTES (32 << 20)
#define MAX_NAMED_THREADS 65536
#define MAX_STEPS (1 << 22)
/* More than any time zone, or any step of a clock. */
#define SESSION_MARGIN_NS (NS_PER_SECOND * 24 * 3600)
/* Apart from the numbers that importers give their calls. */
#define OWN_CALL (1ULL << 63)
/* At one time, spans begin before other events, and the longer first. */
#define TIE_AFTER_SPANS UINT64_MAX

struct process *feed_process(struct feed *feed)
{
    return &feed->process;
}

static uint32_t keep_text(struct feed *feed, struct text text)
{
    text.size = MIN(text.size, MAX_FRAME_TEXT);
    return table_add(&feed->intake->frame_texts, text.size ? text : text_of(""));
}

static bool has_room_for_texts(const struct feed *feed)
{
    return feed->intake->frame_texts.bytes.size < MAX_FRAME_TEXT_BYTES;
}

void feed_name_thread(struct feed *feed, uint32_t thread, struct text name)
{
    if (feed->thread_names.count < MAX_NAMED_THREADS && has_room_for_texts(feed))
        *map_at(&feed->thread_names, thread) = keep_text(feed, name);
}

uint32_t feed_stack(struct feed *feed, const struct frame *frame)
{
    if (!has_room_for_texts(feed)) {
        feed->has_lost_stacks = true;
        return frame->caller;
    }
    struct fed_frame fed = {frame->caller, frame->line, frame->native};
    fed.function = keep_text(feed, frame->function);
    fed.file = keep_text(feed, frame->file);
    struct text key = {(const char *)&fed, sizeof fed};
    uint32_t index = feed->frames.count < MAX_STACKS - 1 ? table_add(&feed->frames, key)
                                                         : table_find(&feed->frames, key);
    feed->has_lost_stacks |= index == TABLE_MISSING;
    return index == TABLE_MISSING ? frame->caller : index + 1;
}

/* Widens the process's time. False, and counted, if the times cannot be. */
static bool take_times(struct feed *feed, int64_t begin_ns, int64_t end_ns)
{
    struct process *process = &feed->process;
    if (!time_is_plausible(begin_ns) || !time_is_plausible(end_ns) || end_ns < begin_ns) {
        feed->impossible_times++;
        return false;
    }
    if (feed->latest_ns && (begin_ns < feed->earliest_ns || begin_ns > feed->latest_ns)) {
        feed->foreign_times++;
        return false;
    }
    process->begin_ns = MIN(process->begin_ns, begin_ns);
    process->end_ns = MAX(process->end_ns, end_ns);
    feed->has_events = true;
    return true;
}

static void notice_device(struct feed *feed, struct device device)
{
    if (device.kind != DEVICE_CPU && !*feed->process.device)
        STRING_COPY(feed->process.device, device_label(device).text);
}

void feed_set_epoch(struct feed *feed, int64_t epoch_ns)
{
    feed->epoch_ns = epoch_ns;
}

void feed_set_session(struct feed *feed, int64_t begin_ns, int64_t end_ns)
{
    if (!time_is_plausible(begin_ns) || !time_is_plausible(end_ns) || end_ns < begin_ns)
        return;
    feed->earliest_ns = begin_ns - SESSION_MARGIN_NS;
    feed->latest_ns = end_ns + SESSION_MARGIN_NS;
}

int64_t feed_step_count(const struct feed *feed)
{
    return (int64_t)feed->step_count;
}

void feed_step(struct feed *feed, int64_t number, int64_t begin_ns, int64_t end_ns)
{
    if (number < 0 || !step_is_plausible(number) || feed->step_count == MAX_STEPS)
        return process_note(&feed->process, "Steps with impossible numbers are left out.");
    if (!take_times(feed, begin_ns, end_ns))
        return;
    ARRAY_RESERVE(feed->steps, feed->step_capacity, feed->step_count + 1);
    feed->steps[feed->step_count++] = (struct fed_step){number, begin_ns, end_ns};
}

void feed_step_with_gaps(struct feed *feed, int64_t number, int64_t begin_ns, int64_t end_ns)
{
    size_t index = feed->step_count;
    feed_step(feed, number, begin_ns, end_ns);
    if (index < feed->step_count)
        feed->steps[index].flags = STEP_LOST_EVENTS;
}

int64_t feed_step_at(const struct feed *feed, int64_t time_ns)
{
    size_t low = 0, high = feed->step_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (feed->steps[middle].begin_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NO_STEP;
    const struct fed_step *step = &feed->steps[low - 1];
    return time_ns < step->end_ns || step->end_ns == feed->process.end_ns ? step->number : NO_STEP;
}

void feed_store(struct feed *feed, enum lane lane, uint64_t key, uint64_t tie,
                const struct packed *packed)
{
    struct intake *intake = feed->intake;
    intake->scratch.size = 0;
    packing_put(packed, &intake->texts, &intake->scratch);
    spool_add(&intake->spool, feed->first_lane + lane,
              (struct spool_record){key, tie, buffer_text(&intake->scratch)});
}

void feed_store_in_time(struct feed *feed, const struct event *event)
{
    feed_store(feed, LANE_BY_TIME, (uint64_t)event->time_ns, TIE_AFTER_SPANS,
               &(struct packed){*event});
}

void feed_span(struct feed *feed, uint32_t thread, const struct span *span, int64_t end_ns)
{
    bool is_open = end_ns == END_UNKNOWN;
    if (!take_times(feed, span->begin_ns, is_open ? span->begin_ns : end_ns))
        return;
    struct packed packed = {{EVENT_SPAN_BEGIN, thread, .time_ns = span->begin_ns, .span = *span},
                            is_open ? span->begin_ns : end_ns};
    packed.event.span.begin_ns = packed.event.span.begin_step = packed.event.span.slot = 0;
    packed.event.span.flags |= is_open ? SPAN_STILL_OPEN : 0;
    uint64_t tie = is_open ? 0 : (uint64_t)(INT64_MAX - end_ns);
    /* A phase holds an operator or range that is just as long. */
    feed_store(feed, LANE_BY_TIME, (uint64_t)span->begin_ns, tie + (span->kind != SPAN_PHASE),
               &packed);
    if (span->kind == SPAN_DEVICE_API && span->link)
        feed_store(feed, LANE_BY_LINK, span->link, (uint64_t)span->begin_ns,
                   &(struct packed){{EVENT_MARK, thread, .time_ns = span->begin_ns}});
}

static void take_task(struct feed *feed, struct event event)
{
    struct device_task *task = &event.device_task;
    if (time_is_plausible(task->begin_ns) && event.time_ns < task->begin_ns) {
        event.time_ns = task->begin_ns;
        task->time_is_doubtful = true;
    }
    if (!take_times(feed, task->begin_ns, event.time_ns))
        return;
    feed->process.doubtful_times += task->time_is_doubtful != 0;
    notice_device(feed, task->device);
    /* Until the replay, this holds the time of its launch. */
    task->issuing_step = task->begin_ns;
    if (task->link)
        feed_store(feed, LANE_BY_LINK, task->link, (uint64_t)event.time_ns,
                   &(struct packed){event});
    else
        feed_store_in_time(feed, &event);
}

void feed_event(struct feed *feed, const struct event *event)
{
    if (event->kind == EVENT_DEVICE_TASK)
        return take_task(feed, *event);
    int64_t begin_ns =
        event->kind == EVENT_SYSTEM_CALL ? event->system_call.begin_ns : event->time_ns;
    if (!take_times(feed, begin_ns, event->time_ns))
        return;
    if (event->kind == EVENT_ALLOCATE)
        notice_device(feed, event->allocation.pool.device);
    else if (event->kind == EVENT_COLLECTIVE)
        notice_device(feed, event->collective.device);
    feed_store_in_time(feed, event);
}

void feed_store_stages(struct feed *feed, struct packed packed, int64_t launch_ns, uint32_t thread)
{
    int64_t times[] = {MIN(launch_ns, packed.other_ns), packed.other_ns, packed.event.time_ns};
    packed.event.thread = thread;
    packed.event.collective.call = OWN_CALL | feed->call_count++;
    for (uint32_t stage = COLLECTIVE_ISSUED; stage <= COLLECTIVE_FINISHED; stage++) {
        packed.event.collective.stage = stage;
        packed.event.time_ns = times[stage];
        feed_store_in_time(feed, &packed.event);
    }
}

void feed_device_collective(struct feed *feed, const struct collective *call, uint64_t link,
                            int64_t begin_ns, int64_t end_ns)
{
    if (!take_times(feed, begin_ns, end_ns))
        return;
    notice_device(feed, call->device);
    struct packed packed = {{EVENT_COLLECTIVE, .time_ns = end_ns, .collective = *call}, begin_ns};
    if (link)
        feed_store(feed, LANE_BY_LINK, link, (uint64_t)end_ns, &packed);
    else
        feed_store_stages(feed, packed, begin_ns, 0);
}

void feed_guess_members(struct feed *feed, struct text group)
{
    guessed_groups_add(&feed->intake->groups, group, feed->first_lane / LANE_COUNT);
}

void feed_reserved(struct feed *feed, int64_t time_ns, struct pool_id pool, int64_t bytes)
{
    if (bytes >= 0)
        feed_event(feed, &(struct event){EVENT_POOL, .time_ns = time_ns,
                                         .pool = {pool, .reserved_bytes = bytes}});
}

void feed_older_block(struct feed *feed, const struct allocation *block)
{
    notice_device(feed, block->pool.device);
    feed->has_events = true;
    feed_store(feed, LANE_OLDER_BLOCKS, 0, 0,
               &(struct packed){{EVENT_ALLOCATE, .allocation = *block}});
}
