#include "import/snapshot/annotations.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/number_list.h"

#define STEP_MARK "ProfilerStep#"
#define OPTIMIZER_RANGE "Optimizer.step#"
#define MAX_NAME_SIZE 1024

enum key { STAGE, NAME, TIME_US, KEY_COUNT };

struct range {
    struct text name;
    int64_t begin_ns, end_ns;
    size_t outer; /* the open one of the same name, from 1 */
};

struct ranges {
    struct range *items;
    size_t count;
};

/* They name no thread, so an end closes the latest range of its name. */
static struct ranges match_ranges(struct pickle *pickle, pickle_value list)
{
    const pickle_value keys[KEY_COUNT] = {pickle_word(pickle, "stage"), pickle_word(pickle, "name"),
                                          pickle_word(pickle, "time_us")};
    pickle_value start = pickle_word(pickle, "START"), end = pickle_word(pickle, "END");
    struct pickle_items items = {0};
    struct map open = {0};
    pickle_list(pickle, list, &items);
    struct ranges ranges = {xcalloc(items.count, sizeof *ranges.items)};
    for (size_t i = 0; i < items.count; i++) {
        pickle_value values[KEY_COUNT];
        pickle_find(pickle, items.values[i], keys, KEY_COUNT, values);
        int64_t time_ns = snapshot_time_ns(pickle, values[TIME_US]);
        uint64_t *latest = map_at(&open, values[NAME]);
        if (time_ns >= 0 && values[STAGE] == start) {
            struct text name = pickle_text(pickle, values[NAME]);
            name.size = MIN(name.size, MAX_NAME_SIZE);
            ranges.items[ranges.count++] = (struct range){name, time_ns, END_UNKNOWN, *latest};
            *latest = ranges.count;
        } else if (time_ns >= 0 && values[STAGE] == end && *latest) {
            struct range *range = &ranges.items[*latest - 1];
            range->end_ns = MAX(time_ns, range->begin_ns);
            *latest = range->outer;
        }
    }
    free(items.values);
    map_free(&open);
    return ranges;
}

static int64_t marked_step(const struct range *range)
{
    if (!text_starts_with(range->name, STEP_MARK) || range->end_ns == END_UNKNOWN)
        return -1;
    char digits[24];
    size_t skipped = strlen(STEP_MARK);
    text_copy(digits, sizeof digits,
              (struct text){range->name.data + skipped, range->name.size - skipped});
    return number_parse(digits);
}

static bool feed_marked_steps(struct feed *feed, struct ranges ranges, int64_t begin_ns)
{
    bool found = false;
    for (const struct range *at = ranges.items; at < ranges.items + ranges.count; at++) {
        if (at->begin_ns >= begin_ns && marked_step(at) >= 0) {
            feed_step(feed, marked_step(at), at->begin_ns, at->end_ns);
            feed_process(feed)->step_source = STEPS_BY_MARK;
            found = true;
        }
    }
    return found;
}

/* Of several optimizers, the first to come counts, and one that it wraps does not. */
static void feed_optimizer_steps(struct feed *feed, struct ranges ranges, int64_t begin_ns)
{
    const struct range *first = NULL;
    int64_t number = 0;
    for (const struct range *at = ranges.items; at < ranges.items + ranges.count; at++) {
        if (!text_starts_with(at->name, OPTIMIZER_RANGE) || at->begin_ns < begin_ns ||
            at->end_ns == END_UNKNOWN || (first && !text_equal(at->name, first->name)))
            continue;
        first = first ? first : at;
        feed_step(feed, ++number, begin_ns, at->end_ns);
        begin_ns = at->end_ns;
    }
    if (!number)
        return;
    feed_process(feed)->step_source = STEPS_BY_OPTIMIZER;
    process_note(feed_process(feed), "Steps count from the start of the snapshot's history, so "
                                     "step 1 may be only the end of a step.");
}

void annotations_feed(struct feed *feed, struct snapshot *snapshot, int64_t begin_ns)
{
    struct ranges ranges = match_ranges(&snapshot->pickle, snapshot->annotations);
    for (const struct range *at = ranges.items; at < ranges.items + ranges.count; at++) {
        struct span span = {.kind = SPAN_RANGE, .name = at->name, .begin_ns = at->begin_ns};
        if (text_starts_with(at->name, OPTIMIZER_RANGE)) {
            span.kind = SPAN_PHASE;
            span.phase = PHASE_OPTIMIZER;
        }
        if (at->begin_ns >= begin_ns && marked_step(at) < 0)
            feed_span(feed, 0, &span, at->end_ns);
    }
    if (!feed_marked_steps(feed, ranges, begin_ns))
        feed_optimizer_steps(feed, ranges, begin_ns);
    free(ranges.items);
}
