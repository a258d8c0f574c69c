#include "import/import.h"

#include <stdlib.h>

#include "base/progress_bar.h"
#include "import/finding.h"
#include "import/launches.h"
#include "import/replay.h"
#include "model/ranks.h"

struct import {
    struct source source;
    struct intake intake;
    struct attempt attempt;
    struct buffer formats;
};

static void name_format(struct buffer *names, const char *name)
{
    if (!strstr(buffer_string(names), name))
        buffer_printf(names, "%s%s", names->size ? ", " : "", name);
}

static int refuse(const char *path, const struct notes *notes, struct error *err)
{
    struct buffer names = {0};
    for (const struct importer *const *importer = importers; *importer; importer++)
        name_format(&names, (*importer)->name);
    struct text why = notes_count(notes) ? notes_line(notes, 0) : text_of("");
    error_set(err, "%s is not a steptrace run, and holds nothing that can be imported (%s)%s%.*s",
              path, buffer_string(&names), why.size ? ". " : "", (int)why.size, why.data);
    buffer_free(&names);
    return -1;
}

/* What was read of a file before it failed must not pass for the whole. */
static void drop_feeds_from(struct intake *intake, size_t first)
{
    for (size_t i = first; i < intake->feed_count; i++)
        intake->feeds[i]->is_dropped = true;
}

static bool was_read_with_another(const struct found_files *found, const struct found_file *file)
{
    const struct found_file *first = found->items;
    while (file->importer->read_together && first->importer != file->importer)
        first++;
    return file->importer->read_together && first != file;
}

static int read_file(struct intake *intake, const struct found_files *found,
                     const struct found_file *file, struct error *err)
{
    if (!file->importer->read_together)
        return file->importer->read(intake, file->path, err);
    const char **paths = xcalloc(found->count, sizeof *paths);
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].importer == file->importer)
            paths[count++] = found->items[i].path;
    int result = file->importer->read_together(intake, paths, count, err);
    free(paths);
    return result;
}

static int read_files(struct import *import, const struct found_files *found, struct error *err)
{
    struct intake *intake = &import->intake;
    size_t failed = 0;
    progress_bar_begin("Importing", found->bytes);
    for (const struct found_file *file = found->items; file < found->items + found->count; file++) {
        struct error why;
        size_t feeds_before = intake->feed_count;
        if (was_read_with_another(found, file))
            continue;
        int status = read_file(intake, found, file, &why);
        for (size_t i = feeds_before; i < intake->feed_count; i++) {
            intake->feeds[i]->importer = file->importer;
            intake->feeds[i]->path = xstrdup(file->path);
        }
        if (status == 0) {
            name_format(&import->formats, file->importer->name);
            continue;
        }
        drop_feeds_from(intake, feeds_before);
        notes_add(intake->notes, "A file is left out, wholly or from its fault on: %s.",
                  why.message);
        if (!failed++)
            *err = why;
    }
    int result = import->formats.size ? intake_finish(intake, err) : -1;
    progress_bar_end();
    return result;
}

static int by_begin(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    if (a->begin_ns != b->begin_ns)
        return a->begin_ns < b->begin_ns ? -1 : 1;
    return (a->stream > b->stream) - (a->stream < b->stream);
}

static void note_unnamed_ranks(struct import *import)
{
    struct source *source = &import->source;
    size_t count = 0;
    for (size_t i = 0; i < source->process_count; i++)
        count += source->processes[i].role == ROLE_RANK && source->processes[i].facts.rank < 0;
    if (count && source->process_count > 1)
        notes_add(&source->notes,
                  "The files name no rank for %zu process%s, which got the next free number%s. If "
                  "they are of different jobs, name one at a time.",
                  count, count == 1 ? "" : "es", plural((int64_t)count));
}

static void list_processes(struct import *import)
{
    struct source *source = &import->source;
    source->processes = xcalloc(import->intake.feed_count + 1, sizeof *source->processes);
    import->attempt = (struct attempt){INT64_MAX, 0, -1, -1, true};
    for (const struct importer *const *importer = importers; *importer; importer++)
        launches_keep_newest(&import->intake, *importer);
    for (size_t i = 0; i < import->intake.feed_count; i++) {
        const struct feed *feed = import->intake.feeds[i];
        if (!feed->has_events || feed->is_dropped)
            continue;
        struct process *process = &source->processes[source->process_count++];
        *process = feed->process;
        process->begin_ns += feed->epoch_ns;
        process->end_ns += feed->epoch_ns;
        process_facts_repair(&process->facts);
        process->facts.rank_source = RANK_FROM_FILE;
        process->id.started = (int64_t)i + 1;
        process->stream = i;
        process->ended = true;
        import->attempt.begin_ns = MIN(import->attempt.begin_ns, process->begin_ns);
        import->attempt.end_ns = MAX(import->attempt.end_ns, process->end_ns);
    }
    qsort(source->processes, source->process_count, sizeof *source->processes, by_begin);
    ranks_assign(source->processes, source->process_count, &source->notes);
    note_unnamed_ranks(import);
    guessed_groups_settle(&import->intake.groups, source->processes, source->process_count);
    qsort(source->processes, source->process_count, sizeof *source->processes, ranks_compare);
}

static struct cursor *import_read(struct source *source, const struct process *process,
                                  const struct selection *wanted)
{
    (void)wanted;
    return replay_open(((struct import *)source)->intake.feeds[process->stream]);
}

static void import_close(struct source *source)
{
    struct import *import = (struct import *)source;
    intake_free(&import->intake);
    buffer_free(&import->formats);
    free(source->processes);
    notes_free(&source->notes);
    free(import);
}

static int load(struct import *import, const char *path, struct error *err)
{
    struct source *source = &import->source;
    struct found_files found = {0};
    int result = found_files_search(&found, path, &source->notes, err);
    if (result == 0)
        result = found.count ? read_files(import, &found, err) : refuse(path, &source->notes, err);
    found_files_free(&found);
    if (result < 0)
        return -1;
    source->imported_from = buffer_string(&import->formats);
    list_processes(import);
    if (source->process_count)
        return 0;
    struct text why = notes_count(&source->notes) ? notes_line(&source->notes, 0) : text_of("");
    return error_set(err, "%s (%s) holds no events%s%.*s", path, source->imported_from,
                     why.size ? ". " : "", (int)why.size, why.data);
}

struct source *import_open(const char *path, struct error *err)
{
    struct import *import = xcalloc(1, sizeof *import);
    struct source *source = &import->source;
    *source = (struct source){.attempts = &import->attempt,
                              .attempt_count = 1,
                              .read = import_read,
                              .close = import_close};
    import->intake.notes = &source->notes;
    if (load(import, path, err) == 0)
        return source;
    import_close(source);
    return NULL;
}
