#include "recorder/pen.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__thread struct pen pen = {.attachment = UINT64_MAX};

static pthread_key_t exit_key;
static bool has_exit_key;

static void leave_thread(void *unused)
{
    (void)unused;
    pen.busy = true;
    if (pen_is_current()) {
        ring_writer_seal(&pen.writer);
        /* The next thread's pen may have the same address. */
        solo_end(pen.writer.ring);
    }
    /* A later destructor that records joins again, and is then cleaned up after too. */
    pen.attachment = UINT64_MAX;
    pen.busy = false;
}

__attribute__((constructor)) static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, leave_thread) == 0;
}

bool pen_join(bool may_attach)
{
    struct ring *ring = may_attach ? recorder_attach() : recorder_attachment->ring;
    if (!ring)
        return false;
    int saved_errno = errno;
    char name[THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    ring_writer_init(&pen.writer, ring, (uint32_t)syscall(SYS_gettid), name);
    pen.attachment = recorder_attachment->serial;
    if (has_exit_key)
        pthread_setspecific(exit_key, &pen);
    errno = saved_errno;
    return true;
}

void *pen_open_slowly(size_t size, enum priority priority, bool may_attach)
{
    struct record *record = NULL;
    if (pen_is_current() || pen_join(may_attach)) {
        recorder_check_collector();
        record = ring_reserve(&pen.writer, size, priority);
    }
    if (!record)
        pen_put_down();
    return record;
}
