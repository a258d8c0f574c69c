#include "trace/node_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/number_list.h"
#include "base/procfs.h"
#include "model/process.h"
#include "trace/block.h"

#define DISK_BLOCK 4096LL
#define ENTRY_COST 256
/* The usage and owner files, the run's own directory, and this one's next growth. */
#define FIXED_COST (6 * DISK_BLOCK)
/* Whoever holds the lock may have been stopped. */
#define BRIEF_WAIT_NS (100 * NS_PER_MS)
#define LONG_WAIT_NS (2 * NS_PER_SECOND)
#define TENDING_MARK 0
#define OWNER_FILE ".boot"
#define BOOT_SIZE sizeof(((struct process *)0)->boot)
#define OWNER_READS 50

/* Locks on a directory stay in this node's kernel, even on NFS, and only this node writes here. */
static bool lock(const struct node_directory *node, int64_t wait_ns)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + wait_ns;
    while (flock(node->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return false;
        nanosleep(&(struct timespec){0, 100 * NS_PER_US}, NULL);
    }
    return true;
}

static void unlock(const struct node_directory *node)
{
    int cause = errno;
    flock(node->fd, LOCK_UN);
    errno = cause;
}

/* A mark is a read lock on one byte of the directory, and goes when its owner does. */
static void set_mark(const struct node_directory *node, off_t mark, short type)
{
    fcntl(node->fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_start = mark, .l_len = 1});
}

static bool is_marked(const struct node_directory *node, off_t mark, bool if_unknown)
{
    struct flock other = {.l_type = F_WRLCK, .l_start = mark, .l_len = 1};
    return fcntl(node->fd, F_OFD_GETLK, &other) < 0 ? if_unknown : other.l_type != F_UNLCK;
}

static off_t mark_of(struct text stem)
{
    return (off_t)(text_stable_hash(stem) >> 2) + 1;
}

static bool read_usage(int fd, struct node_usage *usage)
{
    int64_t figures[sizeof *usage / sizeof(int64_t)];
    bool sound = files_read_at(fd, figures, sizeof figures, 0) == sizeof figures;
    for (size_t i = 0; sound && i < COUNT_OF(figures); i++)
        sound = figures[i] >= 0 && figures[i] < INT64_MAX / 4;
    *usage = (struct node_usage){0};
    if (sound)
        memcpy(usage, figures, sizeof figures);
    return sound;
}

static int write_usage(const struct node_directory *node, const struct node_usage *usage)
{
    errno = ENOSPC;
    return pwrite(node->usage_fd, usage, sizeof *usage, 0) == sizeof *usage ? 0 : -1;
}

int64_t node_file_cost(int64_t size)
{
    return (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK + ENTRY_COST;
}

static int count_files(const struct node_directory *node, struct node_usage *found,
                       struct node_files *files)
{
    int fd = openat(node->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    DIR *listing = fd >= 0 && fstat(fd, &status) == 0 ? fdopendir(fd) : NULL;
    if (!listing) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    found->bytes = FIXED_COST + status.st_size;
    found->files = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        bool is_trace = trace_is_file_name(entry->d_name);
        /* Asked first: if its writer has gone, the size is final. */
        bool is_writing = files && is_marked(node, mark_of(trace_stem_of(entry->d_name)), true);
        if (!(is_trace || strcmp(entry->d_name, AGEING_FILE) == 0) ||
            fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        found->bytes += node_file_cost(status.st_size);
        found->files++;
        if (!files || !is_trace || strlen(entry->d_name) >= sizeof files->items->name)
            continue;
        ARRAY_RESERVE(files->items, files->capacity, files->count + 1);
        files->items[files->count] = (struct node_file){
            "", status.st_size, status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec,
            is_writing};
        STRING_COPY(files->items[files->count].name, entry->d_name);
        files->count++;
    }
    closedir(listing);
    return 0;
}

/* With the lock held. */
static int load_usage(const struct node_directory *node, struct node_usage *usage)
{
    if (read_usage(node->usage_fd, usage))
        return 0;
    return count_files(node, usage, NULL) < 0 ? -1 : write_usage(node, usage);
}

static int open_usage(struct node_directory *node, struct error *err)
{
    struct stat status;
    node->usage_fd = files_create_at(node->fd, USAGE_FILE, O_RDWR | O_NONBLOCK);
    if (node->usage_fd < 0 && errno != ELOOP)
        return error_from_errno(err, "cannot write %s/" USAGE_FILE, node->path);
    if (node->usage_fd < 0 || fstat(node->usage_fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err,
                         "%s/" USAGE_FILE " is a link or a special file, which steptrace "
                         "does not write to",
                         node->path);
    struct node_usage usage;
    if (!lock(node, LONG_WAIT_NS))
        return error_set(err, "another program keeps %s locked", node->path);
    int result = load_usage(node, &usage);
    unlock(node);
    return result < 0 ? error_from_errno(err, "cannot write %s/" USAGE_FILE, node->path) : 0;
}

static int open_own_directory(struct node_directory *node, struct error *err)
{
    struct stat status;
    if (lstat(node->path, &status) == 0 && S_ISLNK(status.st_mode))
        return error_set(err, "%s is a symbolic link, and none inside a run is followed",
                         node->path);
    if (files_make_directory(node->path, err) < 0)
        return -1;
    node->fd = open(node->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return node->fd < 0 ? error_from_errno(err, "cannot open %s", node->path) : 0;
}

static char *plain_path(const char *run_directory, const char *host)
{
    char *path = xasprintf("%s/%s", run_directory, *host ? host : "node");
    char *name = path + strlen(run_directory) + 1;
    for (char *at = name; *at; at++)
        if (*at == '/' || (at == name && *at == '.'))
            *at = '_';
    return path;
}

/* Its owner creates the file a moment before it writes to it. */
static bool is_a_namesakes(const char *path, const char *boot)
{
    char *file = xasprintf("%s/" OWNER_FILE, path), owner[BOOT_SIZE] = "";
    for (int i = 0; i < OWNER_READS; i++) {
        int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            break;
        ssize_t size = files_read_at(fd, owner, sizeof owner - 1, 0);
        close(fd);
        if (size)
            break;
        nanosleep(&(struct timespec){0, NS_PER_MS}, NULL);
    }
    free(file);
    return *owner && *boot && strcmp(owner, boot) != 0;
}

char *node_directory_path(const char *run_directory, const char *host)
{
    char *path = plain_path(run_directory, host), boot[BOOT_SIZE];
    procfs_boot(boot, sizeof boot);
    if (!is_a_namesakes(path, boot))
        return path;
    char *own = xasprintf("%s" NAMESAKE_MARK "%s", path, boot);
    free(path);
    return own;
}

static void claim(const struct node_directory *node)
{
    char boot[BOOT_SIZE];
    procfs_boot(boot, sizeof boot);
    int fd = *boot ? files_create_at(node->fd, OWNER_FILE, O_WRONLY | O_EXCL) : -1;
    if (fd < 0)
        return;
    if (files_write_all(fd, boot, strlen(boot)) < 0)
        unlinkat(node->fd, OWNER_FILE, 0);
    close(fd);
}

/* Locks and marks do not reach another machine, so two with one name cannot share a directory. */
static int open_unshared(struct node_directory *node, const char *run_directory, const char *host,
                         struct error *err)
{
    if (open_own_directory(node, err) < 0)
        return -1;
    claim(node);
    char *path = node_directory_path(run_directory, host);
    bool is_ours = strcmp(path, node->path) == 0;
    free(node->path);
    node->path = path;
    if (is_ours)
        return 0;
    close(node->fd);
    node->fd = -1;
    return open_own_directory(node, err);
}

int node_directory_open(struct node_directory *node, const char *run_directory, const char *host,
                        int64_t limit, struct error *err)
{
    *node = (struct node_directory){-1, -1, MIN(MAX(limit, 0), NUMBER_MAX),
                                    plain_path(run_directory, host)};
    if (files_make_directory(run_directory, err) == 0 &&
        open_unshared(node, run_directory, host, err) == 0 &&
        (!node->limit || open_usage(node, err) == 0))
        return 0;
    node_directory_close(node);
    return -1;
}

void node_directory_close(struct node_directory *node)
{
    if (node->fd >= 0)
        close(node->fd);
    if (node->usage_fd >= 0)
        close(node->usage_fd);
    free(node->path);
    *node = (struct node_directory){-1, -1};
}

static int write_whole(const struct node_directory *node, const char *name, int *fd, off_t *size,
                       struct text bytes)
{
    bool is_new = *fd < 0;
    if (is_new && (*fd = files_create_at(node->fd, name, O_WRONLY | O_EXCL | O_APPEND)) < 0)
        return -1;
    if (files_write_all(*fd, bytes.data, bytes.size) == 0) {
        *size += (off_t)bytes.size;
        return 0;
    }
    int cause = errno;
    if (is_new && unlinkat(node->fd, name, 0) == 0) {
        close(*fd);
        *fd = -1;
    } else if (ftruncate(*fd, *size) < 0) {
        /* Readers pass over a part block too, should it stay. */
        *size = lseek(*fd, 0, SEEK_END);
    }
    errno = cause;
    return -1;
}

static int64_t cost_of(int fd, off_t size)
{
    return fd < 0 ? 0 : node_file_cost(size);
}

static int write_counted(struct node_directory *node, const char *name, int *fd, off_t *size,
                         struct text bytes, enum claim claim)
{
    struct node_usage usage;
    if (load_usage(node, &usage) < 0)
        return -1;
    int64_t full_cost = node_file_cost(*size + (off_t)bytes.size);
    int64_t growth = full_cost - cost_of(*fd, *size);
    if (usage.bytes + growth > node->limit / CLAIM_ALL * claim)
        return NODE_NO_ROOM;
    usage.bytes += growth;
    usage.granted += growth;
    usage.files += *fd < 0;
    if (write_usage(node, &usage) < 0)
        return -1;
    if (write_whole(node, name, fd, size, bytes) == 0)
        return 0;
    int cause = errno;
    usage.bytes -= full_cost - cost_of(*fd, *size);
    usage.files -= *fd < 0;
    write_usage(node, &usage);
    errno = cause;
    return -1;
}

int node_directory_append(struct node_directory *node, const char *name, int *fd, off_t *size,
                          struct text bytes, enum claim claim)
{
    if (!node->limit || node_file_cost(*size + (off_t)bytes.size) == cost_of(*fd, *size))
        return write_whole(node, name, fd, size, bytes);
    /* Held over the write, so that a recount finds on disk all that was granted before it. */
    if (!lock(node, BRIEF_WAIT_NS))
        return NODE_NO_ROOM;
    int result = write_counted(node, name, fd, size, bytes, claim);
    unlock(node);
    return result;
}

void node_directory_mark_writing(struct node_directory *node, struct text stem)
{
    set_mark(node, mark_of(stem), F_RDLCK);
}

struct node_usage node_directory_usage(const struct node_directory *node)
{
    struct node_usage usage;
    read_usage(node->usage_fd, &usage);
    return usage;
}

struct node_usage node_usage_read(const char *path)
{
    char *file = xasprintf("%s/" USAGE_FILE, path);
    int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    free(file);
    struct node_usage usage = {0};
    if (fd >= 0) {
        read_usage(fd, &usage);
        close(fd);
    }
    return usage;
}

bool node_directory_begin_tending(struct node_directory *node)
{
    if (!lock(node, LONG_WAIT_NS))
        return false;
    bool is_free = !is_marked(node, TENDING_MARK, false);
    if (is_free)
        set_mark(node, TENDING_MARK, F_RDLCK);
    unlock(node);
    /* Left by one who was killed at it. */
    if (is_free)
        unlinkat(node->fd, AGEING_FILE, 0);
    return is_free;
}

void node_directory_end_tending(struct node_directory *node)
{
    set_mark(node, TENDING_MARK, F_UNLCK);
}

/* Writers go on meanwhile. What they add may be counted twice, and never not at all. */
int node_directory_recount(struct node_directory *node, struct node_files *files)
{
    struct node_usage before, found, after;
    if (files)
        files->count = 0;
    if (!lock(node, LONG_WAIT_NS))
        return -1;
    int result = load_usage(node, &before);
    unlock(node);
    if (result < 0 || count_files(node, &found, files) < 0 || !lock(node, LONG_WAIT_NS))
        return -1;
    result = load_usage(node, &after);
    int64_t at_most = found.bytes + MAX(after.granted - before.granted, 0);
    /* The old count is a bound too, unless it has proved too low. */
    after.bytes = after.bytes >= found.bytes ? MIN(after.bytes, at_most) : at_most;
    after.files = found.files + MAX(after.files - before.files, 0);
    result = result < 0 ? -1 : write_usage(node, &after);
    unlock(node);
    return result;
}

void node_directory_adjust(struct node_directory *node, struct node_usage change)
{
    struct node_usage usage;
    if (!lock(node, LONG_WAIT_NS))
        return;
    if (read_usage(node->usage_fd, &usage)) {
        usage.bytes += change.bytes;
        usage.files += change.files;
        usage.removed_processes += change.removed_processes;
        usage.removed_files += change.removed_files;
        write_usage(node, &usage);
    }
    unlock(node);
}
