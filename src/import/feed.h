/*
 * Where an importer puts what it reads of one process, in any order and in bounded memory. Sorting,
 * slots, steps, phases and memory totals are worked out here. Texts are copied. Times are ns.
 */
#pragma once

#include "model/process.h"

/* For a collective whose file gives no number: it is counted in the order of issue. */
#define SEQUENCE_BY_ORDER (-2)
/* For a span that the file leaves open. */
#define END_UNKNOWN (-1)

struct feed;

/*
 * The importer fills in what it knows: facts.rank, facts.world_size, facts.framework, host, id.pid,
 * title, and notes through process_note(). facts.level starts as LEVEL_OP, which makes every step
 * detailed; a file without operators and kernels sets LEVEL_STEP. step_source starts as by mark.
 */
struct process *feed_process(struct feed *feed);
void feed_name_thread(struct feed *feed, uint32_t thread, struct text name);
/* `frame.caller` plus this call; `frame.stack` is ignored. Equal stacks get one number. */
uint32_t feed_stack(struct feed *feed, const struct frame *frame);

/* All its times, earlier and later ones too, count from here. For a file that says so last. */
void feed_set_epoch(struct feed *feed, int64_t epoch_ns);
/* When the file says that it was recorded. Later events from over a day away are left out. */
void feed_set_session(struct feed *feed, int64_t begin_ns, int64_t end_ns);
int64_t feed_step_count(const struct feed *feed);

/* Steps may have gaps between them, in time and in number. There may be none. */
void feed_step(struct feed *feed, int64_t number, int64_t begin_ns, int64_t end_ns);
/* One of which the files lack a part, such as its collectives. Ranks are not compared in it. */
void feed_step_with_gaps(struct feed *feed, int64_t number, int64_t begin_ns, int64_t end_ns);
/*
 * `slot` and `begin_step` are ignored, and so is `phase` but for a SPAN_PHASE. A SPAN_DEVICE_API
 * with a `link` launched the tasks with that link. A SPAN_FUNCTION's `stack` is its caller's, and
 * its `link` may be the stack that holds the function too.
 */
void feed_span(struct feed *feed, uint32_t thread, const struct span *span, int64_t end_ns);
/*
 * A mark, allocation, free, failed request, device task, counter, sample, system call or stage of a
 * collective. Events of one time keep their order. `step` and `issuing_step` are ignored, and so
 * are the size and stack of a free. A request without a stack gets that of its thread's innermost
 * SPAN_FUNCTION.
 */
void feed_event(struct feed *feed, const struct event *event);
/*
 * A whole collective that ran on a device. It was issued at the launch with this link, or else at
 * `begin_ns`. `stage` and `call` are ignored. Its task is fed apart.
 */
void feed_device_collective(struct feed *feed, const struct collective *call, uint64_t link,
                            int64_t begin_ns, int64_t end_ns);
/*
 * Calls in this group that have a `sequence` and no `members` get as members all the ranks whose
 * feeds have said this.
 */
void feed_guess_members(struct feed *feed, struct text group);
/* From this time on, the pool holds so much of its device's memory. */
void feed_reserved(struct feed *feed, int64_t time_ns, struct pool_id pool, int64_t bytes);
/* Leaves a block out of the bytes allocated: it was live before the file began. */
void feed_older_block(struct feed *feed, const struct allocation *block);
