/* What the host's threads did: api_statistic, msprof_tx and os_runtime_statistic. */
#include "export/msprof/database.h"
#include "export/msprof/sheet.h"
#include "export/msprof/statistics.h"
#include "export/msprof/timeline.h"

struct call_tables {
    struct msprof_writing *writing;
    struct sheet *marks;
    struct statistics calls, blocking_calls;
    struct buffer name;
};

static bool is_left_out(const struct call_tables *tables, enum call_level level)
{
    uint32_t omissions = tables->writing->options->omissions;
    return omissions & (level == CALL_OF_RUNTIME ? WITHOUT_RUNTIME_CALLS
                        : level == CALL_OF_NODE  ? WITHOUT_TASKS
                                                 : WITHOUT_CALLS);
}

static void add_call(struct call_tables *tables, const struct event *event, enum call_level level)
{
    const struct span *span = &event->span;
    if (is_left_out(tables, level) || span->flags & (SPAN_STILL_OPEN | SPAN_END_LOST))
        return;
    uint64_t link = span->kind == SPAN_DEVICE_API ? span->link : 0;
    statistics_add(&tables->calls, level, span->name, event->time_ns - span->begin_ns);
    tables->name.size = 0;
    buffer_add_string(&tables->name, call_levels[level].prefix);
    buffer_add(&tables->name, span->name.data, span->name.size);
    struct prof_timeline *timeline = tables->writing->timeline;
    struct prof_track track = {LAYER_CALLS, .id = event->thread};
    struct json *args = prof_timeline_slice(timeline, &track, buffer_text(&tables->name), NULL,
                                            span->begin_ns, event->time_ns);
    json_integer(args, "Thread Id", event->thread);
    json_string(args, "level", call_levels[level].name);
    json_text(args, "id", span->name);
    json_integer(args, "connection_id", connection_id(link));
    if (link)
        prof_timeline_arrow(timeline, link, false);
    prof_database_add_call(tables->writing->database, event, level, connection_id(link));
}

/* The probe of mstx records "domain:message". A C++ name or a sentence is no such thing. */
static struct text take_domain(struct text *name)
{
    const char *colon = name->size ? memchr(name->data, ':', name->size) : NULL;
    struct text domain = {name->data, colon ? (size_t)(colon - name->data) : 0};
    if (!domain.size || domain.size + 1 == name->size || colon[1] == ':' || colon[1] == ' ')
        return text_of("default");
    *name = (struct text){colon + 1, name->size - domain.size - 1};
    return domain;
}

static void add_mark(struct call_tables *tables, const struct event *event)
{
    const struct msprof_options *options = tables->writing->options;
    bool is_range = event->kind != EVENT_MARK;
    struct prof_mark mark = {is_range ? event->span.name : event->mark.name,
                             .thread = event->thread, .is_range = is_range,
                             .begin_ns = is_range ? event->span.begin_ns : event->time_ns,
                             .end_ns = event->time_ns};
    mark.domain = take_domain(&mark.message);
    if (options->omissions & WITHOUT_MARKS ||
        text_is_listed(mark.domain, options->excluded_domains) ||
        (*options->included_domains && !text_is_listed(mark.domain, options->included_domains)))
        return;
    const char *type = is_range ? "start/end" : "marker";
    struct sheet *sheet = tables->marks;
    sheet_string(sheet, "host");
    sheet_integer(sheet, tables->writing->survey->process->id.pid);
    sheet_integer(sheet, mark.thread);
    sheet_missing(sheet, 1);
    sheet_string(sheet, type);
    sheet_missing(sheet, 2);
    sheet_time(sheet, mark.begin_ns);
    sheet_time(sheet, mark.end_ns);
    sheet_missing(sheet, 1);
    sheet_text(sheet, mark.message);
    sheet_text(sheet, mark.domain);
    sheet_missing(sheet, 2);
    sheet_end_row(sheet);
    struct json *args = prof_timeline_slice(tables->writing->timeline,
                                            &(struct prof_track){LAYER_MARKS, .id = mark.thread},
                                            mark.message, NULL, mark.begin_ns, mark.end_ns);
    json_string(args, "event_type", type);
    json_text(args, "domain", mark.domain);
    prof_database_add_mark(tables->writing->database, &mark);
}

static void add_span(struct call_tables *tables, const struct event *event)
{
    const struct msprof_survey *survey = tables->writing->survey;
    const struct span *span = &event->span;
    bool is_operator = span->kind == SPAN_OPERATOR || span->kind == SPAN_BACKWARD_NODE;
    if (span->kind == SPAN_DEVICE_API)
        add_call(tables, event, call_level_of(survey->devices[0], span->name));
    else if (span->kind == SPAN_RANGE)
        add_mark(tables, event);
    else if (is_operator && survey_is_of_cpu(survey))
        add_call(tables, event, CALL_OF_OPERATOR);
    else if (span->kind != SPAN_PHASE)
        prof_timeline_slice(tables->writing->timeline,
                            &(struct prof_track){LAYER_FRAMEWORK, .id = event->thread},
                            span->name.size ? span->name : text_of(span_kind_name(span->kind)),
                            is_operator             ? "cpu_op"
                            : span->kind == SPAN_GC ? "GC"
                                                    : "python_function",
                            span->begin_ns, event->time_ns);
}

static void add_blocking_call(struct call_tables *tables, const struct process *process,
                              const struct event *event)
{
    const struct system_call *call = &event->system_call;
    statistics_add(&tables->blocking_calls, (process->id.pid & INT32_MAX) << 32 | event->thread,
                   call->name, event->time_ns - call->begin_ns);
    struct json *args = prof_timeline_slice(
        tables->writing->timeline, &(struct prof_track){LAYER_BLOCKING_CALLS, .id = event->thread},
        call->name, NULL, call->begin_ns, event->time_ns);
    if (call->file.size)
        json_text(args, "file", call->file);
    prof_database_add_blocking_call(tables->writing->database, process, event);
}

static void read_process(struct call_tables *tables, const struct process *process)
{
    const struct msprof_survey *survey = tables->writing->survey;
    bool is_main = process == survey->process;
    struct cursor *cursor = survey->source->read(survey->source, process, &survey->selection);
    for (struct event event;
         !writing_has_failed(tables->writing) && cursor->next(cursor, &event);) {
        if (event.kind == EVENT_SYSTEM_CALL &&
            survey_selects(survey, event.step, event.system_call.begin_ns, event.time_ns))
            add_blocking_call(tables, process, &event);
        else if (is_main && event.kind == EVENT_MARK &&
                 survey_selects(survey, event.step, event.time_ns, event.time_ns))
            add_mark(tables, &event);
        else if (is_main && event.kind == EVENT_SPAN_END &&
                 survey_selects(survey, event.span.begin_step, event.span.begin_ns, event.time_ns))
            add_span(tables, &event);
    }
    cursor->close(cursor);
}

static void write_calls(struct msprof_writing *writing, struct statistics *all)
{
    struct sheet *sheet =
        sheet_open(writing, "api_statistic",
                   "Device_id,Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us),Variance",
                   !(writing->options->omissions & WITHOUT_CALLS));
    statistics_sort(all, BY_GROUP_AND_NAME);
    for (size_t i = 0; i < all->count; i++) {
        const struct statistic *row = &all->rows[i];
        sheet_string(sheet, "host");
        sheet_string(sheet, call_levels[row->group].name);
        sheet_text(sheet, row->name);
        sheet_short_duration(sheet, row->total_ns);
        sheet_integer(sheet, row->count);
        sheet_real(sheet, row->mean_ns / NS_PER_US);
        sheet_short_duration(sheet, row->min_ns);
        sheet_short_duration(sheet, row->max_ns);
        sheet_real(sheet, row->squares / (long double)row->count / NS_PER_US / NS_PER_US);
        sheet_end_row(sheet);
    }
    sheet_close(sheet);
    statistics_free(all);
}

static void write_blocking_calls(struct msprof_writing *writing, struct statistics *all)
{
    struct sheet *sheet = sheet_open(
        writing, "os_runtime_statistic",
        "Device_id,Process ID,Thread ID,Name,Time(%),Time(us),Count,Avg(us),Max(us),Min(us)",
        writing->survey->process && writing->survey->process->facts.host.sources & 1U << HOST_OSRT);
    statistics_sort(all, BY_FALLING_TOTAL);
    for (size_t i = 0; i < all->count; i++) {
        const struct statistic *row = &all->rows[i];
        sheet_string(sheet, "host");
        sheet_integer(sheet, row->group >> 32);
        sheet_integer(sheet, row->group & UINT32_MAX);
        sheet_text(sheet, row->name);
        sheet_real(sheet, statistic_percent(all, row));
        sheet_short_duration(sheet, row->total_ns);
        sheet_integer(sheet, row->count);
        sheet_real(sheet, row->mean_ns / NS_PER_US);
        sheet_short_duration(sheet, row->max_ns);
        sheet_short_duration(sheet, row->min_ns);
        sheet_end_row(sheet);
    }
    sheet_close(sheet);
    statistics_free(all);
}

void msprof_write_calls(struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    const struct source *source = survey->source;
    if (!survey->rank && survey->machine)
        return;
    struct call_tables tables = {writing};
    tables.marks = sheet_open(writing, "msprof_tx",
                              "Device_id,pid,tid,category,event_type,payload_type,payload_value,"
                              "Start_time(us),End_time(us),message_type,message,domain,"
                              "Device Start_time(us),Device End_time(us)",
                              false);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        bool serves = survey->rank && process->rank == survey->rank->rank;
        if (process == survey->process || (serves && process->facts.host.sources & 1U << HOST_OSRT))
            read_process(&tables, process);
    }
    sheet_close(tables.marks);
    write_calls(writing, &tables.calls);
    write_blocking_calls(writing, &tables.blocking_calls);
    buffer_free(&tables.name);
}
