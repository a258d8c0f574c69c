/* The groups behind HCCL's and NCCL's communicators. */
#pragma once

#include "probes/ccl/library.h"
#include "probes/ccl/torch_groups.h"

struct communicator {
    struct collective_group *group; /* NULL if its calls are not recorded */
    int size, place;
    int device; /* -1 if only its streams tell */
};

/*
 * From the description, if that fits `size` and `place`. Failing that, one of the whole job is
 * called `whole_name`, and any other gives NULL.
 */
struct collective_group *communicator_group(const struct ccl_library *library,
                                            const struct group_description *description,
                                            const char *whole_name, int size, int place);
void communicator_note_unknown(const struct ccl_library *library);

/* Where the description does not fit, the first call may yet tell. */
void communicator_made(const struct ccl_library *library, word handle,
                       const struct group_description *description);
/* Also for one that was not seen being made. */
struct communicator communicator_of(const struct ccl_library *library, word handle);
/* NULL for one that is not known yet. */
const struct collective_group *communicator_known_group(word handle);
/* Gives how many are left. */
unsigned communicator_forget(word handle);
