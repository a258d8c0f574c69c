#include "cli/blind_spots.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/procfs.h"
#include "base/text.h"
#include "cli/installation.h"

#define MAX_PROCESSES 64

static const char *obstacle_in(int fd)
{
    struct stat status;
    Elf64_Ehdr header;
    if (fstat(fd, &status) < 0 || files_read_at(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is a 32-bit program";
    if ((status.st_mode & S_ISUID && status.st_uid != geteuid()) ||
        (status.st_mode & S_ISGID && status.st_gid != getegid()))
        return "is set-user-ID or set-group-ID, so it ignores LD_PRELOAD";
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t at = (off_t)(header.e_phoff + i * header.e_phentsize);
        if (files_read_at(fd, &segment, sizeof segment, at) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    }
    return "is statically linked, so it ignores LD_PRELOAD";
}

static void check_file(struct blind_spots *spots, const char *path, const char *name)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    const char *obstacle = obstacle_in(fd);
    close(fd);
    if (obstacle && !*spots->cause)
        snprintf(spots->cause, sizeof spots->cause, "%.200s %s", name, obstacle);
}

void blind_spots_check_program(struct blind_spots *spots, const char *path)
{
    check_file(spots, path, basename(path));
}

void blind_spots_check_command(struct blind_spots *spots, const char *program,
                               const char *first_word)
{
    if (strcmp(basename(program), "steptrace") == 0 && first_word && strcmp(first_word, "run") == 0)
        STRING_COPY(spots->cause, "the job is inside another steptrace run, which has its events");
}

/* 1 if a part of the /proc file holds `needle`, 0 if none does, -1 if the file is empty. */
static int search(int64_t pid, const char *entry, int separator, const char *prefix,
                  const char *needle)
{
    char path[64], *part = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/%s", pid, entry);
    FILE *file = fopen(path, "re");
    int found = -1;
    while (file && found < 1 && getdelim(&part, &capacity, separator, file) > 0)
        found = text_starts_with(text_of(part), prefix) && strstr(part, needle);
    if (file)
        fclose(file);
    free(part);
    return found;
}

static void check_process(struct blind_spots *spots, int64_t pid)
{
    char path[64], words[PATH_MAX + 8] = "";
    snprintf(path, sizeof path, "/proc/%" PRId64 "/cmdline", pid);
    files_read_string(path, words, sizeof words - 1);
    blind_spots_check_command(spots, words, words + strlen(words) + 1);
    if (search(pid, "maps", '\n', "", "/" LIBRARY_NAME) == 1) {
        spots->saw_loaded = true;
        spots->saw_torch = spots->saw_torch || search(pid, "maps", '\n', "", "/libtorch") == 1;
        return;
    }
    char title[96];
    procfs_title(pid, title, sizeof title);
    snprintf(path, sizeof path, "/proc/%" PRId64 "/exe", pid);
    check_file(spots, path, title);
    if (!*spots->cause && *title && search(pid, "environ", '\0', "LD_PRELOAD=", LIBRARY_NAME) == 0)
        snprintf(spots->cause, sizeof spots->cause,
                 "%s ran without steptrace in LD_PRELOAD, which a wrapper must have cleared or "
                 "replaced",
                 title);
}

void blind_spots_check_tree(struct blind_spots *spots, int64_t pid)
{
    int64_t queue[MAX_PROCESSES] = {pid};
    for (size_t at = 0, count = 1; at < count; at++) {
        check_process(spots, queue[at]);
        char path[96], children[1024], *next = children;
        snprintf(path, sizeof path, "/proc/%" PRId64 "/task/%" PRId64 "/children", queue[at],
                 queue[at]);
        files_read_string(path, children, sizeof children);
        while (count < MAX_PROCESSES && (queue[count] = strtoll(next, &next, 10)) > 0)
            count++;
    }
}

void blind_spots_explain(const struct blind_spots *spots, char *sentence, size_t capacity)
{
    if (*spots->cause)
        snprintf(sentence, capacity, "No events came, because %s.", spots->cause);
    else if (spots->saw_torch)
        snprintf(sentence, capacity,
                 "No events came: PyTorch was loaded, but the job made no tensor on the CPU and "
                 "ran no model.");
    else
        snprintf(sentence, capacity,
                 "No events came: no process used PyTorch, MindSpore, MPI or steptrace's marks%s.",
                 spots->saw_loaded ? " while LD_PRELOAD held steptrace"
                                   : ", or a wrapper cleared LD_PRELOAD before one did");
}
