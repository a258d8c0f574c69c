/*
 * Chooses one judge among the launches of a job that share a directory. The judge rewrites a small
 * file each second. Whoever sees it stand still, by its own clock, creates the next: of those who
 * try, O_EXCL lets one succeed. Launches whose directories are not shared each get one of their
 * own.
 */
#pragma once

#include "base/buffer.h"

/* Within the run. Readers pass over it, as its name starts with a dot. */
#define LIVE_FOLDER ".live"

enum lease_state {
    LEASE_OURS,
    LEASE_UNPROVEN, /* another's, which has shown no sign of life since the last call */
    LEASE_ALIVE,
    LEASE_SETTLED, /* its last holder has judged the end of `launch` */
};

struct lease;

/* `launch` is borrowed. */
struct lease *lease_open(const char *run_directory, const char *job, const char *launch);
/* Takes it if it is free or has lapsed. If no file can be written, it is ours too. */
enum lease_state lease_try(struct lease *lease);
/* `judged` may be NULL. */
void lease_give_up(struct lease *lease, const struct buffer *judged);
/* Adds a launch to `judged`. */
void lease_list_launch(struct buffer *judged, const char *launch);
/* Gives it up too. Accepts NULL. */
void lease_close(struct lease *lease);

/* A launch that ends leaves word, so that a judge who is also leaving looks once more. */
void lease_tell_of_end(const struct lease *lease);
/* It changes with each such word. */
uint64_t lease_last_end(const struct lease *lease);
