#include "probes/mpi/requests.h"

#include <stdlib.h>

#include "recorder/handles.h"
#include "recorder/recorder.h"

#define REQUESTS_ON_STACK 64
#define NOWHERE (-1)

struct request {
    struct collective_call call;
    bool is_active, is_persistent, was_cancelled;
};

HANDLE_TABLE(requests, struct request);

void mpi_finish(struct collective_call *call, word status, bool failed)
{
    if (call->pattern == PATTERN_RECEIVE && !failed) {
        struct mpi_envelope envelope = mpi_envelope_of(status);
        collective_match(call, envelope.source, envelope.tag);
        call->bytes = mpi_bytes_received(status);
    }
    collective_finish(call, failed);
}

word mpi_demand_status(word *argument, void *spare)
{
    if (*argument == mpi.no_status)
        *argument = (word)spare;
    return *argument;
}

static void abandon(const struct request *request)
{
    if (request->is_active)
        collective_forget(&request->call);
    if (request->is_persistent)
        collective_group_release(request->call.group);
}

static void keep(word handle, struct request request)
{
    /* A handle comes again only once its call is done. Calls that were done at once share one. */
    struct request earlier;
    if (handles_take(&requests, handle, &earlier)) {
        if (earlier.is_active)
            collective_finish(&earlier.call, false);
        earlier.is_active = false;
        abandon(&earlier);
    }
    if (!handles_put(&requests, handle, &request)) {
        recorder_note("Some MPI calls are missing or have no end: over 4,096 requests were open.");
        abandon(&request);
    }
}

int mpi_forward_and_follow(struct mpi_call *call, const struct collective_call *issued)
{
    int result = mpi_forward(call);
    if (result == MPI_SUCCEEDED)
        keep(mpi_handle_at(*mpi_from_end(call, 0), 0), (struct request){*issued, true});
    else
        collective_finish(issued, true);
    return result;
}

void mpi_keep_for_starts(word request, const struct collective_call *model)
{
    collective_group_hold(model->group);
    keep(request, (struct request){*model, .is_persistent = true});
}

/* A request as it was before the call that may free it. */
struct awaited {
    word handle;
    uint64_t call; /* 0 if it is not followed */
};

static void complete(struct awaited awaited, word status, bool failed)
{
    struct request request;
    if (!awaited.call || !handles_take(&requests, awaited.handle, &request))
        return;
    struct collective_call call = request.call;
    bool is_the_same = request.is_active && call.id == awaited.call;
    int cancelled = 0;
    if (is_the_same && request.was_cancelled && !failed)
        mpi.Test_cancelled((const void *)status, &cancelled);
    if (is_the_same)
        request.is_active = request.was_cancelled = false;
    if (request.is_active || request.is_persistent)
        handles_put(&requests, awaited.handle, &request);
    if (cancelled)
        collective_cancel(&call);
    else if (is_the_same)
        mpi_finish(&call, status, failed);
}

/* The places of the arguments. Statuses come last. */
struct completion {
    bool blocks;
    int requests_at; /* after their number, if there can be several */
    int flag_at, index_at, done_count_at;
};

static bool has_many_statuses(const struct completion *kind)
{
    return kind->requests_at && (kind->index_at == NOWHERE || kind->done_count_at != NOWHERE);
}

static void complete_all(const struct mpi_call *call, const struct awaited *awaited, int count,
                         word statuses, bool failed)
{
    const struct completion *kind = call->function->details;
    const word *arguments = call->arguments;
    if (!failed && kind->flag_at != NOWHERE && !*(const int *)arguments[kind->flag_at])
        return;
    if (failed) {
        /* The outputs may be unset, but a request that has ended has lost its handle. */
        bool has_own_status = kind->requests_at && kind->index_at == NOWHERE;
        for (int i = 0; i < count; i++) {
            word status = statuses + (has_own_status ? i * mpi.status_size : 0);
            if (mpi_handle_at(arguments[kind->requests_at], i) != awaited[i].handle)
                complete(awaited[i], status, !has_own_status || mpi_envelope_of(status).error);
        }
        return;
    }
    const int *indices = kind->index_at == NOWHERE ? NULL : (const int *)arguments[kind->index_at];
    int done = !indices                         ? count
               : kind->done_count_at == NOWHERE ? 1
                                                : *(const int *)arguments[kind->done_count_at];
    for (int i = 0; i < done; i++) {
        int index = indices ? indices[i] : i;
        if (index >= 0 && index < count)
            complete(awaited[index], statuses + i * mpi.status_size, false);
    }
}

static int watch_completion(struct mpi_call *call, int count, struct awaited *awaited,
                            struct mpi_status *spare)
{
    const struct completion *kind = call->function->details;
    bool follows_any = false;
    for (int i = 0; i < count; i++) {
        struct request request;
        word handle = mpi_handle_at(call->arguments[kind->requests_at], i);
        bool followed = handles_get(&requests, handle, &request) && request.is_active;
        awaited[i] = (struct awaited){handle, followed ? request.call.id : 0};
        follows_any |= followed;
    }
    if (!follows_any)
        return mpi_forward(call);
    memset(spare, 0, (has_many_statuses(kind) ? (size_t)count : 1) * sizeof *spare);
    word statuses = mpi_demand_status(mpi_from_end(call, 0), spare);
    int result = mpi_forward(call);
    if (statuses)
        complete_all(call, awaited, count, statuses, result != MPI_SUCCEEDED);
    return result;
}

static int record_completion(struct mpi_call *call)
{
    const struct completion *kind = call->function->details;
    int count = kind->requests_at ? (int)call->arguments[0] : 1;
    if (kind->blocks)
        mpi_block(call);
    if (count <= 0 || !call->arguments[kind->requests_at])
        return mpi_forward(call);
    if (count <= REQUESTS_ON_STACK) {
        struct awaited awaited[REQUESTS_ON_STACK];
        struct mpi_status spare[REQUESTS_ON_STACK];
        return watch_completion(call, count, awaited, spare);
    }
    struct awaited *awaited = malloc((size_t)count * (sizeof *awaited + sizeof(struct mpi_status)));
    int result =
        awaited ? watch_completion(call, count, awaited, (struct mpi_status *)(awaited + count))
                : mpi_forward(call);
    free(awaited);
    return result;
}

static int record_start(struct mpi_call *call)
{
    int count = call->function->argument_count == 1 ? 1 : (int)call->arguments[0];
    word handles = *mpi_from_end(call, 0);
    for (int i = 0; handles && i < count; i++) {
        struct request request;
        word handle = mpi_handle_at(handles, i);
        if (handles_get(&requests, handle, &request) && !request.is_active) {
            collective_issue(&request.call);
            request.is_active = true;
            handles_put(&requests, handle, &request);
        }
    }
    return mpi_forward(call);
}

static int record_cancel(struct mpi_call *call)
{
    struct request request;
    word handle = call->arguments[0] ? mpi_handle_at(call->arguments[0], 0) : 0;
    if (handles_get(&requests, handle, &request)) {
        request.was_cancelled = true;
        handles_put(&requests, handle, &request);
    }
    return mpi_forward(call);
}

static int record_free(struct mpi_call *call)
{
    struct request request;
    if (call->arguments[0] &&
        handles_take(&requests, mpi_handle_at(call->arguments[0], 0), &request))
        abandon(&request);
    return mpi_forward(call);
}

#define COMPLETION(name, count, ...)                              \
    static const struct completion name##_places = {__VA_ARGS__}; \
    MPI_FUNCTION(name, count, record_completion, &name##_places)

COMPLETION(Wait, 2, true, 0, NOWHERE, NOWHERE, NOWHERE)
COMPLETION(Waitall, 3, true, 1, NOWHERE, NOWHERE, NOWHERE)
COMPLETION(Waitany, 4, true, 1, NOWHERE, 2, NOWHERE)
COMPLETION(Waitsome, 5, true, 1, NOWHERE, 3, 2)
COMPLETION(Test, 3, false, 0, 1, NOWHERE, NOWHERE)
COMPLETION(Testall, 4, false, 1, 2, NOWHERE, NOWHERE)
COMPLETION(Testany, 5, false, 1, 3, 2, NOWHERE)
COMPLETION(Testsome, 5, false, 1, NOWHERE, 3, 2)
MPI_FUNCTION(Start, 1, record_start, NULL)
MPI_FUNCTION(Startall, 2, record_start, NULL)
MPI_FUNCTION(Cancel, 1, record_cancel, NULL)
MPI_FUNCTION(Request_free, 1, record_free, NULL)
