#include "probes/ccl/communicators.h"

#include <stdio.h>
#include <stdlib.h>

#include "recorder/handles.h"
#include "recorder/recorder.h"

HANDLE_TABLE(communicators, struct communicator);

static struct collective_group *open_whole_job(const char *library, const char *name, int size,
                                               int place)
{
    int *ranks = calloc((size_t)size, sizeof *ranks);
    for (int i = 0; ranks && i < size; i++)
        ranks[i] = i;
    struct collective_group *group =
        ranks ? collective_group_open_again(library, name, ranks, size, place) : NULL;
    free(ranks);
    return group;
}

struct collective_group *communicator_group(const struct ccl_library *library,
                                            const struct group_description *description,
                                            const char *whole_name, int size, int place)
{
    struct process_facts *facts = recorder_edit_facts();
    settings_read_rank(facts);
    int64_t rank = facts->rank, world_size = facts->world_size;
    recorder_release_facts();
    if (place < 0 || place >= size)
        return NULL;
    if (description->count == size && (rank < 0 || description->ranks[place] == rank))
        return collective_group_open_again(library->name, description->name, description->ranks,
                                           size, place);
    /* PyTorch gives each pair that exchanges messages a communicator of its own. */
    if (size == 2 && description->peer >= 0 && rank >= 0) {
        int pair[2];
        pair[place] = (int)rank;
        pair[1 - place] = description->peer;
        char name[sizeof description->name + 8];
        snprintf(name, sizeof name, "%s.pair", description->name);
        return collective_group_open_again(library->name, name, pair, size, place);
    }
    bool is_whole_job = size == MAX(world_size, 1) && place == MAX(rank, 0);
    return is_whole_job ? open_whole_job(library->name, whole_name, size, place) : NULL;
}

void communicator_note_unknown(const struct ccl_library *library)
{
    recorder_note("The calls of a %s communicator are not recorded: it is neither of the whole job "
                  "nor of a torch.distributed group, so its members are unknown.",
                  library->name);
}

static struct communicator describe(const struct ccl_library *library, word handle,
                                    const struct group_description *description)
{
    struct communicator made = {.device = -1};
    if (library->describe(handle, &made))
        made.group = communicator_group(library, description, "world", made.size, made.place);
    return made;
}

static void keep(const struct ccl_library *library, word handle, struct communicator *made)
{
    if (handles_put(&communicators, handle, made))
        return;
    recorder_note("The calls of some %s communicators are not recorded: there are over 4,096.",
                  library->name);
    collective_group_release(made->group);
    made->group = NULL;
}

void communicator_made(const struct ccl_library *library, word handle,
                       const struct group_description *description)
{
    if (!handle)
        return;
    communicator_forget(handle);
    struct communicator made = describe(library, handle, description);
    if (made.group)
        keep(library, handle, &made);
}

struct communicator communicator_of(const struct ccl_library *library, word handle)
{
    struct communicator known = {0};
    if (!handle || handles_get(&communicators, handle, &known) ||
        communicators.storage->count >= MAX_HANDLES)
        return known;
    struct group_description description = torch_group_at_hand();
    known = describe(library, handle, &description);
    free(description.ranks);
    if (!known.group)
        communicator_note_unknown(library);
    keep(library, handle, &known);
    return known;
}

const struct collective_group *communicator_known_group(word handle)
{
    struct communicator known;
    return handle && handles_get(&communicators, handle, &known) ? known.group : NULL;
}

unsigned communicator_forget(word handle)
{
    struct communicator known;
    if (handle && handles_take(&communicators, handle, &known))
        collective_group_release(known.group);
    return communicators.storage->count;
}
