#include "import/systrace/systrace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number_set.h"
#include "import/systrace/dump.h"

#define NO_OWNER UINT32_MAX

struct import {
    struct dump dump;
    struct intake *intake;
    struct map by_identity, newest; /* by rank and pid, and by rank, to a process plus 1 */
    struct error *err;
    bool has_failed, has_read;
};

static bool knows_file(const char *path, struct text head)
{
    return systrace_kind_of(path, head) != SYSTRACE_NONE;
}

static void take_outcome(struct import *import, int result, const struct error *why)
{
    import->has_read |= result == 0;
    if (result == 0)
        return;
    notes_add(import->dump.notes, "A file is left out, wholly or from its fault on: %s.",
              why->message);
    if (!import->has_failed)
        *import->err = *why;
    import->has_failed = true;
}

static uint64_t identity_of(const struct systrace_file *file)
{
    return (uint64_t)file->rank << 32 | (uint32_t)file->pid;
}

static uint32_t process_of(struct import *import, const struct systrace_file *file)
{
    struct dump *dump = &import->dump;
    uint64_t *place = map_at(&import->by_identity, identity_of(file));
    if (!*place) {
        ARRAY_RESERVE(dump->processes, dump->process_capacity, dump->process_count + 1);
        dump->processes[dump->process_count] =
            (struct dump_process){file->rank, file->pid, .device = -1};
        *place = ++dump->process_count;
    }
    uint64_t *newest = map_at(&import->newest, (uint64_t)file->rank);
    *newest = *newest ?: *place;
    return (uint32_t)*place - 1;
}

/* Every launch writes into the same root. Those that ended before a rank's newest are left out. */
static void survey_timelines(struct import *import)
{
    struct dump *dump = &import->dump;
    for (size_t i = 0; i < dump->files.count; i++) {
        const struct systrace_file *file = &dump->files.items[i];
        if (file->kind != SYSTRACE_TIMELINE)
            continue;
        /* Older names have no pid, and the same rank may have run on another host. */
        map_remove(&import->by_identity, identity_of(file));
        dump->owners[i] = process_of(import, file);
        struct dump_process *process = &dump->processes[dump->owners[i]];
        struct error ignored;
        dump_survey_timeline(process, file->path, dump->notes, &ignored);
        uint64_t *newest = map_at(&import->newest, (uint64_t)file->rank);
        if (process->first_ns > dump->processes[*newest - 1].first_ns)
            *newest = dump->owners[i] + 1;
    }
    for (size_t i = 0; i < dump->process_count; i++) {
        struct dump_process *process = &dump->processes[i];
        struct dump_process *newest =
            &dump->processes[*map_at(&import->newest, (uint64_t)process->rank) - 1];
        if (process->last_ns >= newest->first_ns)
            continue;
        process->is_left_out = true;
        process->step_count = 0;
        if (process->last_ns)
            newest->since_ns = newest->first_ns;
    }
}

static uint32_t owner_of(struct import *import, const struct systrace_file *file)
{
    const uint64_t *same = map_find(&import->by_identity, identity_of(file));
    const uint64_t *newest = map_find(&import->newest, (uint64_t)file->rank);
    if (!newest || (same && file->pid >= 0))
        return process_of(import, file);
    const struct dump_process *process = &import->dump.processes[*newest - 1];
    if (file->pid < 0 || process->pid < 0)
        return (uint32_t)*newest - 1;
    return process->last_ns ? NO_OWNER : process_of(import, file);
}

static void find_owners(struct import *import)
{
    struct dump *dump = &import->dump;
    size_t left_out = 0;
    const char *example = NULL;
    dump->owners = xcalloc(dump->files.count, sizeof *dump->owners);
    survey_timelines(import);
    for (size_t i = 0; i < dump->files.count; i++) {
        const struct systrace_file *file = &dump->files.items[i];
        uint32_t *owner = &dump->owners[i];
        if (file->kind != SYSTRACE_TIMELINE)
            *owner = owner_of(import, file);
        if (*owner == NO_OWNER || dump->processes[*owner].is_left_out) {
            *owner = NO_OWNER;
            example = left_out++ ? example : file->path;
        }
    }
    if (left_out)
        notes_add(dump->notes,
                  "Each rank's newest launch is read. %zu file%s of other launches %s left out, "
                  "such as %s.",
                  left_out, plural((int64_t)left_out), left_out == 1 ? "is" : "are", example);
}

static void open_feed(struct import *import, uint32_t index, const struct systrace_file *file)
{
    struct dump_process *own = &import->dump.processes[index];
    if (!own->feed) {
        char key[32];
        snprintf(key, sizeof key, "sysTrace %" PRIu32, index);
        own->feed = intake_feed(import->intake, text_of(key));
        feed_process(own->feed)->facts.rank = own->rank;
    }
    struct process *process = feed_process(own->feed);
    if (file->pid >= 0)
        process->id.pid = file->pid;
    /* A name is better than the address in the name of a table. */
    if (*file->host && (!*process->host || file->kind == SYSTRACE_TIMELINE))
        STRING_COPY(process->host, file->host);
}

struct survey {
    struct dump *dump;
    uint32_t process;
};

static void survey_call(void *context, const struct systrace_call *call)
{
    const struct survey *survey = context;
    struct dump_process *process = &survey->dump->processes[survey->process];
    if (systrace_call_is_timed_collective(call) && call->device.end_ns >= process->since_ns)
        matching_add(&survey->dump->matching, survey->process, process->rank, call);
}

static void survey_kernel(void *context, const struct systrace_call *call)
{
    const struct survey *survey = context;
    struct dump_process *process = &survey->dump->processes[survey->process];
    process->has_kernels |= call->device.end_ns >= process->since_ns;
}

static void survey_tables(struct import *import)
{
    struct dump *dump = &import->dump;
    for (size_t i = 0; i < dump->files.count; i++) {
        const struct systrace_file *file = &dump->files.items[i];
        struct error ignored;
        if (dump->owners[i] != NO_OWNER &&
            (file->kind == SYSTRACE_MARKERS || file->kind == SYSTRACE_KERNELS))
            systrace_calls_read(file->path, file->kind,
                                file->kind == SYSTRACE_MARKERS ? survey_call : survey_kernel,
                                &(struct survey){dump, dump->owners[i]}, dump->notes, &ignored);
    }
    matching_solve(&dump->matching);
    if (dump->matching.has_unknown_peers)
        notes_add(dump->notes,
                  "The peers of some sends and receives are not known. So the stages of a pipeline "
                  "are not told apart, and one with more work can look like slow cards.");
}

static void feed_timed_files(struct import *import)
{
    struct dump *dump = &import->dump;
    for (size_t i = 0; i < dump->files.count; i++) {
        const struct systrace_file *file = &dump->files.items[i];
        uint32_t owner = dump->owners[i];
        struct error why;
        if (owner == NO_OWNER)
            continue;
        open_feed(import, owner, file);
        if (file->kind != SYSTRACE_MEMORY)
            take_outcome(import,
                         file->kind >= SYSTRACE_MARKERS
                             ? dump_feed_table(dump, owner, file, &why)
                             : dump_feed_entries(&dump->processes[owner], file, dump->notes, &why),
                         &why);
        dump->start_ns = MIN(dump->start_ns, feed_process(dump->processes[owner].feed)->begin_ns);
    }
}

static void finish_process(struct import *import, uint32_t index)
{
    struct dump *dump = &import->dump;
    struct dump_process *own = &dump->processes[index];
    struct process *process = feed_process(own->feed);
    process->facts.level = own->has_kernels ? LEVEL_KERNEL : LEVEL_STEP;
    process->step_source = own->step_source;
    for (const struct dump_step *step = own->steps; step < own->steps + own->step_count; step++)
        if (step->end_ns != END_UNKNOWN)
            (step->lacks_calls ? feed_step_with_gaps : feed_step)(own->feed, step->number,
                                                                  step->begin_ns, step->end_ns);

    struct blocks blocks = {0};
    struct error why;
    for (size_t i = 0; i < dump->files.count; i++)
        if (dump->owners[i] == index && dump->files.items[i].kind == SYSTRACE_MEMORY)
            take_outcome(import, blocks_read(&blocks, dump->files.items[i].path, dump->notes, &why),
                         &why);
    dump_feed_memory(dump, own, &blocks);
    blocks_free(&blocks);
}

static void note_ranks_without_steps(const struct dump *dump)
{
    struct number_set ranks = {0};
    bool any_has = false;
    for (size_t i = 0; i < dump->process_count; i++) {
        const struct dump_process *process = &dump->processes[i];
        any_has |= process->step_count > 0;
        if (process->feed && !process->step_count)
            number_set_add(&ranks, process->rank);
    }
    struct buffer list = {0};
    if (any_has && ranks.count) {
        number_set_describe(&ranks, "rank", &list);
        notes_add(dump->notes,
                  "No loader's call and no shared collective shows the steps of %s, so there is no "
                  "verdict on speed there.",
                  buffer_string(&list));
    }
    buffer_free(&list);
    number_set_free(&ranks);
}

static int read_together(struct intake *intake, const char *const *paths, size_t count,
                         struct error *err)
{
    struct import import = {{intake_notes(intake), .start_ns = INT64_MAX}, intake, .err = err};
    struct dump *dump = &import.dump;
    error_set(err, "%s can no longer be read", *paths);
    for (size_t i = 0; i < count; i++)
        systrace_files_add(&dump->files, paths[i], SYSTRACE_NONE);
    find_owners(&import);
    survey_tables(&import);
    dump_find_other_steps(dump);
    dump_find_unrecorded_steps(dump);
    feed_timed_files(&import);
    note_ranks_without_steps(dump);
    for (uint32_t i = 0; i < dump->process_count; i++) {
        if (dump->processes[i].feed)
            finish_process(&import, i);
        free(dump->processes[i].steps);
    }
    free(dump->processes);
    free(dump->owners);
    matching_free(&dump->matching);
    systrace_files_free(&dump->files);
    map_free(&import.by_identity);
    map_free(&import.newest);
    return import.has_read ? 0 : -1;
}

const struct importer systrace_importer = {"sysTrace", knows_file, .read_together = read_together,
                                           systrace_calls_lack_column};
