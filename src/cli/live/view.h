/*
 * A running job as it stands: each rank's recent figures, and the findings with their changes.
 * Numbers that are not known are -1. A look costs no more after weeks than after an hour.
 */
#pragma once

#include "analysis/findings.h"
#include "model/parts.h"
#include "model/source.h"

#define LIVE_POOLS 8
#define REDACTED_RUN "run-1"

struct overview;
struct scrubber;

enum live_state {
    LIVE_STARTING, /* no step has ended yet */
    LIVE_RUNNING,
    LIVE_STALLED,
    LIVE_SILENT, /* its record has stopped without an end, as when its node dies */
    LIVE_ENDED,
    LIVE_FAILED,
    LIVE_STATE_COUNT
};

struct live_rank {
    int64_t rank, pid;
    char host[72], device[16];
    bool is_own; /* of the view's `launch`, or of any if it has none */
    enum live_state state;
    int64_t last_step, last_step_end_ns; /* the time is on its node's clock */
    int64_t stalled_ns, lost_events;

    /* Over its last few steps; where there are others, not those that are detailed or warm up. */
    int64_t recent_steps, median_step_ns, mean_step_ns;
    /* Means, each adding up to the step. The collective wait is the part of that activity. */
    int64_t phase_ns[PHASE_COUNT], part_ns[PART_COUNT];

    struct pool_totals pools[LIVE_POOLS]; /* at the last step's end */
    size_t pool_count;
    int64_t rss_bytes;

    struct rank_trail *trail; /* what the next look goes on from */
};

struct live_finding {
    struct finding finding; /* as last seen; `resolved` is its state */
    bool has_changed;       /* by the last look: it is new, or its state is */
    struct sightings *sightings;
};

/* Zeroed but for the first part is ready. */
struct live_view { /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning */
    const char *path;
    const char *launch;  /* follows the attempts of this launch; NULL for the newest of any */
    bool judges;         /* without it there are no findings, and looks are cheap */
    double duty;         /* the share of one core that looks may take; 0 for no limit */
    _Atomic bool is_cut; /* another thread sets it to end a look early, to no effect */
    bool is_ending;      /* the launch has ended, so the next look is the last */
    size_t workers;      /* processes that may share the last look */
    int64_t most_bytes;  /* of a larger run, the last look reads only a window; 0 for no limit */
    struct scrubber *scrubber; /* NULL unless the run is to be redacted */
    /* May be NULL. After the run's last look. There is an `overview` if that read all of it. */
    void (*take_report)(struct live_view *view, const struct source *source,
                        const struct overview *overview);

    bool has_begun; /* the run could be opened. If not, `failure` says why */
    struct error failure;
    int64_t attempt;      /* from 1 */
    char attempt_key[64]; /* the same for every reader, and after older attempts have gone */
    struct attempt span;  /* its times and exit status */
    bool is_over;         /* this was the attempt's last look */
    bool has_successor;   /* and the next look is at a later attempt */
    int64_t world_size;
    struct live_rank *ranks; /* in order */
    size_t rank_count;
    struct live_finding *findings; /* worst first; a resolved one stays */
    size_t finding_count;
    /* On CLOCK_MONOTONIC: a look before this would exceed the duty, or even that of urgent ones. */
    int64_t earliest_ns, soonest_ns;
    bool is_in_doubt; /* a hang or a death awaits a second look */
    bool is_unsure;   /* a record looks old, and only time tells whether its clock is behind */

    struct view_memory *memory;
};

void live_look(struct live_view *view);
/* Leaves it ready to start afresh. */
void live_view_free(struct live_view *view);
const char *live_state_name(enum live_state state);
