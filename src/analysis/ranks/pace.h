/* One pass over all ranks at once, which gathers what the analyses of speed work on. */
#pragma once

#include "analysis/ranks/routes.h"
#include "analysis/ranks/sheet.h"

/* Disjoint, and together the step. */
enum step_use {
    STEP_USE_COMPUTE,
    STEP_USE_COMMUNICATION,
    STEP_USE_OVERLAP,
    STEP_USE_IDLE,
    STEP_USE_COUNT
};

struct member_pace {
    /* Over every step that is past start-up and compiles nothing. */
    int64_t steps, ns, forwards, backwards;
    struct part_total {
        int64_t ns, worst_ns;
        int64_t steps, first_step, last_step; /* in which it mattered */
    } parts[PART_COUNT];
    int64_t use_ns[STEP_USE_COUNT];
    int64_t calls, last_arrivals, steps_without_times;

    /* Of sends and receives. */
    uint32_t partners[3];
    size_t partner_count;
    int64_t steps_sending_first, steps_receiving_first;
};

struct pace {
    struct team team;
    struct member_pace *members;
    struct sheet sheet; /* the steps that can be compared: no evaluation, and no operators */
    struct routes routes;
    int64_t matched_calls;
    bool is_on_devices;          /* times are those of devices; see device_laps.h */
    bool has_untimed_devices;    /* their calls were seen only as they were issued */
    int64_t steps_without_times; /* the most on a rank */
    /* May be set. Sees each step whose ranks can be compared, also those that the sheet drops. */
    void (*visit_row)(void *context, const struct row *row);
    void *context;
};

/* `team` must have been filled. */
void pace_read(struct pace *pace);
void pace_free(struct pace *pace);

/* It calls models and never trains them, so a long step may just be a pause between requests. */
bool pace_is_serving(const struct pace *pace);
bool pace_is_stall(const struct pace *pace, double step_ns, double usual_ns);
/* Whether the lap is one of those that `member_pace` counts. */
bool pace_counts(const struct lap *lap);
const char *step_use_name(enum step_use use);
