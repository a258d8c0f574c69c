/*
 * Sends and receives skip the group's queue. Each makes a transport buffer before anything moves,
 * and is finished when gloo's TCP thread completes that buffer, or else when its wait returns.
 */
#include "probes/gloo/groups.h"
#include "probes/gloo/names.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"

#define SEND GLOO_GROUP "4sendE" TENSORS "ii"
#define RECEIVE GLOO_GROUP "4recvE" TENSORS "ii"
#define RECEIVE_ANY GLOO_GROUP "13recvAnysourceE" TENSORS "i"
#define SEND_WAIT GLOO_GROUP "8SendWork" WAIT_WITH_TIMEOUT
#define RECEIVE_WAIT GLOO_GROUP "8RecvWork" WAIT_WITH_TIMEOUT
#define SOURCE_RANK "_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv"
#define MONITORED_BARRIER GLOO_GROUP "16monitoredBarrierERKNS_14BarrierOptionsEb"
#define WORK_DESTRUCTOR "_ZN4c10d4WorkD2Ev"
#define NEW_BUFFER "_ZN4gloo7Context19createUnboundBufferEPvm"
#define SENT "_ZN4gloo9transport3tcp13UnboundBuffer20handleSendCompletionEi"
#define RECEIVED "_ZN4gloo9transport3tcp13UnboundBuffer20handleRecvCompletionEi"
/* Other frameworks bring their own gloo. */
#define CALLERS_OWN(symbol) symbol_cached_from(__builtin_return_address(0), symbol)

struct posting {
    struct collective_call call;
    word buffer; /* 0 until the call is issued */
};

struct buffer_use {
    word buffer;
    uint64_t call;
};

HANDLE_TABLE(calls_by_buffer, struct collective_call);
HANDLE_TABLE(buffers_by_work, struct buffer_use);
static __thread struct posting *being_posted;
static __thread bool in_monitored_barrier;

/* Another call may have got the buffer's address since. */
static bool take_call(struct buffer_use use, struct collective_call *call)
{
    return handles_get(&calls_by_buffer, use.buffer, call) && call->id == use.call &&
           handles_take(&calls_by_buffer, use.buffer, call);
}

static void fail_posting(void *context)
{
    struct posting *posting = context;
    being_posted = NULL;
    if (take_call((struct buffer_use){posting->buffer, posting->call.id}, &posting->call))
        collective_finish(&posting->call, true);
}

static void *post(struct foreign_call call, enum collective_pattern pattern, int peer, int tag)
{
    struct posting posting = {{in_monitored_barrier ? NULL : gloo_group_of(call.arguments[0]),
                               pattern == PATTERN_SEND ? "send" : "recv", pattern, peer, tag}};
    being_posted = posting.call.group ? &posting : NULL;
    call.unwound = fail_posting;
    call.context = &posting;
    foreign_call(&call);
    if (being_posted)
        recorder_note("gloo's sends and receives are not recorded: this PyTorch issues them in an "
                      "unknown way.");
    being_posted = NULL;
    struct buffer_use use = {posting.buffer, posting.call.id};
    if (use.buffer && !handles_put(&buffers_by_work, *(const word *)call.result, &use) &&
        take_call(use, &posting.call))
        collective_forget(&posting.call);
    return call.result;
}

OBJECT_INTERPOSER(on_gloo_send, SEND, word backend, word tensors, word peer, word tag)
{
    return post((struct foreign_call){REAL(SEND), result, {backend, tensors, peer, tag}},
                PATTERN_SEND, (int)peer, (int)tag);
}

OBJECT_INTERPOSER(on_gloo_receive, RECEIVE, word backend, word tensors, word peer, word tag)
{
    return post((struct foreign_call){REAL(RECEIVE), result, {backend, tensors, peer, tag}},
                PATTERN_RECEIVE, (int)peer, (int)tag);
}

OBJECT_INTERPOSER(on_gloo_receive_any, RECEIVE_ANY, word backend, word tensors, word tag)
{
    return post((struct foreign_call){REAL(RECEIVE_ANY), result, {backend, tensors, tag}},
                PATTERN_RECEIVE, -1, (int)tag);
}

OBJECT_INTERPOSER(on_gloo_new_buffer, NEW_BUFFER, word context, word data, word size)
{
    foreign_call(&(struct foreign_call){CALLERS_OWN(NEW_BUFFER), result, {context, data, size}});
    struct posting *posting = being_posted;
    if (!posting)
        return result;
    being_posted = NULL;
    posting->call.bytes = (int64_t)size;
    collective_issue(&posting->call);
    collective_start(&posting->call);
    if (handles_put(&calls_by_buffer, *(const word *)result, &posting->call)) {
        posting->buffer = *(const word *)result;
    } else {
        recorder_note("Some of gloo's sends and receives have no end: over 4,096 were open.");
        collective_forget(&posting->call);
    }
    return result;
}

static void complete(word buffer, int peer)
{
    struct collective_call call;
    if (handles_take(&calls_by_buffer, buffer, &call)) {
        collective_match(&call, peer, call.tag);
        collective_finish(&call, false);
    }
}

INTERPOSER(void, on_sent, SENT, word buffer, int peer)
{
    void (*wake)(word, int) = CALLERS_OWN(SENT);
    complete(buffer, peer);
    wake(buffer, peer);
}

INTERPOSER(void, on_received, RECEIVED, word buffer, int peer)
{
    void (*wake)(word, int) = CALLERS_OWN(RECEIVED);
    complete(buffer, peer);
    wake(buffer, peer);
}

static void settle(word work, bool failed)
{
    struct buffer_use use;
    struct collective_call call;
    if (!handles_take(&buffers_by_work, work, &use) || !take_call(use, &call))
        return;
    int (*source_of)(word) = !failed && call.peer < 0 ? REAL(SOURCE_RANK) : NULL;
    if (source_of)
        collective_match(&call, source_of(work), call.tag);
    collective_finish(&call, failed);
}

static void fail_wait(void *work)
{
    settle((word)work, true);
    collective_wait_end();
}

static word wait_for(const char *name, void *function, void *work, word timeout)
{
    collective_wait_begin(name);
    word completed = foreign_call(
        &(struct foreign_call){function, NULL, {(word)work, timeout}, fail_wait, work});
    settle((word)work, !(uint8_t)completed);
    collective_wait_end();
    return completed;
}

INTERPOSER(word, on_send_wait, SEND_WAIT, void *work, word timeout)
{
    return wait_for("send", REAL(SEND_WAIT), work, timeout);
}

INTERPOSER(word, on_receive_wait, RECEIVE_WAIT, void *work, word timeout)
{
    return wait_for("recv", REAL(RECEIVE_WAIT), work, timeout);
}

/* Dropping the work of an unfinished message frees its buffer, and so gives it up. */
INTERPOSER(void, on_work_end, WORK_DESTRUCTOR, word work)
{
    void (*destroy)(word) = REAL(WORK_DESTRUCTOR);
    settle(work, true);
    destroy(work);
}

static void end_barrier(struct collective_call *call, bool failed)
{
    in_monitored_barrier = false;
    if (call->group)
        collective_finish(call, failed);
    collective_wait_end();
}

static void fail_barrier(void *call)
{
    end_barrier(call, true);
}

/* It is made of sends and receives, and recorded as the one collective that it stands for. */
INTERPOSER(void, on_monitored_barrier, MONITORED_BARRIER, word backend, word options, word for_all)
{
    struct collective_call call = {gloo_group_of(backend), "monitored_barrier", PATTERN_ALL, -1,
                                   -1};
    if (call.group) {
        collective_issue(&call);
        collective_start(&call);
    }
    in_monitored_barrier = true;
    collective_wait_begin("monitored_barrier");
    foreign_call(&(struct foreign_call){
        REAL(MONITORED_BARRIER), NULL, {backend, options, for_all}, fail_barrier, &call});
    end_barrier(&call, false);
}
