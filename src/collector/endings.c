#include "collector/endings.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/procfs.h"
#include "collector/identity.h"

/* Linux 6.15 keeps the status of a reaped process for those who hold its pidfd. */
struct pidfd_answer {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define ASK_PIDFD _IOWR(0xFF, 11, struct pidfd_answer)
#define ANSWER_HAS_EXIT 8
#define PIDFD_OPEN 434 /* on every architecture */

static int read_wait_status(const struct endings *endings)
{
    struct process_id id = endings->watched->process.id;
    struct procfs_status zombie;
    if (procfs_status(id.pid, &zombie) && zombie.started == id.started && zombie.ended)
        return (int)zombie.wait_status;
    struct pidfd_answer answer = {ANSWER_HAS_EXIT};
    return ioctl(endings->observer.fd, ASK_PIDFD, &answer) == 0 && answer.mask & ANSWER_HAS_EXIT
               ? answer.wait_status
               : -1;
}

static void notice_end(struct observer *observer, int64_t now_ns)
{
    struct endings *endings = (struct endings *)observer;
    struct process *process = &endings->watched->process;
    if (!process->ending.gone_ns && !identity_is_alive(process->id)) {
        process->ending.gone_ns = now_ns;
        int status = read_wait_status(endings);
        if (status >= 0 && WIFSIGNALED(status))
            process->exit_signal = WTERMSIG(status);
        else if (status >= 0)
            process->exit_code = WEXITSTATUS(status);
    }
    /* It would be readable for ever. */
    if (observer->fd >= 0)
        close(observer->fd);
    observer->fd = -1;
}

struct observer *endings_init(struct endings *endings, struct watched *watched,
                              const struct step_fold *fold)
{
    int fd = (int)syscall(PIDFD_OPEN, (pid_t)watched->process.id.pid, 0);
    *endings = (struct endings){
        {notice_end, notice_end, INT64_MAX, fd}, watched, fold, .called_exit_with = -1};
    return &endings->observer;
}

void endings_take_place(struct endings *endings, uint32_t thread, uint32_t stack)
{
    if (stack && thread == step_fold_thread(endings->fold)) {
        endings->last_stack = stack;
        endings->seen_ns = endings->watched->now.time_ns;
    }
}

void endings_take_call(struct endings *endings, const struct collective *call)
{
    struct watched *watched = endings->watched;
    bool was_withdrawn = call->sequence < 0;
    if (call->stage == COLLECTIVE_ISSUED)
        endings_take_place(endings, watched->now.thread, call->stack);
    else if (call->failed && !was_withdrawn && !watched->process.ending.lost_peer_ns)
        watched->process.ending.lost_peer_ns = watched->now.time_ns;
}

void endings_take_work(struct endings *endings)
{
    struct ending *ending = &endings->watched->process.ending;
    if (ending->failed_ns || ending->lost_peer_ns) {
        *ending = (struct ending){.gone_ns = ending->gone_ns};
        endings->called_exit_with = -1;
    }
}

static void fill_in_place(struct endings *endings, uint32_t stack, int64_t seen_ns)
{
    struct watched *watched = endings->watched;
    struct ending *ending = &watched->process.ending;
    struct buffer place = {0};
    if (stacks_where(&watched->frames.tree, stack, &place))
        ending->seen_ns = seen_ns;
    /* Of a long path, the end says most. */
    const char *text = buffer_string(&place);
    STRING_COPY(ending->place, text + place.size - MIN(place.size, sizeof ending->place - 1));
    buffer_free(&place);
    ending->step = watched->now.step;
    ending->phase = step_fold_phase_of(endings->fold, step_fold_thread(endings->fold));
}

bool endings_take_failure(struct endings *endings, const struct drained *record, uint32_t *stack)
{
    struct record_failure failure;
    if (record->head.size < sizeof failure)
        return false;
    memcpy(&failure, record->data, sizeof failure);
    struct watched *watched = endings->watched;
    struct ending *ending = &watched->process.ending;
    *stack = watched_job_stack(watched, record->head.value);
    if (failure.exit_code >= 0 && failure.exit_code <= UINT8_MAX)
        endings->called_exit_with = failure.exit_code;
    /* The first cause is the one that counts, not the exit that follows from it. */
    if (failure.exit_code == 0 || *ending->exception || (ending->failed_ns && !*failure.exception))
        return true;
    ending->failed_ns = watched->now.time_ns;
    failure.exception[sizeof failure.exception - 1] = '\0';
    STRING_COPY(ending->exception, failure.exception);
    fill_in_place(endings, *stack, ending->failed_ns);
    return true;
}

void endings_finish(struct endings *endings)
{
    struct process *process = &endings->watched->process;
    if (process->exit_code < 0 && process->exit_signal < 0)
        process->exit_code =
            process->facts.exited ? process->facts.exit_code : endings->called_exit_with;
    if (!process->ending.failed_ns)
        fill_in_place(endings, endings->last_stack, endings->seen_ns);
}
