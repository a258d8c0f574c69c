#include "collector/loops.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define MAX_DEPTH 256
#define MAX_SOURCE_SIZE (4 << 20)
#define NO_LOOP 0
#define NO_SOURCE (-1)

struct path {
    struct frame frames[MAX_DEPTH]; /* innermost first */
    size_t count;
};

static bool read_source(struct text file, int64_t pid, struct buffer *source)
{
    char *path = text_starts_with(file, "/")
                     ? xasprintf("%.*s", (int)file.size, file.data)
                     : xasprintf("/proc/%" PRId64 "/cwd/%.*s", pid, (int)file.size, file.data);
    struct stat status;
    bool is_plain =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_SOURCE_SIZE;
    int fd = is_plain ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(path);
    if (fd < 0)
        return false;
    size_t size = (size_t)status.st_size;
    ssize_t got = files_read_at(fd, buffer_room(source, size + 1), size, 0);
    close(fd);
    source->size = (size_t)MAX(got, 0);
    return got > 0;
}

static bool begins(const char *code, const char *word)
{
    return strncmp(code, word, strlen(word)) == 0;
}

/* The line of the outermost loop around `line` within its function, going by indentation. */
static int64_t loop_in_source(const char *source, uint32_t line)
{
    const char *start = source;
    for (uint32_t number = 1; number < line; number++) {
        if (!(start = strchr(start, '\n')))
            return NO_SOURCE;
        start++;
    }
    int64_t loop = NO_LOOP;
    for (size_t depth = SIZE_MAX; depth > 0; line--) {
        size_t indent = strspn(start, " \t");
        const char *code = start + indent;
        if (indent < depth && !strchr("\r\n#)]}", *code)) {
            depth = indent;
            code += begins(code, "async ") ? strlen("async ") : 0;
            if (begins(code, "def "))
                break;
            if (begins(code, "for ") || begins(code, "while "))
                loop = line;
        }
        if (start == source)
            break;
        for (start--; start > source && start[-1] != '\n';)
            start--;
    }
    return loop;
}

static int64_t loop_around(const struct frame *frame, int64_t pid)
{
    struct buffer source = {0};
    int64_t loop = read_source(frame->file, pid, &source)
                       ? loop_in_source(buffer_string(&source), frame->line)
                       : NO_SOURCE;
    buffer_free(&source);
    return loop;
}

static void unfold(const struct stacks *stacks, uint32_t stack, struct path *path)
{
    path->count = 0;
    for (struct frame frame; path->count < MAX_DEPTH && stacks_frame(stacks, stack, &frame);
         stack = frame.caller)
        if (!frame.native)
            path->frames[path->count++] = frame;
}

static bool in_one_function(const struct frame *a, const struct frame *b)
{
    return text_equal(a->function, b->function) && text_equal(a->file, b->file);
}

bool loops_hold_both(const struct stacks *stacks, uint32_t earlier, uint32_t now, int64_t pid)
{
    struct path then, here;
    unfold(stacks, earlier, &then);
    unfold(stacks, now, &here);
    size_t apart = then.count, other = here.count;
    while (apart && other && in_one_function(&then.frames[apart - 1], &here.frames[other - 1]) &&
           then.frames[apart - 1].line == here.frames[other - 1].line)
        apart--, other--;
    /* Without a stack, Python is shutting down. */
    if (!apart || !other)
        return here.count || !then.count;
    if (in_one_function(&then.frames[apart - 1], &here.frames[other - 1])) {
        int64_t loop = loop_around(&then.frames[apart - 1], pid);
        if (loop != NO_LOOP)
            return loop == loop_around(&here.frames[other - 1], pid);
    }
    /* A loop in a call that has since returned is over. One in a common caller is not. */
    for (size_t i = 0; i < then.count; i++) {
        int64_t loop = loop_around(&then.frames[i], pid);
        if (i < apart ? loop > NO_LOOP : loop != NO_LOOP)
            return i >= apart;
    }
    return false;
}
