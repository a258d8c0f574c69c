/*
 * A method of the group says what a collective is. Every one then passes through the group's
 * queue, which numbers even those of unknown methods, and is run by one of its threads.
 */
#include "probes/gloo/arguments.h"
#include "probes/gloo/groups.h"
#include "probes/gloo/names.h"
#include "probes/gloo/waits.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"

#define ENQUEUE GLOO_GROUP "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_" NULL_TYPE "IS3_EEEE"
#define WORK_POINTER "N3c1013intrusive_ptrIS1_NS2_" NULL_TYPE "IS1_EEEE"
#define EXCEPTION "NSt15__exception_ptr13exception_ptrE"
#define SUCCEED GLOO_ASYNC_WORK "14finishWorkGlooEv"

struct method {
    const char *operation;
    int64_t (*bytes_of)(word);
    int measured; /* this and `options` count arguments, from 0 for `this` */
    enum rooted_options root;
    int options;
    void *_Atomic real;
};

struct method_call {
    const struct method *method;
    const word *arguments;
    int queued;
    struct method_call *outer;
};

HANDLE_TABLE(queued_calls, struct collective_call);
/* The outermost: gloo builds reduce_scatter from all_reduce, for one. */
static __thread struct method_call *current;

static void leave_method(void *context)
{
    current = ((struct method_call *)context)->outer;
}

static void *run_method(struct method *method, const char *symbol, struct foreign_call call)
{
    struct method_call inner = {method, call.arguments, .outer = current};
    if (!current)
        current = &inner;
    call.function = symbol_cached(&method->real, symbol);
    call.unwound = leave_method;
    call.context = &inner;
    foreign_call(&call);
    leave_method(&inner);
    return call.result;
}

#define WORDS_2 word a, word b
#define WORDS_3 WORDS_2, word c
#define WORDS_4 WORDS_3, word d
#define WORDS_6 WORDS_4, word e, word f
#define VALUES_2 a, b
#define VALUES_3 a, b, c
#define VALUES_4 a, b, c, d
#define VALUES_6 a, b, c, d, e, f

#define METHOD(name, signature, count, operation, bytes_of, measured, root)                        \
    OBJECT_INTERPOSER(on_gloo_##name, GLOO_GROUP signature, WORDS_##count)                         \
    {                                                                                              \
        static struct method method = {operation, bytes_of, measured, root, (count)-1};            \
        return run_method(&method, GLOO_GROUP signature,                                           \
                          (struct foreign_call){.result = result, .arguments = {VALUES_##count}}); \
    }

#define TWO_TENSORS "ERN2at6TensorES3_"
#define TWO_LISTS "E" TENSORS "S6_"
#define LISTS_AND_LIST "ERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EERS5_"
#define LIST_AND_LISTS "E" TENSORS "RS1_IS5_SaIS5_EE"
#define SPLITS "RSt6vectorIlSaIlEES7_"
#define ALL_REDUCE "RKNS_16AllreduceOptionsE"
#define ALL_GATHER "RKNS_16AllgatherOptionsE"
#define ALL_TO_ALL "RKNS_15AllToAllOptionsE"
#define REDUCE_SCATTER "RKNS_20ReduceScatterOptionsE"

static int64_t no_bytes(word options)
{
    (void)options;
    return 0;
}

/* clang-format off */
METHOD(barrier, "7barrierERKNS_14BarrierOptionsE", 2,
       "barrier", no_bytes, 1, NO_ROOT)
METHOD(broadcast, "9broadcastE" TENSORS "RKNS_16BroadcastOptionsE", 3,
       "broadcast", gloo_list_bytes, 1, BROADCAST_OPTIONS)
METHOD(reduce, "6reduceE" TENSORS "RKNS_13ReduceOptionsE", 3,
       "reduce", gloo_list_bytes, 1, REDUCE_OPTIONS)
METHOD(gather, "6gather" LISTS_AND_LIST "RKNS_13GatherOptionsE", 4,
       "gather", gloo_list_bytes, 2, GATHER_OPTIONS)
METHOD(scatter, "7scatter" LIST_AND_LISTS "RKNS_14ScatterOptionsE", 4,
       "scatter", gloo_list_bytes, 1, SCATTER_OPTIONS)
METHOD(all_reduce, "9allreduceE" TENSORS ALL_REDUCE, 3,
       "all_reduce", gloo_list_bytes, 1, NO_ROOT)
METHOD(all_reduce_sparse, "16allreduce_sparseE" TENSORS ALL_REDUCE, 3,
       "all_reduce", gloo_list_bytes, 1, NO_ROOT)
METHOD(all_reduce_many, "19allreduce_coalescedE" TENSORS "RKNS_25AllreduceCoalescedOptionsE", 3,
       "all_reduce", gloo_list_bytes, 1, NO_ROOT)
METHOD(all_gather, "9allgather" LISTS_AND_LIST ALL_GATHER, 4,
       "all_gather", gloo_list_bytes, 2, NO_ROOT)
METHOD(all_gather_many, "19allgather_coalesced" LISTS_AND_LIST ALL_GATHER, 4,
       "all_gather", gloo_list_bytes, 2, NO_ROOT)
METHOD(all_gather_base, "15_allgather_base" TWO_TENSORS ALL_GATHER, 4,
       "all_gather", gloo_tensor_bytes, 2, NO_ROOT)
METHOD(all_gather_single, "17all_gather_single" TWO_TENSORS ALL_GATHER, 4,
       "all_gather", gloo_tensor_bytes, 2, NO_ROOT)
METHOD(all_gather_bases, "31allgather_into_tensor_coalesced" TWO_LISTS ALL_GATHER, 4,
       "all_gather", gloo_list_bytes, 2, NO_ROOT)
METHOD(all_gather_singles, "27all_gather_single_coalesced" TWO_LISTS ALL_GATHER, 4,
       "all_gather", gloo_list_bytes, 2, NO_ROOT)
METHOD(reduce_scatter, "14reduce_scatter" LIST_AND_LISTS REDUCE_SCATTER, 4,
       "reduce_scatter", gloo_lists_bytes, 2, NO_ROOT)
METHOD(reduce_scatter_base, "20_reduce_scatter_base" TWO_TENSORS REDUCE_SCATTER, 4,
       "reduce_scatter", gloo_tensor_bytes, 2, NO_ROOT)
METHOD(reduce_scatter_single, "21reduce_scatter_single" TWO_TENSORS REDUCE_SCATTER, 4,
       "reduce_scatter", gloo_tensor_bytes, 2, NO_ROOT)
METHOD(reduce_scatter_bases, "31reduce_scatter_tensor_coalesced" TWO_LISTS REDUCE_SCATTER, 4,
       "reduce_scatter", gloo_list_bytes, 2, NO_ROOT)
METHOD(reduce_scatter_singles, "31reduce_scatter_single_coalesced" TWO_LISTS REDUCE_SCATTER, 4,
       "reduce_scatter", gloo_list_bytes, 2, NO_ROOT)
METHOD(all_to_all, "8alltoall" TWO_LISTS ALL_TO_ALL, 4,
       "all_to_all", gloo_list_bytes, 2, NO_ROOT)
METHOD(all_to_all_base, "13alltoall_base" TWO_TENSORS SPLITS ALL_TO_ALL, 6,
       "all_to_all", gloo_tensor_bytes, 2, NO_ROOT)
METHOD(all_to_all_single, "17all_to_all_single" TWO_TENSORS SPLITS ALL_TO_ALL, 6,
       "all_to_all", gloo_tensor_bytes, 2, NO_ROOT)
/* clang-format on */

static void describe(struct collective_call *call)
{
    if (!current) {
        recorder_note("Some of gloo's collectives have no kind or size: this PyTorch issues them "
                      "in an unknown way.");
        return;
    }
    const struct method *method = current->method;
    call->operation = method->operation;
    /* Where one call becomes several, the first stands for all of its bytes. */
    call->bytes = current->queued++ ? 0 : method->bytes_of(current->arguments[method->measured]);
    call->pattern = method->root == NO_ROOT ? PATTERN_ALL : PATTERN_ROOTED;
    call->peer = gloo_root(method->root, current->arguments[method->options]);
}

INTERPOSER(void, on_enqueue, ENQUEUE, word backend, const word *work)
{
    void (*enqueue)(word, const word *) = REAL(ENQUEUE);
    /* A rooted pattern claims the least about whom an unknown call waits for. */
    struct collective_call call = {gloo_group_of(backend), "unknown", PATTERN_ROOTED, -1, -1, -1};
    if (call.group) {
        describe(&call);
        collective_issue(&call);
        if (!handles_put(&queued_calls, *work, &call)) {
            recorder_note("Some of gloo's collectives have no end: over 4,096 were open at once.");
            collective_forget(&call);
        }
    }
    enqueue(backend, work);
}

/* These come before the work's future is marked, so before any waiter or callback runs. */
static void finish(word work, bool failed)
{
    struct collective_call call;
    if (handles_take(&queued_calls, work, &call))
        collective_finish(&call, failed);
}

INTERPOSER(void, on_success, SUCCEED, word work)
{
    void (*succeed)(word) = REAL(SUCCEED);
    finish(work, false);
    succeed(work);
}

/* An object that is passed by value travels by its address, as one by reference does. */
#define WORKER_INTERPOSERS(name, passing)                                                       \
    INTERPOSER(void, on_execute_##name, GLOO_ASYNC_WORK "7executeE" passing WORK_POINTER,       \
               const word *pointer)                                                             \
    {                                                                                           \
        void (*execute)(const word *) = REAL(GLOO_ASYNC_WORK "7executeE" passing WORK_POINTER); \
        gloo_owns_this_thread = true;                                                           \
        word work = *pointer;                                                                   \
        struct collective_call call;                                                            \
        if (handles_get(&queued_calls, work, &call))                                            \
            collective_start(&call);                                                            \
        execute(pointer);                                                                       \
        /* Normally done by now. The work lives until the caller drops its pointer. */          \
        if (handles_take(&queued_calls, work, &call))                                           \
            collective_forget(&call);                                                           \
    }                                                                                           \
    INTERPOSER(void, on_failure_##name,                                                         \
               GLOO_ASYNC_WORK "19finishWorkGlooErrorE" passing EXCEPTION, word work,           \
               word exception)                                                                  \
    {                                                                                           \
        void (*fail)(word, word) =                                                              \
            REAL(GLOO_ASYNC_WORK "19finishWorkGlooErrorE" passing EXCEPTION);                   \
        finish(work, true);                                                                     \
        fail(work, exception);                                                                  \
    }
WORKER_INTERPOSERS(by_value, "")
WORKER_INTERPOSERS(by_reference, "RK")
