#include "collector/libraries.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"
#include "collector/demangle.h"
#include "collector/elf_file.h"
#include "collector/source_lines.h"

/* Of all libraries together. libdw reads each at once, while the rings fill, and keeps it. */
#define MAX_DEBUG_BYTES (32 << 20)
#define MAX_SYMBOL_SIZE 4096
#define MAX_NAME_SIZE 512

struct library {
    struct library *next;
    size_t users;
    char *path;
    struct stat status;
    struct elf_file file;
    bool lines_opened;
    struct source_lines lines;
    struct call_frames call_frames;
};

static struct library *libraries;
static uint64_t open_debug_bytes;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_mtime == b->st_mtime;
}

/* It has no file, but every process has the same one. Its section headers come last. */
static int copy_own_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0)
        files_write_all(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr));
    return fd;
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
        int fd = readable ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        elf_file_read(&library->file, strcmp(path, VDSO_PATH) == 0 ? copy_own_vdso() : fd);
    }
    library->users++;
    return library;
}

static void name_address(const struct library *library, uint64_t address, struct frame *frame)
{
    static char name[MAX_NAME_SIZE];
    char symbol[MAX_SYMBOL_SIZE];
    if (!elf_file_function(&library->file, address, symbol, sizeof symbol))
        snprintf(symbol, sizeof symbol, "0x%" PRIx64, address);
    char *demangled = demangle(symbol);
    STRING_COPY(name, demangled ? demangled : symbol);
    free(demangled);
    frame->function = text_of(name);
    frame->file = text_of(library->path);
    frame->line = 0;
}

static void open_lines(struct library *library)
{
    library->lines_opened = true;
    uint64_t bytes = library->file.debug_bytes;
    if (bytes && bytes <= MAX_DEBUG_BYTES - open_debug_bytes)
        source_lines_open(&library->lines, library->file.fd);
    open_debug_bytes += library->lines.dwarf ? bytes : 0;
}

void library_name(struct library *library, uint64_t offset, struct frame *frame)
{
    uint64_t address = elf_file_address(&library->file, offset);
    name_address(library, address, frame);
    if (!library->lines_opened)
        open_lines(library);
    const char *source = source_lines_find(&library->lines, address, &frame->line);
    if (source)
        frame->file = text_of(source);
}

uint64_t library_function_at(const struct library *library, uint64_t offset)
{
    return elf_file_function_start(&library->file, elf_file_address(&library->file, offset));
}

void library_name_function(const struct library *library, uint64_t function, struct frame *frame)
{
    name_address(library, function, frame);
    if (!function)
        frame->function = text_of("(no symbol)");
}

const struct call_rule *library_call_rule(struct library *library, uint64_t offset)
{
    return call_frames_rule(&library->call_frames, &library->file,
                            elf_file_address(&library->file, offset));
}

void library_release(struct library *library)
{
    if (--library->users)
        return;
    struct library **link = &libraries;
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    open_debug_bytes -= library->lines.dwarf ? library->file.debug_bytes : 0;
    source_lines_close(&library->lines);
    call_frames_close(&library->call_frames);
    if (library->file.fd >= 0)
        close(library->file.fd);
    elf_file_free(&library->file);
    free(library->path);
    free(library);
}
