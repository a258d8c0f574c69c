/*
 * How the MPI functions are stood in for. Only those that communicate are exported. Programs look
 * for MPI by names such as MPI_Init, MPI_Initialized and MPI_Comm_rank, and must not find ours.
 */
#pragma once

#include "probes/mpi/library.h"

#define MPI_MOST_ARGUMENTS 12

struct mpi_call;

struct mpi_function {
    const char *name;
    int argument_count;
    /* A function that ends in _c has 64-bit counts, at these places. */
    unsigned wide_counts;
    int (*record)(struct mpi_call *call);
    const void *details; /* for `record` */
    _Atomic bool is_resolved;
    struct mpi_target {
        const struct mpi_function *function;
        void *real;
        void *library;  /* stands for the MPI library that `real` leads to */
        bool is_narrow; /* `real` is the function without _c */
    } everywhere;
};

struct mpi_call {
    const struct mpi_function *function;
    void *real;
    word arguments[MPI_MOST_ARGUMENTS];
};

int mpi_enter(struct mpi_function *function, const void *caller, struct mpi_call *call);
/* Calls the real function. */
int mpi_forward(struct mpi_call *call);
/* Begins a wait under the function's name. It ends once `record` has returned. */
void mpi_block(const struct mpi_call *call);
/* As `record`, for a function that only blocks. */
int mpi_record_wait(struct mpi_call *call);

static inline int64_t mpi_count(const struct mpi_call *call, int at)
{
    return call->function->wide_counts ? (int64_t)call->arguments[at] : (int)call->arguments[at];
}

/* From 0 for the last argument. */
static inline word *mpi_from_end(struct mpi_call *call, int back)
{
    return &call->arguments[call->function->argument_count - 1 - back];
}

/* clang-format off */
#define MPI_EACH_1(f) f(0)
#define MPI_EACH_2(f) MPI_EACH_1(f), f(1)
#define MPI_EACH_3(f) MPI_EACH_2(f), f(2)
#define MPI_EACH_4(f) MPI_EACH_3(f), f(3)
#define MPI_EACH_5(f) MPI_EACH_4(f), f(4)
#define MPI_EACH_6(f) MPI_EACH_5(f), f(5)
#define MPI_EACH_7(f) MPI_EACH_6(f), f(6)
#define MPI_EACH_8(f) MPI_EACH_7(f), f(7)
#define MPI_EACH_9(f) MPI_EACH_8(f), f(8)
#define MPI_EACH_10(f) MPI_EACH_9(f), f(9)
#define MPI_EACH_12(f) MPI_EACH_10(f), f(10), f(11)
/* clang-format on */
#define MPI_PARAMETER(at) word argument_##at
#define MPI_ARGUMENT(at) argument_##at

#define MPI_DEFINE(name, count, wide_counts, record, details)                                      \
    EXPORTED int MPI_##name(MPI_EACH_##count(MPI_PARAMETER));                                      \
    int MPI_##name(MPI_EACH_##count(MPI_PARAMETER))                                                \
    {                                                                                              \
        static struct mpi_function function = {"MPI_" #name, count, wide_counts, record, details}; \
        struct mpi_call call = {.arguments = {MPI_EACH_##count(MPI_ARGUMENT)}};                    \
        return mpi_enter(&function, __builtin_return_address(0), &call);                           \
    }

#define MPI_FUNCTION(name, count, record, details) MPI_DEFINE(name, count, 0, record, details)
/* With its twin for large counts. */
#define MPI_FUNCTIONS(name, count, counts_at, record, details) \
    MPI_DEFINE(name, count, 0, record, details)                \
    MPI_DEFINE(name##_c, count, counts_at, record, details)
#define AT(place) (1U << (place))
