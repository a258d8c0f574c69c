#include "export/database_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define SECTOR_SIZE 4096

struct handle {
    sqlite3_file base;
    struct database_file *file;
};

/* SQLite passes only a name to open_handle(). */
static struct database_file *being_opened;

static struct database_file *file_of(sqlite3_file *handle)
{
    return ((struct handle *)handle)->file;
}

static int fail(sqlite3_file *handle, int status)
{
    file_of(handle)->failure = file_of(handle)->failure ?: errno;
    return status;
}

static int read_at(sqlite3_file *handle, void *bytes, int size, sqlite3_int64 offset)
{
    ssize_t got = files_read_at(file_of(handle)->fd, bytes, (size_t)size, offset);
    if (got < 0)
        return fail(handle, SQLITE_IOERR_READ);
    memset((char *)bytes + got, 0, (size_t)(size - got));
    return got < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int write_at(sqlite3_file *handle, const void *bytes, int size, sqlite3_int64 offset)
{
    int fd = file_of(handle)->fd;
    if (lseek(fd, offset, SEEK_SET) < 0 || files_write_all(fd, bytes, (size_t)size) < 0)
        return fail(handle, SQLITE_IOERR_WRITE);
    return SQLITE_OK;
}

static int truncate_to(sqlite3_file *handle, sqlite3_int64 size)
{
    return ftruncate(file_of(handle)->fd, size) < 0 ? fail(handle, SQLITE_IOERR_TRUNCATE)
                                                    : SQLITE_OK;
}

static int tell_size(sqlite3_file *handle, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(file_of(handle)->fd, &status) < 0)
        return fail(handle, SQLITE_IOERR_FSTAT);
    *size = status.st_size;
    return SQLITE_OK;
}

/* Also says that the file has no special traits. */
static int do_nothing(sqlite3_file *handle)
{
    (void)handle;
    return SQLITE_OK;
}

static int ignore_level(sqlite3_file *handle, int level)
{
    (void)handle, (void)level;
    return SQLITE_OK;
}

static int tell_unlocked(sqlite3_file *handle, int *is_locked)
{
    (void)handle;
    *is_locked = 0;
    return SQLITE_OK;
}

static int know_no_control(sqlite3_file *handle, int operation, void *argument)
{
    (void)handle, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int tell_sector_size(sqlite3_file *handle)
{
    (void)handle;
    return SECTOR_SIZE;
}

/* The files of a large sort are the system's, which removes each as it opens it. */
static int open_handle(sqlite3_vfs *vfs, const char *name, sqlite3_file *handle, int flags,
                       int *granted)
{
    static const sqlite3_io_methods methods = {
        1,         do_nothing,   read_at,      write_at,      truncate_to,     ignore_level,
        tell_size, ignore_level, ignore_level, tell_unlocked, know_no_control, tell_sector_size,
        do_nothing};
    (void)vfs;
    sqlite3_vfs *usual = sqlite3_vfs_find(NULL);
    if (!name)
        return usual->xOpen(usual, name, handle, flags, granted);
    handle->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB) || !being_opened)
        return SQLITE_CANTOPEN;
    *(struct handle *)handle = (struct handle){{&methods}, being_opened};
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int find_no_file(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

static int remove_no_file(sqlite3_vfs *vfs, const char *name, int syncs)
{
    (void)vfs, (void)name, (void)syncs;
    return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int capacity, char *whole)
{
    (void)vfs;
    sqlite3_snprintf(capacity, whole, "%s", name);
    return SQLITE_OK;
}

int database_file_connect(struct database_file *file, sqlite3 **connection)
{
    static sqlite3_vfs vfs;
    if (!vfs.zName) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "steptrace";
        vfs.szOsFile = MAX(vfs.szOsFile, (int)sizeof(struct handle));
        vfs.xOpen = open_handle;
        vfs.xAccess = find_no_file;
        vfs.xDelete = remove_no_file;
        vfs.xFullPathname = keep_name;
        sqlite3_vfs_register(&vfs, 0);
    }
    being_opened = file;
    int status = sqlite3_open_v2("steptrace", connection,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs.zName);
    being_opened = NULL;
    if (status != SQLITE_OK)
        return status;
    return sqlite3_exec(*connection, "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF", NULL, NULL,
                        NULL);
}
