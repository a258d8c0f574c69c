/* MPI's sends and receives. */
#include "probes/mpi/communicators.h"
#include "probes/mpi/requests.h"

static const enum collective_pattern sends = PATTERN_SEND, receives = PATTERN_RECEIVE;

/* The group stays NULL for what is not recorded, such as a message to MPI_PROC_NULL. */
static struct collective_call describe(enum collective_pattern pattern, word peer, word tag,
                                       word communicator)
{
    struct communicator known;
    bool from_anyone = pattern == PATTERN_RECEIVE && (int)peer == mpi.any_source;
    if (((int)peer < 0 && !from_anyone) || !mpi_communicator(communicator, &known))
        return (struct collective_call){0};
    return (struct collective_call){known.group,       pattern == PATTERN_SEND ? "send" : "recv",
                                    pattern,           from_anyone ? -1 : (int)peer,
                                    MAX((int)tag, -1), -1};
}

/* For the functions that start with a buffer, count, type, peer, tag and communicator. */
static struct collective_call describe_plain(const struct mpi_call *call)
{
    const enum collective_pattern *pattern = call->function->details;
    const word *a = call->arguments;
    struct collective_call message = describe(*pattern, a[3], a[4], a[5]);
    if (message.group)
        message.bytes = mpi_bytes(mpi_count(call, 1), a[2]);
    return message;
}

/* Either may have no group. A receive's status is the last argument. */
static int exchange(struct mpi_call *call, struct collective_call send,
                    struct collective_call receive)
{
    struct mpi_status spare;
    word status = 0;
    if (send.group)
        collective_issue(&send);
    if (receive.group) {
        collective_issue(&receive);
        status = mpi_demand_status(mpi_from_end(call, 0), &spare);
    }
    int result = mpi_record_wait(call);
    if (send.group)
        collective_finish(&send, result != MPI_SUCCEEDED);
    if (receive.group)
        mpi_finish(&receive, status, result != MPI_SUCCEEDED);
    return result;
}

static int record_blocking(struct mpi_call *call)
{
    struct collective_call message = describe_plain(call), none = {0};
    return message.pattern == PATTERN_SEND ? exchange(call, message, none)
                                           : exchange(call, none, message);
}

static int record_posting(struct mpi_call *call)
{
    struct collective_call message = describe_plain(call);
    if (!message.group)
        return mpi_forward(call);
    collective_issue(&message);
    return mpi_forward_and_follow(call, &message);
}

static int record_persistent(struct mpi_call *call)
{
    int result = mpi_forward(call);
    struct collective_call message = describe_plain(call);
    if (result == MPI_SUCCEEDED && message.group)
        mpi_keep_for_starts(mpi_handle_at(*mpi_from_end(call, 0), 0), &message);
    return result;
}

static int record_both(struct mpi_call *call)
{
    const word *a = call->arguments;
    word communicator = *mpi_from_end(call, 1);
    int receive_count_at = call->function->argument_count == MPI_MOST_ARGUMENTS ? 6 : 1;
    struct collective_call send = describe(PATTERN_SEND, a[3], a[4], communicator);
    struct collective_call receive =
        describe(PATTERN_RECEIVE, *mpi_from_end(call, 3), *mpi_from_end(call, 2), communicator);
    if (send.group)
        send.bytes = mpi_bytes(mpi_count(call, 1), a[2]);
    if (receive.group)
        receive.bytes = mpi_bytes(mpi_count(call, receive_count_at), a[receive_count_at + 1]);
    return exchange(call, send, receive);
}

/* A matching probe takes its message, so it is the receive. Fetching the data is only a wait. */
static int record_matching_probe(struct mpi_call *call)
{
    const word *a = call->arguments;
    return exchange(call, (struct collective_call){0}, describe(PATTERN_RECEIVE, a[0], a[1], a[2]));
}

static int record_matching_poll(struct mpi_call *call)
{
    const word *a = call->arguments;
    struct mpi_status spare;
    word status = mpi_demand_status(mpi_from_end(call, 0), &spare);
    int result = mpi_forward(call);
    if (result != MPI_SUCCEEDED || !*(const int *)a[3])
        return result;
    struct collective_call receive = describe(PATTERN_RECEIVE, a[0], a[1], a[2]);
    if (receive.group) {
        collective_issue(&receive);
        mpi_finish(&receive, status, false);
    }
    return result;
}

#define MESSAGE(blocking, posting, count, pattern)                     \
    MPI_FUNCTIONS(blocking, count, AT(1), record_blocking, &(pattern)) \
    MPI_FUNCTIONS(posting, 7, AT(1), record_posting, &(pattern))       \
    MPI_FUNCTIONS(blocking##_init, 7, AT(1), record_persistent, &(pattern))

MESSAGE(Send, Isend, 6, sends)
MESSAGE(Ssend, Issend, 6, sends)
MESSAGE(Bsend, Ibsend, 6, sends)
MESSAGE(Rsend, Irsend, 6, sends)
MESSAGE(Recv, Irecv, 7, receives)
MPI_FUNCTIONS(Sendrecv, 12, AT(1) | AT(6), record_both, NULL)
MPI_FUNCTIONS(Sendrecv_replace, 9, AT(1), record_both, NULL)
MPI_FUNCTION(Mprobe, 5, record_matching_probe, NULL)
MPI_FUNCTION(Improbe, 6, record_matching_poll, NULL)
MPI_FUNCTION(Probe, 4, mpi_record_wait, NULL)
MPI_FUNCTIONS(Mrecv, 5, AT(1), mpi_record_wait, NULL)
