/* Sums up the operators of one rank, or of a piece of it that lies between the ends of two steps.
 */
#pragma once

#include "analysis/left_open.h"
#include "analysis/operators.h"
#include "base/table_memo.h"
#include "model/nesting.h"

/* Keeps memory bounded when every range has a name of its own. */
#define MAX_OPERATOR_NAMES 100000

enum step_remark { REMARK_LOSSY, REMARK_UNFINISHED, REMARK_PART, REMARK_LEFT_OUT, REMARK_COUNT };

/* What the notes will tell. */
struct operator_remarks {
    struct number_set steps[REMARK_COUNT];
    struct left_open open;
};

struct tally {
    /* Whether a step counts is known only at its end. */
    struct operator_totals pending;
    const char *kind;
    bool is_pending;
    struct operator_totals counted;
    struct operator_totals stepless; /* of a device or an import, outside every step */
};

struct open_call {
    uint32_t tally;
    bool is_open, child_has_same_name;
    bool is_inherited; /* it began before the piece, which knows only its own share of children */
    int64_t children, children_ns;
};

/* One that lies in more than one piece. */
struct crossing_call {
    uint32_t slot;
    struct open_call call;
    int64_t begin_step, ns; /* once it has ended */
};

struct operator_pass {
    struct table *names;
    struct operator_remarks *remarks;
    const struct process *process;
    const struct selection *selection;
    bool is_imported;
    /* Either may be NULL. */
    void (*take_collective)(void *context, const struct event *event);
    void (*tell)(void *context, int64_t time_ns);
    void *context;

    struct tally *tallies; /* by name and side */
    uint32_t *pending;
    size_t tally_capacity, pending_count, pending_capacity;
    struct nesting operators, runtime_calls; /* apart, so that neither takes from the other */
    struct open_call *calls;                 /* by slot */
    size_t call_capacity;
    struct number_set steps;
    int64_t open_step, last_ended_step, last_ended_ns;
    bool open_step_is_detailed, open_step_uses_device;

    /* Of a piece that follows another. */
    bool follows, assumed_earlier_steps;
    bool needs_earlier_sums; /* so its own cannot be used */
    int64_t earlier_step;    /* the last that ended before it */
    struct crossing_call *crossing;
    size_t crossing_count, crossing_capacity;

    struct table_memo memo;
};

void operator_pass_init(struct operator_pass *pass, struct table *names,
                        struct operator_remarks *remarks, const struct source *source,
                        const struct process *process, const struct selection *selection);
/* Up to the first end of `last_step` or of a later one. False if the cursor ends first. */
bool operator_pass_read(struct operator_pass *pass, struct cursor *cursor, int64_t last_step);
void operator_pass_free(struct operator_pass *pass);

/* These are for the end of a step. Two passes with one fingerprint would go on alike. */
uint64_t operator_pass_fingerprint(const struct operator_pass *pass);
/* Forgets the sums so far, which are another piece's. */
void operator_pass_begin_piece(struct operator_pass *pass);
/* Adds the calls that are still open to `crossing`. */
void operator_pass_end_piece(struct operator_pass *pass);
/* For a pass that joins pieces, before it has the steps of this one. */
void operator_pass_take_crossing(struct operator_pass *pass, struct crossing_call crossing);

struct tally *operator_pass_tally(struct operator_pass *pass, uint32_t index);
void operator_totals_add(struct operator_totals *to, struct operator_totals more);
void operator_remarks_free(struct operator_remarks *remarks);
