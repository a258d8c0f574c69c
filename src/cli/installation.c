#include "cli/installation.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "cli/cann.h"
#include "ring/cann_options.h"
#include "ring/hccl_library.h"
#include "ring/osrt_library.h"
#include "ring/settings.h"

int installation_find(struct installation *installation, struct error *err)
{
    if (!realpath("/proc/self/exe", installation->program))
        return error_from_errno(err, "cannot find this program through /proc");
    int directory_size = (int)(basename(installation->program) - installation->program);
    char *expected = xasprintf("%.*s../lib/" LIBRARY_NAME, directory_size, installation->program);
    int result = realpath(expected, installation->library)
                     ? 0
                     : error_from_errno(err, "cannot find %s", expected);
    free(expected);
    return result;
}

/* Drops any other copy of our libraries, as an outer `steptrace run` leaves them. */
static void add_other_preloads(struct buffer *list, struct text *mspti)
{
    static const char separators[] = ": ";
    const char *at = getenv("LD_PRELOAD");
    while (at && *(at += strspn(at, separators))) {
        struct text entry = {at, strcspn(at, separators)};
        at += entry.size;
        const char *slash = memrchr(entry.data, '/', entry.size);
        const char *start = slash ? slash + 1 : entry.data;
        struct text name = {start, (size_t)(at - start)};
        if (text_equal(name, text_of(MSPTI_LIBRARY_NAME)))
            *mspti = entry;
        else if (!text_equal(name, text_of(LIBRARY_NAME)) &&
                 !text_equal(name, text_of(HEAP_LIBRARY_NAME)) &&
                 !text_equal(name, text_of(OSRT_LIBRARY_NAME)))
            buffer_printf(list, "%.*s:", (int)entry.size, entry.data);
    }
}

static int check_beside(const char *library, int directory_size, const char *name,
                        struct error *err)
{
    char *path = xasprintf("%.*s%s", directory_size, library, name);
    int result = access(path, R_OK) == 0 ? 0 : error_from_errno(err, "cannot find %s", path);
    free(path);
    return result;
}

int installation_preload(const struct installation *installation, const struct settings *settings,
                         const struct cann *cann, struct error *err)
{
    bool host_heap = settings->host_heap, osrt = settings->host.sources & 1U << HOST_OSRT;
    const char *library = installation->library;
    int directory_size = (int)(basename(library) - library);
    if (strchr(library, ':'))
        return error_set(err, "%s cannot be preloaded, as its path holds a colon", library);
    if ((host_heap && check_beside(library, directory_size, HEAP_LIBRARY_NAME, err) < 0) ||
        (*cann->home && check_beside(library, directory_size, HCCL_LIBRARY_NAME, err) < 0) ||
        (osrt && check_beside(library, directory_size, OSRT_LIBRARY_NAME, err) < 0))
        return -1;
    /* LD_PRELOAD splits at spaces too, and the search path does not. */
    if (strchr(library, ' ')) {
        const char *path = getenv("LD_LIBRARY_PATH");
        char *longer = xasprintf("%s%s%.*s", path ? path : "", path && *path ? ":" : "",
                                 directory_size - 1, library);
        setenv("LD_LIBRARY_PATH", longer, 1);
        free(longer);
        library = LIBRARY_NAME;
        directory_size = 0;
    }
    struct buffer list = {0};
    /* First, so that it sees the calls that a preloaded jemalloc or tcmalloc serves. */
    if (host_heap)
        buffer_printf(&list, "%.*s" HEAP_LIBRARY_NAME ":", directory_size, library);
    /* mspti would take the reports that CANN's profiler needs. */
    struct cann_options profiler;
    cann_options_read(&profiler, settings, err);
    struct text last = text_of(profiler.sources ? "" : cann->mspti);
    add_other_preloads(&list, &last);
    /* After the others, as a sanitizer's library refuses to be second. */
    if (osrt)
        buffer_printf(&list, "%.*s" OSRT_LIBRARY_NAME ":", directory_size, library);
    if (*cann->home && !strstr(buffer_string(&list), HCCL_LIBRARY_NAME))
        buffer_printf(&list, "%.*s" HCCL_LIBRARY_NAME ":", directory_size, library);
    buffer_add_string(&list, library);
    /* Its wrappers go straight to CANN, past any library that comes later. */
    if (last.size)
        buffer_printf(&list, ":%.*s", (int)last.size, last.data);
    setenv("LD_PRELOAD", buffer_string(&list), 1);
    buffer_free(&list);
    return 0;
}

void installation_unload(void)
{
    struct buffer list = {0};
    add_other_preloads(&list, &(struct text){0});
    list.size -= list.size > 0;
    if (list.size)
        setenv("LD_PRELOAD", buffer_string(&list), 1);
    else
        unsetenv("LD_PRELOAD");
    unsetenv(VARIABLE_LAUNCH);
    buffer_free(&list);
}
