#include "collector/libraries.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collector/elf_file.h"
#include "collector/source_lines.h"

/* libdw reads all of it at once, while the rings fill. */
#define MAX_DEBUG_BYTES (32 << 20)
#define MAX_SYMBOL_SIZE 4096
#define MAX_NAME_SIZE 512

struct library {
    struct library *next;
    size_t users;
    char *path;
    struct stat status;
    struct elf_file file;
    struct source_lines lines;
};

static struct library *libraries;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_mtime == b->st_mtime;
}

struct library *library_acquire(const char *path)
{
    struct stat status;
    bool readable = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    struct library *library = readable ? libraries : NULL;
    while (library && !is_same_file(&library->status, &status))
        library = library->next;
    if (!library) {
        library = xcalloc(1, sizeof *library);
        *library = (struct library){libraries, .path = xstrdup(path)};
        libraries = library;
        if (readable)
            library->status = status;
        elf_file_read(&library->file, readable ? open(path, O_RDONLY | O_CLOEXEC) : -1);
        if (library->file.debug_bytes && library->file.debug_bytes <= MAX_DEBUG_BYTES)
            source_lines_open(&library->lines, library->file.fd);
    }
    library->users++;
    return library;
}

/* NULL if it is no C++ name, or there is no C++ library to ask. */
static char *demangle(const char *symbol)
{
    static char *(*cxa_demangle)(const char *symbol, char *out, size_t *size, int *status);
    static bool tried;
    if (!text_starts_with(text_of(symbol), "_Z"))
        return NULL;
    if (!tried) {
        tried = true;
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
        cxa_demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    }
    int status;
    return cxa_demangle ? cxa_demangle(symbol, NULL, NULL, &status) : NULL;
}

void library_name(struct library *library, uint64_t offset, struct frame *frame)
{
    static char name[MAX_NAME_SIZE];
    char symbol[MAX_SYMBOL_SIZE];
    uint64_t address = elf_file_address(&library->file, offset);
    if (!elf_file_function(&library->file, address, symbol, sizeof symbol))
        snprintf(symbol, sizeof symbol, "0x%" PRIx64, address);
    char *demangled = demangle(symbol);
    STRING_COPY(name, demangled ? demangled : symbol);
    free(demangled);
    frame->function = text_of(name);
    frame->line = 0;
    const char *source = source_lines_find(&library->lines, address, &frame->line);
    frame->file = text_of(source ? source : library->path);
}

void library_release(struct library *library)
{
    if (--library->users)
        return;
    struct library **link = &libraries;
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    source_lines_close(&library->lines);
    if (library->file.fd >= 0)
        close(library->file.fd);
    elf_file_free(&library->file);
    free(library->path);
    free(library);
}
