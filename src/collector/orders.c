#include "collector/orders.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "model/namesakes.h"

const char *control_source_name(enum control_source source)
{
    static const char *const names[SOURCE_COUNT] = {
        "auto", "memory", "gc", "functions", "osrt", "sampling", "counters", "device-counters"};
    return names[source];
}

struct order_name orders_address_of(const struct process *process)
{
    struct order_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-",
             text_stable_hash(namesake_plain_name(process->host)), (uint64_t)process->id.pid,
             (uint64_t)process->id.started);
    return name;
}

static bool is_ours_alone(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_in_run(int run, const char *run_directory, bool create, struct error *err)
{
    if (create && mkdirat(run, ORDERS_FOLDER, S_IRWXU) < 0 && errno != EEXIST)
        return error_from_errno(err, "cannot create %s/" ORDERS_FOLDER, run_directory);
    int folder = openat(run, ORDERS_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno != ENOTDIR && errno != ELOOP && errno != EACCES)
        return error_from_errno(err, "cannot open %s/" ORDERS_FOLDER, run_directory);
    struct stat status;
    if (folder >= 0 && fstat(folder, &status) == 0 && is_ours_alone(&status))
        return folder;
    if (folder >= 0)
        close(folder);
    return error_set(err,
                     "%s/" ORDERS_FOLDER " is not a folder that the run's owner alone can write "
                     "to, so no command in it is obeyed: remove it",
                     run_directory);
}

int orders_open_folder(const char *run_directory, bool create, struct error *err)
{
    /* Opening a directory also makes NFS forget that a name was missing from it. */
    int run = open(run_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (run < 0)
        return error_from_errno(err, "cannot open %s", run_directory);
    int folder = open_in_run(run, run_directory, create, err);
    close(run);
    return folder;
}

int orders_write(int folder, const char *name, const void *bytes, size_t size)
{
    char draft[NAME_MAX + 1];
    snprintf(draft, sizeof draft, ".%s", name);
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return -1;
    int result = files_write_all(fd, bytes, size);
    if (close(fd) == 0 && result == 0 && renameat(folder, draft, folder, name) == 0)
        return 0;
    int cause = errno;
    unlinkat(folder, draft, 0);
    errno = cause;
    return -1;
}

bool orders_read(int folder, const char *name, void *bytes, size_t size)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_read = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && is_ours_alone(&status) &&
                   status.st_nlink == 1 && status.st_size == (off_t)size &&
                   files_read_at(fd, bytes, size, 0) == (ssize_t)size;
    close(fd);
    return is_read;
}

bool order_is_valid(const struct order *order)
{
    return order->magic == ORDER_MAGIC && order->kind < ORDER_KIND_COUNT &&
           (order->kind != ORDER_START || order->level == LEVEL_OP ||
            order->level == LEVEL_KERNEL) &&
           order->sample_hz <= MAX_SAMPLE_HZ && step_is_plausible(order->first_step) &&
           order->steps >= 0 && order->steps <= MAX_ORDER_STEPS && time_is_plausible(order->ns);
}

bool answer_is_valid(const struct answer *answer)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (answer->sources[i] >= SOURCE_STATE_COUNT)
            return false;
    return answer->magic == ORDER_MAGIC && answer->level < LEVEL_COUNT &&
           answer->window < WINDOW_STATE_COUNT && step_is_plausible(answer->step);
}
