#include "import/intake.h"

#include <stdlib.h>

struct feed *intake_feed(struct intake *intake, struct text key)
{
    uint32_t index = table_add(&intake->keys, key);
    /* A good file must not join what a failed one left, so it takes the next key. */
    while (index < intake->feed_count && intake->feeds[index]->is_dropped)
        index = table_add(&intake->keys, (struct text){(const char *)&index, sizeof index});
    if (index < intake->feed_count)
        return intake->feeds[index];
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it holds pointers */
    ARRAY_RESERVE(intake->feeds, intake->feed_capacity, intake->feed_count + 1);
    struct feed *feed = intake->feeds[intake->feed_count++] = xcalloc(1, sizeof *feed);
    feed->intake = intake;
    feed->first_lane = index * LANE_COUNT;
    process_init(&feed->process);
    feed->process.facts.level = LEVEL_OP;
    feed->process.step_source = STEPS_BY_MARK;
    feed->process.begin_ns = INT64_MAX;
    return feed;
}

struct notes *intake_notes(struct intake *intake)
{
    return intake->notes;
}

/* Each task and collective comes after the launches that share its link and began before its end.
 */
static void join_launches(struct feed *feed)
{
    struct spool_reader *reader = spool_read(&feed->intake->spool, feed->first_lane + LANE_BY_LINK);
    struct event launch = {0};
    uint64_t link = 0;
    for (struct spool_record record; spool_next(reader, &record);) {
        struct packed packed;
        packing_take(&packed, &feed->intake->texts, record.bytes);
        bool is_launched = record.key == link;
        if (packed.event.kind == EVENT_MARK) {
            launch = packed.event;
            link = record.key;
        } else if (packed.event.kind == EVENT_COLLECTIVE) {
            feed_store_stages(feed, packed, is_launched ? launch.time_ns : packed.other_ns,
                              is_launched ? launch.thread : 0);
        } else {
            if (is_launched)
                packed.event.device_task.issuing_step = launch.time_ns;
            feed_store_in_time(feed, &packed.event);
        }
    }
    spool_reader_close(reader);
}

static int by_begin(const void *left, const void *right)
{
    const struct fed_step *a = left, *b = right;
    if (a->begin_ns != b->begin_ns)
        return a->begin_ns < b->begin_ns ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void settle_steps(struct feed *feed)
{
    struct process *process = &feed->process;
    if (!feed->step_count) {
        process->step_source = STEPS_UNKNOWN;
        return;
    }
    qsort(feed->steps, feed->step_count, sizeof *feed->steps, by_begin);
    struct fed_step *last = feed->steps;
    for (size_t i = 1; i < feed->step_count; i++) {
        struct fed_step step = feed->steps[i];
        if (step.number == last->number) {
            last->end_ns = MAX(last->end_ns, step.end_ns);
        } else if (step.number < last->number) {
            process_note(process, "Step numbers go backwards, as when several recordings are read "
                                  "as one. The later ones are not counted as steps.");
        } else {
            last->end_ns = MIN(last->end_ns, step.begin_ns);
            *++last = step;
        }
    }
    feed->step_count = (size_t)(last - feed->steps) + 1;
}

static void finish_feed(struct feed *feed)
{
    struct process *process = &feed->process;
    process->begin_ns = MIN(process->begin_ns, process->end_ns);
    if (feed->impossible_times)
        process_note(process, "%s event%s with negative, reversed or absurd times %s left out.",
                     count_label(feed->impossible_times).text, plural(feed->impossible_times),
                     feed->impossible_times == 1 ? "is" : "are");
    if (feed->foreign_times)
        process_note(process,
                     "%s event%s from over a day outside the session that the file records %s left "
                     "out.",
                     count_label(feed->foreign_times).text, plural(feed->foreign_times),
                     feed->foreign_times == 1 ? "is" : "are");
    if (feed->has_lost_stacks)
        process_note(process, "There are so many stacks that some lack their inner calls.");
    if (!feed->has_events || feed->is_dropped)
        return;
    if (feed->epoch_ns < 0 || !time_is_plausible(saturating_add(process->end_ns, feed->epoch_ns)))
        feed->epoch_ns = 0;
    settle_steps(feed);
    join_launches(feed);
}

int intake_finish(struct intake *intake, struct error *err)
{
    if (spool_flush(&intake->spool, err) < 0)
        return -1;
    for (size_t i = 0; i < intake->feed_count; i++)
        finish_feed(intake->feeds[i]);
    return spool_flush(&intake->spool, err);
}

void intake_free(struct intake *intake)
{
    for (size_t i = 0; i < intake->feed_count; i++) {
        struct feed *feed = intake->feeds[i];
        free(feed->path);
        free(feed->steps);
        table_free(&feed->frames);
        map_free(&feed->thread_names);
        free(feed);
    }
    free(intake->feeds);
    table_free(&intake->keys);
    table_free(&intake->texts);
    table_free(&intake->frame_texts);
    buffer_free(&intake->scratch);
    guessed_groups_free(&intake->groups);
    spool_free(&intake->spool);
}
