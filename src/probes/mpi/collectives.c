/* MPI's collectives, under the names that torch.distributed has for them. */
#include "probes/mpi/communicators.h"
#include "probes/mpi/requests.h"

/* How the counts of a buffer are given. */
enum counting {
    NO_BUFFER,
    UNCOUNTED,
    ONE_COUNT,
    ONE_COUNT_FOR_EACH, /* member */
    OWN_OF_COUNTS,
    ALL_COUNTS,
    ALL_COUNTS_AND_TYPES,
};

struct buffer_places {
    enum counting counting;
    int count_at, type_at;
};

/* The communicator comes last but for a request, and a root just before it. */
struct kind {
    const char *operation;
    enum collective_pattern pattern;
    bool has_root;
    struct buffer_places measured;
    struct buffer_places in_place; /* measured instead, if the buffer before the count says so */
    int argument_count;            /* of the blocking function */
};

static int64_t sum_counts(const struct mpi_call *call, struct buffer_places places, int size)
{
    const int *counts = (const int *)call->arguments[places.count_at];
    word types = call->arguments[places.type_at];
    bool one_type = places.counting == ALL_COUNTS;
    int64_t sum = 0;
    for (int i = 0; i < size; i++) {
        int64_t part = one_type ? counts[i] : mpi_bytes(counts[i], mpi_handle_at(types, i));
        if (part < 0)
            return -1;
        sum = saturating_add(sum, part);
    }
    return one_type ? mpi_bytes(sum, types) : sum;
}

static int64_t bytes_of(const struct mpi_call *call, const struct kind *kind,
                        const struct communicator *known)
{
    struct buffer_places places = kind->measured;
    if (kind->in_place.counting && call->arguments[places.count_at - 1] == mpi.in_place)
        places = kind->in_place;
    word counts = call->arguments[places.count_at], type = call->arguments[places.type_at];
    if (places.counting >= OWN_OF_COUNTS && (!counts || !type))
        return -1;
    switch (places.counting) {
    case NO_BUFFER:
        return 0;
    case ONE_COUNT:
        return mpi_bytes(mpi_count(call, places.count_at), type);
    case ONE_COUNT_FOR_EACH:
        return mpi_bytes((int64_t)((uint64_t)mpi_count(call, places.count_at) * known->size), type);
    case OWN_OF_COUNTS:
        return mpi_bytes(((const int *)counts)[known->own_place], type);
    case ALL_COUNTS:
    case ALL_COUNTS_AND_TYPES:
        return sum_counts(call, places, known->size);
    default:
        return -1;
    }
}

static int record_collective(struct mpi_call *call)
{
    const struct kind *kind = call->function->details;
    const word *last = &call->arguments[kind->argument_count - 1];
    bool blocks = call->function->argument_count == kind->argument_count;
    struct communicator known;
    if (!mpi_communicator(*last, &known))
        return blocks ? mpi_record_wait(call) : mpi_forward(call);
    struct collective_call collective = {known.group,
                                         kind->operation,
                                         kind->pattern,
                                         kind->has_root ? (int)last[-1] : -1,
                                         -1,
                                         bytes_of(call, kind, &known)};
    collective_issue(&collective);
    if (!blocks)
        return mpi_forward_and_follow(call, &collective);
    int result = mpi_record_wait(call);
    collective_finish(&collective, result != MPI_SUCCEEDED);
    return result;
}

#define OF_ALL PATTERN_ALL, false
#define OF_SOME PATTERN_ROOTED, false
#define WITH_ROOT PATTERN_ROOTED, true

/* A blocking function and its non-blocking twin. */
#define COLLECTIVE(name, twin, count, twin_count, ...)                               \
    static const struct kind name##_kind = {__VA_ARGS__, .argument_count = (count)}; \
    MPI_FUNCTION(name, count, record_collective, &name##_kind)                       \
    MPI_FUNCTION(twin, twin_count, record_collective, &name##_kind)
/* The same, and both again for large counts. */
#define LARGE_COLLECTIVE(name, twin, count, twin_count, counts_at, ...)     \
    COLLECTIVE(name, twin, count, twin_count, __VA_ARGS__)                  \
    MPI_DEFINE(name##_c, count, counts_at, record_collective, &name##_kind) \
    MPI_DEFINE(twin##_c, twin_count, counts_at, record_collective, &name##_kind)

/* clang-format off */
COLLECTIVE(Barrier, Ibarrier, 1, 2, "barrier", OF_ALL)
LARGE_COLLECTIVE(Bcast, Ibcast, 5, 6, AT(1), "broadcast", WITH_ROOT, {ONE_COUNT, 1, 2})
LARGE_COLLECTIVE(Reduce, Ireduce, 7, 8, AT(2), "reduce", WITH_ROOT, {ONE_COUNT, 2, 3})
LARGE_COLLECTIVE(Allreduce, Iallreduce, 6, 7, AT(2), "all_reduce", OF_ALL, {ONE_COUNT, 2, 3})
LARGE_COLLECTIVE(Scan, Iscan, 6, 7, AT(2), "scan", OF_SOME, {ONE_COUNT, 2, 3})
LARGE_COLLECTIVE(Exscan, Iexscan, 6, 7, AT(2), "exclusive_scan", OF_SOME, {ONE_COUNT, 2, 3})
LARGE_COLLECTIVE(Gather, Igather, 8, 9, AT(1) | AT(4), "gather", WITH_ROOT,
                 {ONE_COUNT, 1, 2}, {ONE_COUNT, 4, 5})
COLLECTIVE(Gatherv, Igatherv, 9, 10, "gather", WITH_ROOT,
           {ONE_COUNT, 1, 2}, {OWN_OF_COUNTS, 4, 6})
LARGE_COLLECTIVE(Scatter, Iscatter, 8, 9, AT(1) | AT(4), "scatter", WITH_ROOT,
                 {ONE_COUNT, 4, 5}, {ONE_COUNT, 1, 2})
COLLECTIVE(Scatterv, Iscatterv, 9, 10, "scatter", WITH_ROOT,
           {ONE_COUNT, 5, 6}, {OWN_OF_COUNTS, 1, 3})
LARGE_COLLECTIVE(Allgather, Iallgather, 7, 8, AT(1) | AT(4), "all_gather", OF_ALL,
                 {ONE_COUNT, 1, 2}, {ONE_COUNT, 4, 5})
COLLECTIVE(Allgatherv, Iallgatherv, 8, 9, "all_gather", OF_ALL,
           {ONE_COUNT, 1, 2}, {OWN_OF_COUNTS, 4, 6})
LARGE_COLLECTIVE(Alltoall, Ialltoall, 7, 8, AT(1) | AT(4), "all_to_all", OF_ALL,
                 {ONE_COUNT_FOR_EACH, 1, 2}, {ONE_COUNT_FOR_EACH, 4, 5})
COLLECTIVE(Alltoallv, Ialltoallv, 9, 10, "all_to_all", OF_ALL,
           {ALL_COUNTS, 1, 3}, {ALL_COUNTS, 5, 7})
COLLECTIVE(Alltoallw, Ialltoallw, 9, 10, "all_to_all", OF_ALL,
           {ALL_COUNTS_AND_TYPES, 1, 3}, {ALL_COUNTS_AND_TYPES, 5, 7})
COLLECTIVE(Reduce_scatter, Ireduce_scatter, 6, 7, "reduce_scatter", OF_ALL, {ALL_COUNTS, 2, 3})
LARGE_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, 6, 7, AT(2), "reduce_scatter", OF_ALL,
                 {ONE_COUNT_FOR_EACH, 2, 3})
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, 7, 8, "neighbor_all_gather", OF_SOME,
           {ONE_COUNT, 1, 2})
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, 8, 9, "neighbor_all_gather", OF_SOME,
           {ONE_COUNT, 1, 2})
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, 7, 8, "neighbor_all_to_all", OF_SOME,
           {UNCOUNTED})
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, 9, 10, "neighbor_all_to_all", OF_SOME,
           {UNCOUNTED})
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, 9, 10, "neighbor_all_to_all", OF_SOME,
           {UNCOUNTED})
/* clang-format on */
