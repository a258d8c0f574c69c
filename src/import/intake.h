/* What stands behind importer.h and feed.h: all that an import has read. Zeroed is empty. */
#pragma once

#include "base/map.h"
#include "base/spool.h"
#include "import/guessed_groups.h"
#include "import/importer.h"
#include "import/packing.h"

struct fed_step {
    int64_t number, begin_ns, end_ns;
    uint32_t flags;
};

/* The texts are numbers in the intake's `frame_texts`. */
struct fed_frame {
    uint32_t caller, line, native, function, file;
};

/* Each feed has these lanes in the spool. */
enum lane { LANE_BY_TIME, LANE_BY_LINK, LANE_OLDER_BLOCKS, LANE_COUNT };

struct feed {
    struct intake *intake;
    uint32_t first_lane;
    const struct importer *importer; /* the first that fed it, and from where */
    char *path;
    struct process process;
    struct fed_step *steps; /* once finished, in order of time and of number, and disjoint */
    size_t step_count, step_capacity;
    struct table frames;     /* of struct fed_frame; a stack's number is its index plus 1 */
    struct map thread_names; /* to numbers in `frame_texts` */
    uint64_t call_count;
    int64_t epoch_ns;               /* added as events leave */
    int64_t earliest_ns, latest_ns; /* at which an event may begin; 0 and 0 for any time */
    int64_t impossible_times, foreign_times;
    bool has_events, has_lost_stacks, is_dropped;
};

struct intake {
    struct feed **feeds;
    size_t feed_count, feed_capacity;
    struct table keys, texts, frame_texts;
    struct buffer scratch;
    struct spool spool;
    struct guessed_groups groups;
    struct notes *notes;
};

/* Joins launches to their tasks, and makes the steps sound. After it, feeds can be replayed. */
int intake_finish(struct intake *intake, struct error *err);
void intake_free(struct intake *intake);

/* Puts an event into a lane. */
void feed_store(struct feed *feed, enum lane lane, uint64_t key, uint64_t tie,
                const struct packed *packed);
/* For an event that is no span. */
void feed_store_in_time(struct feed *feed, const struct event *event);
/* The three stages of a collective that `packed` holds at its finish. */
void feed_store_stages(struct feed *feed, struct packed packed, int64_t launch_ns, uint32_t thread);
/* NO_STEP outside every step. Only for a finished intake. */
int64_t feed_step_at(const struct feed *feed, int64_t time_ns);
