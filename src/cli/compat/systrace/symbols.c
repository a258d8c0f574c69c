#include "cli/compat/systrace/symbols.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/demangle.h"

/* Where sysTrace's own converter looks. */
static int open_library(struct text name)
{
    char *folders = xasprintf("/usr/lib:/usr/local/lib:/lib:%s:%s", getenv("LD_LIBRARY_PATH") ?: "",
                              getenv("PATH") ?: "");
    int fd = -1;
    for (char *rest = folders, *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
        char *path = xasprintf("%s/%.*s", folder, (int)name.size, name.data);
        fd = *folder ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
        free(path);
    }
    free(folders);
    return fd;
}

void symbols_name(struct symbols *symbols, const struct systrace_frame *frame, struct buffer *out)
{
    struct text library = frame->name.size ? frame->name : text_of("");
    const char *slash = memrchr(library.data, '/', library.size);
    if (slash)
        library = (struct text){slash + 1, (size_t)(library.data + library.size - slash - 1)};
    size_t known = symbols->libraries.count, index = table_add(&symbols->libraries, library);
    ARRAY_RESERVE(symbols->files, symbols->capacity, index + 1);
    struct elf_file *file = &symbols->files[index];
    if (index == known && (file->fd = open_library(library)) >= 0)
        elf_file_read(file, file->fd);

    char symbol[1024];
    buffer_add(out, library.data, library.size);
    /* A frame's address is that of the instruction after its call. */
    if (file->fd < 0 || !elf_file_function(file, frame->offset - 1, symbol, sizeof symbol))
        return buffer_printf(out, "@0x%" PRIx64, frame->offset);
    struct text function = demangle_cached(text_of(symbol));
    const char *arguments = memchr(function.data + 1, '(', function.size - !!function.size);
    buffer_printf(out, "@%.*s",
                  (int)(arguments ? (size_t)(arguments - function.data) : function.size),
                  function.data);
}

void symbols_free(struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->libraries.count; i++) {
        if (symbols->files[i].fd < 0)
            continue;
        close(symbols->files[i].fd);
        elf_file_free(&symbols->files[i]);
    }
    free(symbols->files);
    table_free(&symbols->libraries);
}
