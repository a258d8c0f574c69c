/*
 * One node's part of a run. Every program that writes there draws on one count of the room in use,
 * in the file `usage`, before it writes. So the limit holds at every instant, whoever else writes.
 * Files are reached through the open directory, and never through a link.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

#define USAGE_FILE "usage"
#define AGEING_FILE "ageing.part"
#define NODE_NO_ROOM 1

/* How much of the limit a write may fill, in 64ths. What is left is for those further down. */
enum claim { CLAIM_EVENTS = 56, CLAIM_DESCRIPTION = 58, CLAIM_AGEING = 63, CLAIM_ALL = 64 };

struct node_directory {
    int fd, usage_fd;
    int64_t limit; /* 0 for none */
    char *path;
};

struct node_usage {
    int64_t bytes, files;
    int64_t granted; /* ever, which tells a recount what came while it counted */
    int64_t removed_processes, removed_files;
};

struct node_file {
    char name[56];
    int64_t size, written_ns;
    bool is_writing; /* its process may add to its files */
};

struct node_files {
    struct node_file *items;
    size_t count, capacity;
};

/* RUN/host, or if another machine of that name has it, RUN/host+boot. For the caller to free. */
char *node_directory_path(const char *run_directory, const char *host);
/* Makes the directory if need be. On failure there is nothing to close. */
int node_directory_open(struct node_directory *node, const char *run_directory, const char *host,
                        int64_t limit, struct error *err);
void node_directory_close(struct node_directory *node);

/* What a file of this size takes from the limit. */
int64_t node_file_cost(int64_t size);
/*
 * Appends to a file that holds `*size` bytes, and creates it as `name` if `*fd` is -1. Gives 0,
 * NODE_NO_ROOM under the limit, or -1 with errno set. A failure leaves no part of `bytes`.
 */
int node_directory_append(struct node_directory *node, const char *name, int *fd, off_t *size,
                          struct text bytes, enum claim claim);

/* Until it is closed, others see that the files with this stem are being written. */
void node_directory_mark_writing(struct node_directory *node, struct text stem);

/* A glance, without the lock. Zeros if it cannot be read. */
struct node_usage node_directory_usage(const struct node_directory *node);
/* The same by the directory's path, for readers. */
struct node_usage node_usage_read(const char *path);

/* Only one at a time may remove and replace files, or recount. False if another is at it. */
bool node_directory_begin_tending(struct node_directory *node);
void node_directory_end_tending(struct node_directory *node);
/* Corrects the count by what is there. Replaces `files`, unless it is NULL, with the trace files.
 */
int node_directory_recount(struct node_directory *node, struct node_files *files);
/* Adds to each figure. */
void node_directory_adjust(struct node_directory *node, struct node_usage change);
