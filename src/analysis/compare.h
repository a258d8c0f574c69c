/* What differs between two runs, or two steps: memory, time and settings. */
#pragma once

#include "model/source.h"

enum side { SIDE_A, SIDE_B, SIDE_COUNT };
enum compare_by { BY_OPERATOR, BY_KERNEL, BY_STACK, COMPARE_BY_COUNT };
enum change { CHANGE_NONE, CHANGE_INSERTED, CHANGE_REMOVED, CHANGE_CHANGED, CHANGE_COUNT };

/* In place of a step's number: any steady one, and the process from start to end. */
#define ANY_STEP (-2)
#define WHOLE_RUN (-3)
/* The index of the empty text in `texts`. */
#define NO_TEXT 0

struct compare_request {
    struct compared_run {
        struct source *source;
        const struct selection *selection; /* the ranks, and where a steady step may lie */
        int64_t step;                      /* or ANY_STEP */
    } runs[SIDE_COUNT];
    enum compare_by by;
    bool in_sequence; /* a row for each entry, in order; otherwise equal ones share a row */
};

struct amounts {
    int64_t allocated_bytes, kept_bytes, ns;
    /* At the end and at the peak, older blocks included. Not known of an operator. */
    int64_t live_bytes, peak_bytes;
};

struct compare_row {
    /* Rows that agree up to `count` are one. Texts are indexes in `texts`. */
    int64_t rank;
    uint32_t change, name, within, where, shapes[SIDE_COUNT];
    int64_t count;
    uint32_t position[SIDE_COUNT]; /* of its first entry, from 1; 0 if not in a sequence */
    bool timed;
    struct amounts sides[SIDE_COUNT];
};

struct compared_rank {
    int64_t rank, steps[SIDE_COUNT];
    enum compare_by by;
    struct amounts totals[SIDE_COUNT];
    int64_t entries[CHANGE_COUNT];
};

struct changed_setting {
    uint32_t name, values[SIDE_COUNT];
};

struct row_list {
    struct compare_row *rows;
    size_t count, capacity;
    struct table keys;
};

struct comparison {
    struct table texts;
    struct compared_rank *ranks;
    size_t rank_count, rank_capacity;
    struct amounts totals[SIDE_COUNT]; /* of all ranks */
    bool has_clock;                    /* without one on both sides, times mean nothing */
    bool has_memory[SIDE_COUNT];
    /* The largest difference in memory comes first, unless the rows are in sequence. */
    struct row_list rows;
    struct row_list lines; /* source lines whose memory differs; `where` alone names them */
    struct changed_setting *settings;
    size_t setting_count, setting_capacity;
    struct notes notes; /* with those of both sources */
};

/* Fails if a rank or step was not recorded. The comparison must be freed either way. */
int comparison_make(struct comparison *comparison, const struct compare_request *request,
                    struct error *err);
void comparison_free(struct comparison *comparison);

const char *side_name(enum side side);
const char *compare_by_name(enum compare_by by);
const char *change_name(enum change change);

static inline bool row_has_side(const struct compare_row *row, enum side side)
{
    return row->change != (side == SIDE_A ? CHANGE_INSERTED : CHANGE_REMOVED);
}

static inline void amounts_add(struct amounts *to, struct amounts more)
{
    to->allocated_bytes = saturating_add(to->allocated_bytes, more.allocated_bytes);
    to->kept_bytes = saturating_add(to->kept_bytes, more.kept_bytes);
    to->ns = saturating_add(to->ns, more.ns);
    to->live_bytes = saturating_add(to->live_bytes, more.live_bytes);
    to->peak_bytes = saturating_add(to->peak_bytes, more.peak_bytes);
}

/* B less A. No amount is negative, so this cannot overflow. */
static inline struct amounts amounts_difference(const struct amounts sides[SIDE_COUNT])
{
    const struct amounts *a = &sides[SIDE_A], *b = &sides[SIDE_B];
    return (struct amounts){b->allocated_bytes - a->allocated_bytes, b->kept_bytes - a->kept_bytes,
                            b->ns - a->ns, b->live_bytes - a->live_bytes,
                            b->peak_bytes - a->peak_bytes};
}

/* How much memory differs, by all measures together. */
int64_t memory_distance(const struct amounts sides[SIDE_COUNT]);
