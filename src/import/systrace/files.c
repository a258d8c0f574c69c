#include "import/systrace/files.h"

#include <fts.h>
#include <stdlib.h>

#include "import/importer.h"
#include "import/input.h"
#include "import/systrace/calls.h"

#define DIGITS "0123456789"
#define LARGEST_RANK 16777215

/* What the names of all releases look like. %h is a host, %r a rank, %p a pid and %n any number. */
static const struct {
    enum systrace_kind kind;
    const char *form;
} forms[] = {
    {SYSTRACE_TIMELINE, "%h--%r--%p.timeline"},
    {SYSTRACE_TIMELINE, "%h--%r.timeline"},
    {SYSTRACE_MEMORY, "hbm_trace%hrank%r_%p.pb"},
    {SYSTRACE_MEMORY, "mem_trace_%n_%n_%p_rank%r.pb"},
    {SYSTRACE_MEMORY, "mem_trace%hrank%r.pb"},
    {SYSTRACE_MEMORY, "hbm_trace%hrank%r.pb"},
    {SYSTRACE_IO, "io_trace%hrank%r_%p.pb"},
    {SYSTRACE_IO, "io_trace%hrank%r.pb"},
    {SYSTRACE_OS, "os_trace_%n_%n_rank_%r_%p.pb"},
    {SYSTRACE_OS, "os_trace_%n_%n_rank_%r.pb"},
    {SYSTRACE_MARKERS, "hccl_activity-%h-.%r.csv"},
    {SYSTRACE_MARKERS, "mspti-marker-%h-%r.csv"},
    {SYSTRACE_KERNELS, "mspti-kernel-%h-%r.csv"},
    {SYSTRACE_APIS, "mspti-api-%h-%r.csv"},
    {SYSTRACE_MARKERS, "hccl_activity.%r.csv"},
};

/* A process that has no RANK writes -1 into some names, and 0 into the others. */
static const char *match_number(const char *name, char letter, struct systrace_file *file)
{
    bool is_none = letter == 'r' && text_starts_with(text_of(name), "-1");
    size_t size = is_none ? 2 : strspn(name, DIGITS);
    int64_t number = is_none ? 0 : strtoll(name, NULL, 10);
    if (!size || (letter == 'r' && number > LARGEST_RANK))
        return NULL;
    if (letter == 'r')
        file->rank = number;
    if (letter == 'p')
        file->pid = number > 0 && number <= INT32_MAX ? number : -1;
    return name + size;
}

/* For a form without %h, or for what follows it. A name may go on, as with ".gz". */
static bool match_plain(const char *form, const char *name, struct systrace_file *file)
{
    for (; name && *form; form++)
        name = *form == '%' ? match_number(name, *++form, file) : *form == *name ? name + 1 : NULL;
    return name && (!*name || *name == '.');
}

static bool match(const char *form, const char *name, struct systrace_file *file)
{
    file->rank = file->pid = -1;
    const char *host = strstr(form, "%h");
    if (!host)
        return match_plain(form, name, file);
    size_t before = (size_t)(host - form);
    if (strncmp(form, name, before) != 0)
        return false;
    for (const char *rest = name + before; *rest; rest++) {
        if (!match_plain(host + 2, rest, file))
            continue;
        /* In the names of .pb files, it stands for the words that releases have put there. */
        if (!strstr(form, ".pb"))
            text_copy(file->host, sizeof file->host,
                      (struct text){name + before, (size_t)(rest - name) - before});
        return true;
    }
    return false;
}

static struct systrace_file read_name(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct systrace_file file = {.kind = forms[i].kind};
        if (match(forms[i].form, basename(path), &file))
            return file;
    }
    return (struct systrace_file){.rank = -1, .pid = -1};
}

enum systrace_kind systrace_kind_of(const char *path, struct text head)
{
    enum systrace_kind kind = systrace_entries_kind(head) ?: systrace_calls_kind(head);
    enum systrace_kind named = kind ?: read_name(path).kind;
    return kind || named < SYSTRACE_MARKERS ? named : SYSTRACE_NONE;
}

static void take_device(void *context, const struct systrace_call *call)
{
    int64_t *rank = context;
    if (*rank < 0 && call->device.begin_ns >= 0)
        *rank = call->device.owner;
}

/* For a file that was renamed. A table has no rank, so its device stands in. */
static int64_t rank_inside(const struct systrace_file *file)
{
    struct notes ignored = {0};
    struct error err;
    struct systrace_origin origin = {-1};
    if (file->kind < SYSTRACE_MARKERS)
        systrace_entries_read(file->path, file->kind, NULL, NULL, &origin, &ignored, &err);
    else
        systrace_calls_read(file->path, file->kind, take_device, &origin.rank, &ignored, &err);
    notes_free(&ignored);
    return origin.rank >= 0 && origin.rank <= LARGEST_RANK ? origin.rank : 0;
}

static void add_file(struct systrace_files *files, const char *path, enum systrace_kind wanted)
{
    static char head[IMPORT_HEAD_SIZE];
    struct error ignored;
    struct input *input = input_open(path, &ignored);
    ssize_t size = input ? input_read(input, head, sizeof head, &ignored) : -1;
    input_close(input);
    struct systrace_file file = read_name(path);
    file.kind =
        size < 0 ? SYSTRACE_NONE : systrace_kind_of(path, (struct text){head, (size_t)size});
    if (!file.kind || (wanted && file.kind != wanted))
        return;
    file.path = xstrdup(path);
    if (file.rank < 0)
        file.rank = rank_inside(&file);
    ARRAY_RESERVE(files->items, files->capacity, files->count + 1);
    files->items[files->count++] = file;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strverscmp((*left)->fts_name, (*right)->fts_name);
}

void systrace_files_add(struct systrace_files *files, const char *path, enum systrace_kind kind)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F)
            add_file(files, entry->fts_path, kind);
    if (tree)
        fts_close(tree);
}

void systrace_files_free(struct systrace_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (struct systrace_files){0};
}
