#include "probes/mpi/communicators.h"

#include <stdio.h>
#include <stdlib.h>

#include "probes/mpi/entry.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"

HANDLE_TABLE(communicators, struct communicator);

bool mpi_communicator(word argument, struct communicator *found)
{
    static _Atomic bool noted;
    word handle = mpi_handle(argument);
    if (handles_get(&communicators, handle, found))
        return found->group != NULL;
    if (handle != mpi.no_communicator && !noted && !atomic_exchange(&noted, true))
        recorder_note("The calls of an MPI communicator are not recorded: it joins two groups, or "
                      "was made where steptrace does not see it, as in Fortran.");
    return false;
}

static void forget(word handle)
{
    struct communicator old;
    if (handles_take(&communicators, handle, &old))
        collective_group_release(old.group);
}

static void remember(word handle, struct collective_group *group, int size, int own_place)
{
    if (!handles_put(&communicators, handle, &(struct communicator){group, size, own_place}))
        collective_group_release(group);
}

/* A process that is alone in its MPI may be one rank of a job that does not use it. */
static int adopt_rank(int rank, int size)
{
    struct process_facts *facts = recorder_edit_facts();
    settings_read_rank(facts);
    if (size > 1 && facts->rank_source != RANK_FROM_PROCESS_GROUP) {
        facts->rank = rank;
        facts->world_size = size;
        facts->rank_source = RANK_FROM_MPI_WORLD;
    }
    int job_rank = size > 1 ? rank : (int)MAX(facts->rank, 0);
    recorder_release_facts();
    return job_rank;
}

void mpi_communicators_start(void)
{
    int rank = 0, size = 0;
    mpi.Comm_rank(mpi.world, &rank);
    mpi.Comm_size(mpi.world, &size);
    int *ranks = size > 0 ? calloc((size_t)size, sizeof *ranks) : NULL;
    if (!ranks)
        return;
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    ranks[rank] = adopt_rank(rank, size);
    remember(mpi.world, collective_group_open("mpi", "world", ranks, size, rank), size, rank);
    remember(mpi.self, collective_group_open("mpi", "self", &ranks[rank], 1, 0), 1, 0);
    free(ranks);
}

/* Gives the job's ranks of the child's members, to be freed; or NULL. All of it is local. */
static int *members_of(word child, int size, word parent, const struct communicator *known)
{
    word child_group = 0, parent_group = 0;
    int *ranks = calloc(2 * (size_t)size, sizeof *ranks);
    if (!ranks)
        return NULL;
    int *places = ranks + size;
    for (int i = 0; i < size; i++)
        places[i] = i;
    mpi.Comm_group(child, &child_group);
    mpi.Comm_group(parent, &parent_group);
    bool found =
        mpi.Group_translate_ranks(child_group, size, places, parent_group, ranks) == MPI_SUCCEEDED;
    mpi.Group_free(&child_group);
    mpi.Group_free(&parent_group);
    for (int i = 0; found && i < size; i++)
        if ((found = ranks[i] >= 0 && ranks[i] < known->size))
            ranks[i] = collective_group_ranks(known->group)[ranks[i]];
    if (found)
        return ranks;
    free(ranks);
    return NULL;
}

struct making {
    int child_at; /* counted back from the last argument */
    bool same_members, returns_at_once;
    bool members_only; /* the parent's other members take no part */
};

static void add_child(const struct making *making, word child, const char *name, word parent,
                      const struct communicator *known)
{
    int size = known->size, place = known->own_place, *found = NULL;
    if (!making->same_members) {
        mpi.Comm_size(child, &size);
        mpi.Comm_rank(child, &place);
        if (!(found = members_of(child, size, parent, known)))
            return;
    }
    const int *ranks = found ? found : collective_group_ranks(known->group);
    remember(child,
             making->members_only ? collective_group_open_again("mpi", name, ranks, size, place)
                                  : collective_group_open("mpi", name, ranks, size, place),
             size, place);
    free(found);
}

static int record_making(struct mpi_call *call)
{
    const struct making *making = call->function->details;
    word parent = mpi_handle(call->arguments[0]);
    int result = making->returns_at_once ? mpi_forward(call) : mpi_record_wait(call);
    if (result != MPI_SUCCEEDED)
        return result;
    word child = mpi_handle_at(*mpi_from_end(call, making->child_at), 0);
    forget(child);
    struct communicator known;
    if (!mpi_communicator(parent, &known))
        return result;
    char name[2 * COLLECTIVE_MAX_NAME];
    struct text stem = collective_group_name(known.group);
    if (making->members_only) {
        snprintf(name, sizeof name, "%.*s.tag%d", (int)stem.size, stem.data,
                 (int)*mpi_from_end(call, 1));
    } else {
        snprintf(name, sizeof name, "%.*s.%ld", (int)stem.size, stem.data, ++known.children);
        handles_put(&communicators, parent, &known);
    }
    if (child != mpi.no_communicator)
        add_child(making, child, name, parent, &known);
    return result;
}

static int record_freeing(struct mpi_call *call)
{
    /* First, since another thread may get the handle as soon as it is free. */
    word handle = call->arguments[0] ? mpi_handle_at(call->arguments[0], 0) : mpi.world;
    if (handle != mpi.world && handle != mpi.self)
        forget(handle);
    return mpi_forward(call);
}

static const struct making part = {0}, copy = {.same_members = true};
static const struct making later_copy = {1, .same_members = true, .returns_at_once = true};
static const struct making among_members = {.members_only = true};

MPI_FUNCTION(Comm_dup, 2, record_making, &copy)
MPI_FUNCTION(Comm_dup_with_info, 3, record_making, &copy)
MPI_FUNCTION(Comm_idup, 3, record_making, &later_copy)
MPI_FUNCTION(Comm_split, 4, record_making, &part)
MPI_FUNCTION(Comm_split_type, 5, record_making, &part)
MPI_FUNCTION(Comm_create, 3, record_making, &part)
MPI_FUNCTION(Comm_create_group, 4, record_making, &among_members)
MPI_FUNCTION(Cart_create, 6, record_making, &part)
MPI_FUNCTION(Cart_sub, 3, record_making, &part)
MPI_FUNCTION(Graph_create, 6, record_making, &part)
MPI_FUNCTION(Dist_graph_create, 9, record_making, &part)
MPI_FUNCTION(Dist_graph_create_adjacent, 10, record_making, &part)
MPI_FUNCTION(Comm_free, 1, record_freeing, NULL)
MPI_FUNCTION(Comm_disconnect, 1, record_freeing, NULL)
