#include "cli/installation.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"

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

/* Drops any other copy of the library, as an outer `steptrace run` leaves one. */
static void append_to(const char *variable, const char *separators, struct text addition)
{
    struct buffer list = {0};
    const char *at = getenv(variable);
    while (at && *(at += strspn(at, separators))) {
        struct text entry = {at, strcspn(at, separators)};
        at += entry.size;
        const char *slash = memrchr(entry.data, '/', entry.size);
        const char *name = slash ? slash + 1 : entry.data;
        if (!text_equal((struct text){name, (size_t)(at - name)}, text_of(LIBRARY_NAME)))
            buffer_printf(&list, "%.*s:", (int)entry.size, entry.data);
    }
    buffer_add(&list, addition.data, addition.size);
    setenv(variable, buffer_string(&list), 1);
    buffer_free(&list);
}

int installation_preload(const struct installation *installation, struct error *err)
{
    const char *library = installation->library;
    if (strchr(library, ':'))
        return error_set(err, "%s cannot be preloaded, as its path holds a colon", library);
    /* LD_PRELOAD splits at spaces too, and the search path does not. */
    if (strchr(library, ' ')) {
        const char *path = getenv("LD_LIBRARY_PATH");
        char *longer = xasprintf("%s%s%.*s", path ? path : "", path && *path ? ":" : "",
                                 (int)(basename(library) - library - 1), library);
        setenv("LD_LIBRARY_PATH", longer, 1);
        free(longer);
        library = LIBRARY_NAME;
    }
    append_to("LD_PRELOAD", ": ", text_of(library));
    return 0;
}
