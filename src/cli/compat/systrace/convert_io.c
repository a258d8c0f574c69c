#include <ctype.h>
#include <stdio.h>

#include "cli/compat/systrace/converter.h"
#include "model/step_fold.h"

struct calls {
    struct conversion *conversion;
    int64_t rank;
};

static void write_call(const struct calls *calls, const struct system_call *call, int64_t end_ns,
                       int64_t step, enum systrace_stage stage)
{
    struct chart *chart = &calls->conversion->chart;
    if (!selection_has_step(calls->conversion->selection, step))
        return;
    char type[48], stage_type[32], name[96];
    snprintf(type, sizeof type, "IO_%.*s", (int)call->name.size, call->name.data);
    for (char *letter = type; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    snprintf(stage_type, sizeof stage_type, "STAGE_%s", systrace_stage_name(stage));
    snprintf(name, sizeof name, "%s::%s", stage_type, type);
    struct json *json = chart_begin(chart, "X", text_of(name), "io");
    json_integer(json, "pid", calls->rank);
    /* sysTrace's files are not in the order of time. */
    chart_set_lane(chart, type,
                   calls->conversion->source
                       ? chart_take_lane(chart, calls->rank, type, call->begin_ns, end_ns)
                       : 0);
    chart_set_times(chart, call->begin_ns, end_ns);
    json_optional(json, "stage_id", step);
    json_text(json, "file_name", call->file);
    json_string(json, "stage_type", stage_type);
    json_string(json, "io_type", type);
    chart_end(chart);
}

static void write_entry(void *context, const struct systrace_entry *entry)
{
    if (!text_starts_with(entry->io.file, "socket:"))
        write_call(context,
                   &(struct system_call){text_of(entry->io.call), entry->io.file,
                                         .begin_ns = entry->begin_ns},
                   entry->end_ns, entry->io.step, entry->io.stage);
}

static int from_files(struct conversion *conversion, struct error *err)
{
    for (size_t i = 0; i < conversion->files.count; i++) {
        const struct systrace_file *file = &conversion->files.items[i];
        if (systrace_entries_read(file->path, file->kind, write_entry,
                                  &(struct calls){conversion, file->rank}, NULL, conversion->notes,
                                  err) < 0)
            return -1;
    }
    return 0;
}

static void write_rank(struct conversion *conversion, const struct process *process,
                       struct cursor *cursor)
{
    struct calls calls = {conversion, process->rank};
    struct step_fold phases;
    step_fold_init(&phases, 0, process->begin_ns);
    for (struct event event; cursor->next(cursor, &event);) {
        bool is_span = event.kind == EVENT_SPAN_BEGIN || event.kind == EVENT_SPAN_END;
        if (is_span && event.span.kind == SPAN_PHASE)
            step_fold_span(&phases, &event);
        else if (event.kind == EVENT_SYSTEM_CALL && event.system_call.activity == ACTIVITY_IO)
            write_call(&calls, &event.system_call, event.time_ns, event.step,
                       converter_stage_of(step_fold_phase_of(&phases, event.thread)));
    }
}

const struct converter io_converter = {
    "convert_io_to_timeline",
    "Write every rank's calls on files as a timeline",
    "\"displayTimeUnit\":\"us\",\"metadata\":{\"format\":\"IO Profiler\"}",
    "The run has no call on a file that took 1 ms, or was made without --host-sys osrt.",
    SYSTRACE_IO,
    .from_files = from_files,
    .from_rank = write_rank,
};
