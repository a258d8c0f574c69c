#include "cli/ctl_exchange.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/reading.h"

#define LONGEST_PAUSE_MS 100
#define STALE_SECONDS (24 * 3600L)

struct file_name {
    char text[NAME_MAX + 1];
};

/* Orders sort by the time at which they were given. */
static struct file_name name_of(const struct addressee *to, int64_t given_ns, const char *suffix)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIx64 "-%x%s",
             orders_address_of(to->process).text, (uint64_t)given_ns, (unsigned)getpid(), suffix);
    return name;
}

/* An interrupted command leaves its files. */
static void remove_stale_files(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    struct stat status;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            time(NULL) - status.st_mtime > STALE_SECONDS)
            unlinkat(folder, entry->d_name, 0);
    if (listing)
        closedir(listing);
}

/* Gives how many have yet to answer. */
static size_t gather_answers(int folder, struct addressee *addressees, size_t count,
                             int64_t given_ns)
{
    /* Makes NFS forget that a name was missing. */
    close(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    size_t missing = 0;
    for (struct addressee *to = addressees; to < addressees + count; to++) {
        struct file_name name = name_of(to, given_ns, ANSWER_SUFFIX);
        if (to->delivery != ANSWERED &&
            orders_read(folder, name.text, &to->answer, sizeof to->answer) &&
            unlinkat(folder, name.text, 0) == 0 && answer_is_valid(&to->answer))
            to->delivery = ANSWERED;
        missing += to->delivery != ANSWERED;
    }
    return missing;
}

int ctl_exchange(const char *run_directory, const struct order *order, struct addressee *addressees,
                 size_t count, int64_t timeout_ns, struct error *err)
{
    int folder = orders_open_folder(run_directory, true, err);
    if (folder < 0)
        return -1;
    remove_stale_files(folder);
    int64_t given_ns = clock_ns(CLOCK_REALTIME);
    int result = 0;
    size_t given = 0;
    for (; given < count; given++) {
        addressees[given].delivery = UNDELIVERED;
        if (orders_write(folder, name_of(&addressees[given], given_ns, ORDER_SUFFIX).text, order,
                         sizeof *order) < 0) {
            result = error_from_errno(err, "cannot write to %s/" ORDERS_FOLDER, run_directory);
            break;
        }
    }
    /* This node's collector then looks at once. */
    reading_catch_up(run_directory);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    for (int pause_ms = 1; result == 0 && gather_answers(folder, addressees, count, given_ns) &&
                           clock_ns(CLOCK_MONOTONIC) < deadline_ns;
         pause_ms = MIN(pause_ms * 2, LONGEST_PAUSE_MS))
        poll(NULL, 0, pause_ms);
    for (struct addressee *to = addressees; to < addressees + given; to++)
        if (to->delivery != ANSWERED &&
            unlinkat(folder, name_of(to, given_ns, ORDER_SUFFIX).text, 0) < 0)
            to->delivery = TAKEN;
    close(folder);
    return result;
}
