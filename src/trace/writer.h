/* Appends one process's events to its files in a run directory. */
#pragma once

#include "base/error.h"
#include "model/process.h"
#include "trace/age.h"
#include "trace/node_directory.h"

#define TRACE_NO_ROOM_TO_AGE "there is no room to age"

struct trace_writer;

/* Borrows `process`, and adds to its lost_events what cannot be written. */
struct trace_writer *trace_writer_open(const char *run_directory, struct process *process,
                                       struct error *err);
/* The same for a process that has files already, with numbers below `segment`. */
struct trace_writer *trace_writer_open_at(const char *run_directory, struct process *process,
                                          uint32_t segment, struct error *err);
/* The events that are in no file yet. */
uint32_t trace_writer_unwritten(const struct trace_writer *writer);
/* Writes AGEING_FILE alone, and stops at its first failure. Borrows `node` too. */
struct trace_writer *trace_writer_open_aged(const struct node_directory *node,
                                            struct process *process, const struct age *age);
/* Before the first event: a span that began in an earlier file. */
void trace_writer_carry(struct trace_writer *writer, const struct event *begin);
void trace_writer_add(struct trace_writer *writer, const struct event *event);
/* Definitions go in blocks of their own, which no reader skips. */
void trace_writer_define(struct trace_writer *writer, const struct frame *frame);
/* From 1. It changes with a new file or a failed write, after which nothing earlier is known. */
uint32_t trace_writer_generation(const struct trace_writer *writer);
/* The latest generation of which something was lost, or 0. */
uint32_t trace_writer_lost_generation(const struct trace_writer *writer);
/* Writes the events so far, and the process's description if more than its end time changed. */
void trace_writer_flush(struct trace_writer *writer);
/* Withdraws the steps so far. Readers put their events in `early_step`. */
void trace_writer_restart_steps(struct trace_writer *writer, int64_t early_step);
/* Whether all that was flushed is now safe on disk. */
bool trace_writer_sync(struct trace_writer *writer);
/* The latest failure to write, or NULL. Writing is tried again with every block. */
const struct error *trace_writer_failure(const struct trace_writer *writer);
/* Does not flush. Accepts NULL. */
void trace_writer_close(struct trace_writer *writer);

/* The most that one file should hold, so that it can be written, and aged within the limit. */
int64_t trace_largest_file(int64_t storage_limit);
