#include "trace/run.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/progress_bar.h"
#include "model/attempts.h"
#include "model/late.h"
#include "model/namesakes.h"
#include "model/ranks.h"
#include "trace/aged_notes.h"
#include "trace/copies.h"
#include "trace/cuts.h"
#include "trace/node_directory.h"

enum { NODE_LEVEL = 1, COPIED_NODE_LEVEL };

struct run {
    struct source source;
    char *path, **paths;
    size_t path_count, path_capacity;
    struct segment_list *streams; /* by a process's `stream` */
    char **machine_paths;
    struct copies copies;
    int deepest; /* level of directories to look in */
};

static void add_path(struct run *run, char *path)
{
    ARRAY_RESERVE(run->paths, run->path_capacity, run->path_count + 1);
    run->paths[run->path_count++] = path;
}

static int find_files(struct run *run, const char *directory, int level, struct error *err)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return error_from_errno(err, "cannot read %s", directory);
    bool is_empty = level > 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (copies_is_unfinished(entry->d_name))
            table_add(&run->copies.unfinished, text_of(directory));
        if (entry->d_name[0] == '.')
            continue;
        if (strcmp(entry->d_name, USAGE_FILE) == 0)
            aged_note_removals(&run->source.notes, directory);
        else
            is_empty = false;
        char *path = xasprintf("%s/%s", directory, entry->d_name);
        if (trace_is_file_name(entry->d_name)) {
            run->copies.are_nested |= level == COPIED_NODE_LEVEL;
            add_path(run, path);
            continue;
        }
        struct error node_err;
        if (level < run->deepest && entry->d_type != DT_REG &&
            find_files(run, path, level + 1, &node_err) < 0 && errno != ENOTDIR && !level)
            notes_add(&run->source.notes, "Part of the run may be missing: %s.", node_err.message);
        free(path);
    }
    if (is_empty)
        table_add(&run->copies.empty, text_of(directory));
    closedir(listing);
    return 0;
}

static int list_files(struct run *run, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_from_errno(err, "cannot open %s", path);
    if (S_ISDIR(status.st_mode)) {
        if (find_files(run, path, 0, err) < 0)
            return -1;
    } else if (trace_is_file_name(path)) {
        add_path(run, xstrdup(path));
    } else {
        return error_set(err,
                         "%s is not a steptrace run: expected the directory that "
                         "'steptrace run -o' wrote",
                         path);
    }
    if (run->path_count)
        return 0;
    if (notes_count(&run->source.notes)) {
        struct text why = notes_line(&run->source.notes, 0);
        return error_set(err, "no trace file can be read in %s. %.*s", path, (int)why.size,
                         why.data);
    }
    return error_set(err, "%s is not a steptrace run: it holds no " TRACE_SUFFIX " files", path);
}

static int by_path(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static int by_begin(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    if (a->begin_ns != b->begin_ns)
        return a->begin_ns < b->begin_ns ? -1 : 1;
    return (a->stream > b->stream) - (a->stream < b->stream);
}

/* By ageing, since the directory was listed. */
static bool has_been_removed(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 && errno == ENOENT;
}

static int read_processes(struct run *run, struct error *err)
{
    struct source *source = &run->source;
    qsort(run->paths, run->path_count, sizeof *run->paths, by_path);
    if (run->copies.are_nested)
        run->path_count = copies_drop_repeats(run->paths, run->path_count);
    run->streams = xcalloc(run->path_count, sizeof *run->streams);
    size_t capacity = 0, machine_capacity = 0;
    progress_bar_begin("Opening", (int64_t)run->path_count);
    for (size_t first = 0, end; first < run->path_count; first = end) {
        for (end = first + 1; end < run->path_count; end++)
            if (!text_equal(trace_stem_of(run->paths[first]), trace_stem_of(run->paths[end])))
                break;
        progress_bar_advance((int64_t)(end - first));
        run->streams[first] = (struct segment_list){run->paths + first, end - first};
        ARRAY_RESERVE(source->processes, capacity, source->process_count + 1);
        struct process *process = &source->processes[source->process_count];
        if (trace_read_process(run->streams[first], process, err) < 0) {
            if (!has_been_removed(run->paths[first]))
                notes_add(&source->notes, "A process is left out: %s.", err->message);
            continue;
        }
        process->stream = first;
        if (process->facts.role != ROLE_MACHINE) {
            source->process_count++;
            continue;
        }
        ARRAY_RESERVE(source->machines, machine_capacity, source->machine_count + 1);
        source->machines[source->machine_count++] = *process;
    }
    progress_bar_end();
    if (!source->process_count && source->machine_count)
        return error_set(err, "only a machine's counters are here, without the rest of their run");
    if (!source->process_count)
        return -1;
    qsort(source->processes, source->process_count, sizeof *source->processes, by_begin);
    return 0;
}

static int keep_one_attempt(struct source *source, struct attempt_choice choice, struct error *err)
{
    size_t *attempt_of = xcalloc(source->process_count, sizeof *attempt_of);
    source->attempts =
        attempts_find(source->processes, source->process_count, attempt_of, &source->attempt_count);
    source->attempt = choice.number ? (size_t)choice.number - 1 : source->attempt_count - 1;
    for (size_t i = 0, newest = 0; choice.launch && i < source->process_count; i++)
        if (strcmp(source->processes[i].facts.launch, choice.launch) == 0)
            source->attempt = newest = MAX(newest, attempt_of[i]);
    size_t kept = 0;
    for (size_t i = 0; i < source->process_count; i++)
        if (attempt_of[i] == source->attempt)
            source->processes[kept++] = source->processes[i];
    source->process_count = kept;
    free(attempt_of);
    if (kept)
        return 0;
    if (source->attempt_count == 1)
        return error_set(err, "no such attempt was recorded; the run has attempt 1");
    return error_set(err, "no such attempt was recorded; the run has attempts 1-%zu",
                     source->attempt_count);
}

static int by_host(const void *left, const void *right)
{
    int order =
        strverscmp(((const struct process *)left)->host, ((const struct process *)right)->host);
    return order ? order : by_begin(left, right);
}

static bool ran_beside_a_process(const struct source *source, const struct process *machine)
{
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        if (process->begin_ns <= machine->end_ns && process->end_ns >= machine->begin_ns &&
            strcmp(process->host, machine->host) == 0)
            return true;
    }
    return false;
}

static void note_for_machine(struct source *source, const struct process *machine)
{
    for (const char *line = machine->notes; *line; line += *line == '\n') {
        size_t size = strcspn(line, "\n");
        notes_add(&source->notes, "%.*s", (int)size, line);
        line += size;
    }
    if (machine->lost_events)
        notes_add(&source->notes, "Some counters of %s could not be written.", machine->host);
}

/* A machine's record stops whenever no process is left on it. Its pieces are joined here. */
static void keep_machines(struct run *run)
{
    struct source *source = &run->source;
    if (!source->machine_count)
        return;
    qsort(source->machines, source->machine_count, sizeof *source->machines, by_host);
    char **next_path = run->machine_paths = xcalloc(run->path_count, sizeof *run->machine_paths);
    struct attempt *attempt = &source->attempts[source->attempt];
    struct process *last = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < source->machine_count; i++) {
        struct process piece = source->machines[i];
        struct segment_list segments = run->streams[piece.stream];
        if (!ran_beside_a_process(source, &piece))
            continue;
        if (!last || strcmp(last->host, piece.host) != 0 || last->end_ns > piece.begin_ns) {
            last = &source->machines[kept++];
            *last = piece;
            last->role = ROLE_MACHINE;
            last->rank = -1;
            run->streams[last->stream] = (struct segment_list){next_path};
        }
        next_path = mempcpy(next_path, segments.paths, segments.count * sizeof *next_path);
        run->streams[last->stream].count += segments.count;
        last->end_ns = piece.end_ns;
        if (!attempt->ended)
            attempt->end_ns = MAX(attempt->end_ns, piece.end_ns);
        note_for_machine(source, &piece);
    }
    source->machine_count = kept;
}

static void find_aged(const struct run *run, struct process *processes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        processes[i].aged = aged_find(run->streams[processes[i].stream]);
}

static struct cursor *read_as_written(struct source *source, const struct process *process,
                                      const struct selection *wanted)
{
    struct run *run = (struct run *)source;
    return trace_reader_open(run->streams[process->stream], process, wanted, &source->notes);
}

static struct cursor *run_read(struct source *source, const struct process *process,
                               const struct selection *wanted)
{
    return process->late_ns ? late_events_read(source, process, wanted, read_as_written)
                            : read_as_written(source, process, wanted);
}

/* Late events would fall into other pieces than their own. */
static size_t run_cut(struct source *source, const struct process *process,
                      const struct selection *wanted, int64_t least_events, struct cut *cuts,
                      size_t most)
{
    struct segment_list segments = ((struct run *)source)->streams[process->stream];
    return process->late_ns ? 0 : cuts_find(segments, process, wanted, least_events, cuts, most);
}

static void run_close(struct source *source)
{
    struct run *run = (struct run *)source;
    for (size_t i = 0; i < run->path_count; i++)
        free(run->paths[i]);
    free(run->paths);
    free(run->path);
    free(run->streams);
    free(run->machine_paths);
    copies_free(&run->copies);
    free(source->processes);
    free(source->machines);
    free(source->attempts);
    notes_free(&source->notes);
    free(run);
}

bool run_is_at(const char *path)
{
    struct run *run = xcalloc(1, sizeof *run);
    run->deepest = NODE_LEVEL;
    struct error ignored;
    bool is_run = list_files(run, path, &ignored) == 0 || notes_count(&run->source.notes);
    run_close(&run->source);
    return is_run;
}

bool run_has_copies_at(const char *path)
{
    struct run *run = xcalloc(1, sizeof *run);
    run->deepest = COPIED_NODE_LEVEL;
    struct error ignored;
    bool found = list_files(run, path, &ignored) == 0 && run->copies.are_nested;
    run_close(&run->source);
    return found;
}

struct source *run_open(const char *path, struct attempt_choice choice, struct error *err)
{
    struct run *run = xcalloc(1, sizeof *run);
    struct source *source = &run->source;
    run->deepest = COPIED_NODE_LEVEL;
    source->read = run_read;
    source->close = run_close;
    source->cut = run_cut;
    run->path = files_expand_home(path);
    int listed = list_files(run, run->path, err);
    if (listed < 0 || read_processes(run, err) < 0 || keep_one_attempt(source, choice, err) < 0) {
        run_close(source);
        return NULL;
    }
    namesakes_tell_apart(source);
    keep_machines(run);
    ranks_assign(source->processes, source->process_count, &source->notes);
    qsort(source->processes, source->process_count, sizeof *source->processes, ranks_compare);
    find_aged(run, source->processes, source->process_count);
    find_aged(run, source->machines, source->machine_count);
    aged_note(source);
    copies_note(&run->copies, source, run->streams);
    return source;
}

const char *run_path(const struct source *source)
{
    return ((const struct run *)source)->path;
}

int64_t run_bytes(const struct source *source)
{
    int64_t bytes = 0;
    struct stat status;
    for (size_t p = 0; p < source->process_count; p++) {
        struct segment_list segments =
            ((const struct run *)source)->streams[source->processes[p].stream];
        for (size_t i = 0; i < segments.count; i++)
            bytes += stat(segments.paths[i], &status) < 0 ? 0 : status.st_size;
    }
    return bytes;
}

void run_describe_files(const struct source *source, const struct process *process,
                        struct buffer *out)
{
    struct segment_list segments = ((const struct run *)source)->streams[process->stream];
    for (size_t i = 0; i < segments.count; i++) {
        struct stat status;
        buffer_add_varint(out, (uint64_t)trace_segment_of(segments.paths[i]));
        buffer_add_varint(out, stat(segments.paths[i], &status) < 0 ? 0 : (uint64_t)status.st_size);
    }
}
