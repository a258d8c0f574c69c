/*
 * Chooses the one that publishes, among the launches on a node that were given the same run,
 * address and file. The job's judge goes first, as only it knows the findings.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct seat {
    uint64_t key;
    int held, claim; /* sockets, whose abstract names go away with their owner; else -1 */
};

struct seat seat_make(const char *key);
/* Takes it if it is free. False if another has it, or a judge waits for it to be left. */
bool seat_is_ours(struct seat *seat, bool judges);
void seat_leave(struct seat *seat);
void seat_close(struct seat *seat);
/* Keeps the others from the file until the result, unless it is -1, is closed. */
int seat_lock_file(const struct seat *seat);
