#include "trace/copies.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/number_set.h"
#include "model/whereabouts.h"
#include "trace/age.h"
#include "trace/node_directory.h"

bool copies_is_unfinished(const char *name)
{
    return *name == '.' && strstr(name, TRACE_SUFFIX ".");
}

/* "node/stem.segment.stt" */
static const char *name_in_run(const char *path)
{
    const char *start = basename(path);
    start -= start > path;
    while (start > path && start[-1] != '/')
        start--;
    return start;
}

static bool is_fuller(const char *path, const char *other)
{
    struct stat ours = {0}, theirs = {0};
    if (trace_segment_of(path) != trace_segment_of(other))
        return trace_segment_of(path) > trace_segment_of(other);
    stat(path, &ours);
    stat(other, &theirs);
    return ours.st_size > theirs.st_size;
}

size_t copies_drop_repeats(char **paths, size_t count)
{
    struct table processes = {0};
    size_t *fullest = xcalloc(count, sizeof *fullest), kept = 0;
    bool *is_kept = xcalloc(count, sizeof *is_kept);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < count; i++) {
            size_t known = processes.count;
            size_t *best = &fullest[table_add(&processes, trace_stem_of(name_in_run(paths[i])))];
            if (pass)
                is_kept[i] = text_equal(trace_stem_of(paths[i]), trace_stem_of(paths[*best]));
            else if (processes.count > known || is_fuller(paths[i], paths[*best]))
                *best = i;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (is_kept[i])
            paths[kept++] = paths[i];
        else
            free(paths[i]);
    }
    table_free(&processes);
    free(fullest);
    free(is_kept);
    return kept;
}

/* A failed write skips a number too, and so does ageing where it removes a file. */
static bool has_hole(struct segment_list segments, const struct process *process)
{
    bool found = false;
    for (size_t i = 0; i < segments.count && !found && !process->lost_events; i++) {
        int64_t number = trace_segment_of(segments.paths[i]);
        int64_t before = i ? trace_segment_of(segments.paths[i - 1]) : -1;
        found = number - 1 > before;
        for (size_t earlier = i; found && earlier-- > 0;) {
            struct age age = age_of_file(segments.paths[earlier]);
            found = !age.stride || age.last_segment < number - 1;
            if (age.stride)
                break;
        }
    }
    if (!found)
        return false;
    char *directory = xstrdup(segments.paths[0]);
    *basename(directory) = '\0';
    found = !node_usage_read(*directory ? directory : ".").removed_files;
    free(directory);
    return found;
}

static void note_holes(struct source *source, const struct segment_list *streams)
{
    struct number_set ranks = {0};
    struct table hosts = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->role == ROLE_RANK && has_hole(streams[process->stream], process)) {
            number_set_add(&ranks, process->rank);
            table_add(&hosts, text_of(process->host));
        }
    }
    struct buffer who = {0};
    whereabouts_describe(&ranks, &hosts, &who);
    if (ranks.count)
        notes_add(&source->notes, "Some files of %s are missing, so some of their steps are too.",
                  buffer_string(&who));
    buffer_free(&who);
    table_free(&hosts);
    number_set_free(&ranks);
}

static void note_directories(struct notes *notes, const struct table *directories,
                             const char *words)
{
    struct buffer list = {0};
    whereabouts_list(directories, &list);
    if (directories->count)
        notes_add(notes, "%s %s.", words, buffer_string(&list));
    buffer_free(&list);
}

void copies_note(const struct copies *copies, struct source *source,
                 const struct segment_list *streams)
{
    int64_t ranks = 0, world_size = 0;
    for (size_t i = 0; i < source->process_count; i++) {
        if (source->processes[i].role == ROLE_RANK) {
            ranks++;
            world_size = MAX(world_size, source->processes[i].facts.world_size);
        }
    }
    note_holes(source, streams);
    note_directories(&source->notes, &copies->unfinished,
                     "A copy is under way or was broken off, and its unfinished files are not "
                     "read, in");
    if (ranks < world_size)
        note_directories(&source->notes, &copies->empty, "There are no trace files in");
}

void copies_free(struct copies *copies)
{
    table_free(&copies->unfinished);
    table_free(&copies->empty);
}
