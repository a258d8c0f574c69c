/* op_summary, task_time, op_statistic and communication_statistic. */
#include <stdlib.h>

#include "base/map.h"
#include "export/msprof/database.h"
#include "export/msprof/overlap.h"
#include "export/msprof/sheet.h"
#include "export/msprof/statistics.h"
#include "export/msprof/timeline.h"
#include "model/cores.h"

#define TOTALS "Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)"
#define MAX_COMMUNICATION_TRACKS 1024

struct task_tables {
    struct msprof_writing *writing;
    struct sheet *summary, *times, *operator_totals, *communication_totals;
    struct prof_inputs inputs;
    struct buffer track_name;

    /* Of one device. */
    struct device device;
    struct statistics operators, collectives;
    struct map task_counts; /* by stream */
    int64_t previous_end_ns;
    struct communication_track {
        uint64_t group;
        int64_t free_ns;
    } tracks[MAX_COMMUNICATION_TRACKS];
    size_t track_count;
};

static bool has_details(const struct task_tables *tables)
{
    return !(tables->writing->options->omissions & WITHOUT_DETAILS);
}

static struct text core_of(struct device device, enum core core)
{
    static const char *const names[DEVICE_KIND_COUNT] = {"CPU", "GPU", ""};
    return text_of(core ? core_name(core) : names[device.kind]);
}

static struct text task_type_of(const struct prof_task *task)
{
    return task->kind == TASK_KERNEL          ? core_of(task->device, task->core)
           : task->kind == TASK_COMMUNICATION ? text_of("COMMUNICATION")
                                              : task->name;
}

/* `id` is -1 for a collective. */
static void add_to_summary(struct task_tables *tables, const struct prof_task *task, int64_t id)
{
    struct sheet *sheet = tables->summary;
    int64_t wait_ns = tables->previous_end_ns < 0 ? 0 : task->begin_ns - tables->previous_end_ns;
    tables->previous_end_ns = task->end_ns;
    sheet_integer(sheet, task->device.index);
    sheet_integer(sheet, NO_MODEL);
    sheet_integer(sheet, id);
    sheet_integer(sheet, id < 0 ? -1 : task->stream);
    sheet_text(sheet, task->name);
    sheet_text(sheet, task->type);
    sheet_missing(sheet, 1);
    sheet_text(sheet, has_details(tables) ? task_type_of(task) : text_of(""));
    sheet_time(sheet, task->begin_ns);
    sheet_duration(sheet, task->end_ns - task->begin_ns);
    sheet_duration(sheet, MAX(wait_ns, 0));
    sheet_missing(sheet, 3);
    sheet_text(sheet, buffer_text(&tables->inputs.shapes));
    sheet_text(sheet, buffer_text(&tables->inputs.types));
    sheet_missing(sheet, 5);
    sheet_end_row(sheet);
}

static void add_to_times(struct sheet *sheet, const struct prof_task *task, int64_t id)
{
    sheet_integer(sheet, task->device.index);
    sheet_text(sheet, task->kind == TASK_KERNEL ? task->name : text_of(""));
    sheet_text(sheet, task_type_of(task));
    sheet_integer(sheet, task->stream);
    sheet_integer(sheet, id);
    sheet_duration(sheet, task->end_ns - task->begin_ns);
    sheet_time(sheet, task->begin_ns);
    sheet_time(sheet, task->end_ns);
    sheet_end_row(sheet);
}

static void draw_task(struct task_tables *tables, const struct prof_task *task, int64_t id)
{
    struct prof_timeline *timeline = tables->writing->timeline;
    struct prof_track track = {LAYER_TASKS, task->device, task->stream};
    struct text type = task_type_of(task);
    struct json *args =
        prof_timeline_slice(timeline, &track, task->name, NULL, task->begin_ns, task->end_ns);
    json_integer(args, "Model Id", NO_MODEL);
    json_text(args, "Task Type", type.size ? type : text_of("N/A"));
    json_integer(args, "Physic Stream Id", task->stream);
    json_integer(args, "Task Id", id);
    json_integer(args, "Batch Id", 0);
    json_integer(args, "Subtask Id", UINT32_MAX);
    json_integer(args, "connection_id", connection_id(task->link));
    if (task->bytes >= 0)
        json_integer(args, "size(B)", task->bytes);
    if (task->link && task->kind != TASK_OTHER)
        prof_timeline_arrow(timeline, task->link, true);
}

/* Calls of one group may run at the same time, and then get a track each. */
static int64_t communication_track_for(struct task_tables *tables, const struct prof_task *task)
{
    uint64_t group = text_hash(task->group);
    size_t at = 0;
    while (at < tables->track_count &&
           (tables->tracks[at].group != group || tables->tracks[at].free_ns > task->begin_ns))
        at++;
    at = MIN(at, MAX_COMMUNICATION_TRACKS - 1);
    tables->track_count = MAX(tables->track_count, at + 1);
    tables->tracks[at] = (struct communication_track){group, task->end_ns};
    return (int64_t)at;
}

static void draw_collective(struct task_tables *tables, const struct prof_task *task)
{
    struct prof_timeline *timeline = tables->writing->timeline;
    tables->track_name.size = 0;
    if (task->group.size)
        buffer_printf(&tables->track_name, "Group %.*s ", (int)task->group.size, task->group.data);
    buffer_add_string(&tables->track_name, "Communication");
    struct prof_track track = {LAYER_COMMUNICATION, task->device,
                               communication_track_for(tables, task),
                               buffer_string(&tables->track_name)};
    struct json *args =
        prof_timeline_slice(timeline, &track, task->name, NULL, task->begin_ns, task->end_ns);
    json_integer(args, "connection_id", connection_id(task->link));
    json_integer(args, "model id", NO_MODEL);
    json_string(args, "alg_type", "N/A");
    if (task->bytes >= 0)
        json_integer(args, "size(B)", task->bytes);
    if (task->link)
        prof_timeline_arrow(timeline, task->link, true);
}

static void add_task(struct task_tables *tables, struct prof_task *task)
{
    if (!has_details(tables))
        task->type = task->shapes = text_of("");
    prof_inputs_describe(&tables->inputs, task->shapes);
    if (task->kind == TASK_COMMUNICATION) {
        add_to_summary(tables, task, -1);
        statistics_add(&tables->collectives, 0, task->type, task->end_ns - task->begin_ns);
        draw_collective(tables, task);
        prof_database_add_collective(tables->writing->database, task);
        return;
    }
    int64_t id = (int64_t)(*map_at(&tables->task_counts, (uint64_t)task->stream))++;
    if (task->kind == TASK_KERNEL)
        add_to_summary(tables, task, id);
    if (task->kind == TASK_KERNEL && has_details(tables))
        statistics_add(&tables->operators, task->core, task->type, task->end_ns - task->begin_ns);
    add_to_times(tables->times, task, id);
    draw_task(tables, task, id);
    prof_database_add_task(tables->writing->database, task, id, task_type_of(task),
                           &tables->inputs);
}

static void write_totals(const struct task_tables *tables, struct sheet *sheet,
                         struct statistics *all)
{
    statistics_sort(all, BY_FALLING_TOTAL);
    for (size_t i = 0; i < all->count; i++) {
        const struct statistic *row = &all->rows[i];
        sheet_integer(sheet, tables->device.index);
        sheet_text(sheet, row->name);
        if (sheet == tables->operator_totals)
            sheet_text(sheet, core_of(tables->device, (enum core)row->group));
        sheet_integer(sheet, row->count);
        sheet_short_duration(sheet, row->total_ns);
        sheet_short_duration(sheet, row->min_ns);
        sheet_short_duration(sheet, row->total_ns / row->count);
        sheet_short_duration(sheet, row->max_ns);
        sheet_real(sheet, statistic_percent(all, row));
        sheet_end_row(sheet);
    }
    statistics_free(all);
}

static void write_device(struct task_tables *tables, struct spool *spool, uint32_t lane)
{
    const struct msprof_survey *survey = tables->writing->survey;
    tables->device = survey->devices[lane];
    tables->previous_end_ns = -1;
    tables->track_count = 0;
    /* Collectives alone would make all other time look free. */
    bool knows_overlap = survey->has_tasks || (survey->has_detail && survey_is_of_cpu(survey));
    struct overlap overlap = {tables->writing, tables->device};
    struct spool_reader *reader = spool_read(spool, lane);
    for (struct prof_task task;
         !writing_has_failed(tables->writing) && prof_tasks_next(reader, &task);) {
        if (knows_overlap)
            overlap_add(&overlap, &task);
        if (task.kind != TASK_COMMUNICATION || has_details(tables))
            add_task(tables, &task);
    }
    spool_reader_close(reader);
    overlap_end(&overlap);
    write_totals(tables, tables->operator_totals, &tables->operators);
    write_totals(tables, tables->communication_totals, &tables->collectives);
    map_free(&tables->task_counts);
}

void msprof_write_tasks(struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    if ((!survey->rank && survey->machine) || writing->options->omissions & WITHOUT_TASKS)
        return;
    struct task_tables *tables = xcalloc(1, sizeof *tables);
    tables->writing = writing;
    tables->summary = sheet_open(
        writing, "op_summary",
        "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,"
        "Task Start Time(us),Task Duration(us),Task Wait Time(us),Block Dim,Mix Block Dim,"
        "HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
        "Output Data Types,Output Formats,Context ID",
        true);
    tables->times = sheet_open(writing, "task_time",
                               "Device_id,kernel_name,kernel_type,stream_id,task_id,task_time(us),"
                               "task_start(us),task_stop(us)",
                               true);
    tables->operator_totals = sheet_open(
        writing, "op_statistic", "Device_id,OP Type,Core Type," TOTALS, has_details(tables));
    tables->communication_totals =
        sheet_open(writing, "communication_statistic", "Device_id,OP Type," TOTALS, false);

    struct spool spool = {0};
    struct error err;
    if (survey->process)
        prof_tasks_gather(survey, &spool);
    if (spool_flush(&spool, &err) == 0)
        for (uint32_t lane = 0; lane < survey->device_count; lane++)
            write_device(tables, &spool, lane);
    /* Reading may have failed too. */
    if (spool_flush(&spool, &err) < 0)
        writing_fail(writing, &err);
    spool_free(&spool);

    sheet_close(tables->summary);
    sheet_close(tables->times);
    sheet_close(tables->operator_totals);
    sheet_close(tables->communication_totals);
    prof_inputs_free(&tables->inputs);
    buffer_free(&tables->track_name);
    free(tables);
}
