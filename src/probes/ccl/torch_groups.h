/* A communicator knows only its size. The Python code that makes or uses it knows its members. */
#pragma once

#include "ring/collective_record.h"

struct group_description {
    char name[2 * COLLECTIVE_MAX_NAME];
    int *ranks, count; /* none if it is unknown; the caller frees them */
    int peer;          /* within a send or receive, the other end; else -1 */
};

/* The group of torch.distributed's that this thread is making or calling. It takes the GIL. */
struct group_description torch_group_at_hand(void);
/* The same, but only one that it is making. */
struct group_description torch_group_being_made(void);
