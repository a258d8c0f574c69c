/* step_trace. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "export/call_slices.h"
#include "export/msprof/database.h"
#include "export/msprof/fitting.h"
#include "export/msprof/sheet.h"
#include "export/msprof/timeline.h"

/* A device may finish a step's collectives so many steps after the host has ended it. */
#define HELD_STEPS 16
#define STEP_TRACK 69999

struct iteration {
    bool is_used, is_whole;
    int64_t number, begin_ns, end_ns, forward_ns, backward_end_ns; /* the last two may be -1 */
    struct reduce {
        int64_t begin_ns, end_ns;
    } reduces[SURVEY_MAX_REDUCES];
    int64_t reduce_count;
};

struct step_table {
    struct msprof_writing *writing;
    struct sheet *sheet;
    struct call_slices calls;
    struct iteration held[HELD_STEPS];
    size_t oldest;
    int64_t previous_number, previous_end_ns;
};

static int64_t between(int64_t begin_ns, int64_t end_ns)
{
    return begin_ns < 0 || end_ns < 0 ? -1 : end_ns - begin_ns;
}

static void draw(struct step_table *table, const struct iteration *step)
{
    struct prof_track track = {LAYER_STEPS, table->writing->survey->devices[0], STEP_TRACK,
                               "Step Trace"};
    char name[48];
    snprintf(name, sizeof name, "Iteration %" PRId64, step->number);
    /* The next one begins at once, and Perfetto may round its begin down. */
    int64_t room_ns = fitting_as_read(step->end_ns) - fitting_as_read(step->begin_ns);
    struct json *args = prof_timeline_slice(
        table->writing->timeline, &track, text_of(name), "Iteration Time", step->begin_ns,
        MIN(step->end_ns, saturating_add(step->begin_ns, room_ns)));
    json_integer(args, "Iteration ID", step->number);
    json_thousandths(args, "Iteration Time(us)", step->end_ns - step->begin_ns);
}

static void write_row(struct step_table *table, const struct iteration *step)
{
    const struct msprof_survey *survey = table->writing->survey;
    struct sheet *sheet = table->sheet;
    bool follows = table->previous_number == step->number - 1;
    sheet_integer(sheet, survey->devices[0].index);
    sheet_integer(sheet, step->number);
    sheet_time(sheet, step->forward_ns);
    sheet_time(sheet, step->backward_end_ns);
    sheet_time(sheet, step->end_ns);
    sheet_duration(sheet, step->end_ns - step->begin_ns);
    sheet_duration(sheet, between(step->forward_ns, step->backward_end_ns));
    sheet_duration(sheet, between(step->backward_end_ns, step->end_ns));
    sheet_duration(sheet, between(follows ? table->previous_end_ns : -1, step->forward_ns));
    sheet_integer(sheet, NO_MODEL);
    for (int64_t i = 0; i < survey->most_reduces; i++) {
        struct reduce reduce = i < step->reduce_count ? step->reduces[i] : (struct reduce){-1, -1};
        sheet_time(sheet, reduce.begin_ns);
        sheet_duration(sheet, between(reduce.begin_ns, reduce.end_ns));
    }
    sheet_end_row(sheet);
    table->previous_number = step->number;
    table->previous_end_ns = step->end_ns;
}

static struct iteration *release_oldest(struct step_table *table)
{
    struct iteration *step = &table->held[table->oldest];
    table->oldest = (table->oldest + 1) % HELD_STEPS;
    if (step->is_whole) {
        write_row(table, step);
        draw(table, step);
        prof_database_add_step(table->writing->database, step->number, step->begin_ns,
                               step->end_ns);
    }
    step->is_used = step->is_whole = false;
    return step;
}

static struct iteration *iteration_of(struct step_table *table, int64_t number)
{
    for (struct iteration *step = table->held; step < table->held + HELD_STEPS; step++)
        if (step->is_used && step->number == number)
            return step;
    struct iteration *step = release_oldest(table);
    step->is_used = true;
    step->number = number;
    step->forward_ns = step->backward_end_ns = -1;
    step->reduce_count = 0;
    return step;
}

static void take_phase(struct step_table *table, const struct event *event)
{
    struct iteration *step = iteration_of(table, event->span.begin_step);
    if (event->span.phase == PHASE_FORWARD && step->forward_ns < 0)
        step->forward_ns = event->span.begin_ns;
    if (event->span.phase == PHASE_BACKWARD)
        step->backward_end_ns = event->time_ns;
}

static void take_collective(struct step_table *table, const struct event *event)
{
    struct whole_call whole;
    if (!collective_is_all_reduce(&event->collective) ||
        !call_slices_take(&table->calls, event, &whole) || whole_call_begin_ns(&whole) < 0)
        return;
    struct iteration *step = iteration_of(table, whole.step);
    if (step->reduce_count < SURVEY_MAX_REDUCES)
        step->reduces[step->reduce_count++] =
            (struct reduce){whole_call_begin_ns(&whole), event->time_ns};
}

static void take_step(struct step_table *table, const struct event *event)
{
    struct iteration *step = iteration_of(table, event->step);
    step->is_whole = true;
    step->begin_ns = event->summary.begin_ns;
    step->end_ns = event->time_ns;
}

void msprof_write_steps(struct msprof_writing *writing)
{
    const struct msprof_survey *survey = writing->survey;
    if (!survey->step_count || !survey->device_count)
        return;
    struct buffer header = {0};
    buffer_add_string(&header, "Device_id,Iteration ID,FP Start(us),BP End(us),Iteration End(us),"
                               "Iteration Time(us),FP to BP Time(us),Iteration Refresh(us),"
                               "Data Aug Bound(us),Model ID");
    for (int64_t i = 0; i < survey->most_reduces; i++)
        buffer_add_string(&header, ",Reduce Start(us),Reduce Duration(us)");
    struct step_table *table = xcalloc(1, sizeof *table);
    table->writing = writing;
    table->sheet = sheet_open(writing, "step_trace", buffer_string(&header), false);
    table->previous_end_ns = -1;
    buffer_free(&header);
    struct cursor *cursor =
        survey->source->read(survey->source, survey->process, &survey->selection);
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_SPAN_END && event.span.kind == SPAN_PHASE)
            take_phase(table, &event);
        else if (event.kind == EVENT_COLLECTIVE)
            take_collective(table, &event);
        else if (event.kind == EVENT_STEP && survey_is_iteration(survey, &event))
            take_step(table, &event);
    }
    cursor->close(cursor);
    for (size_t i = 0; i < HELD_STEPS; i++)
        release_oldest(table);
    sheet_close(table->sheet);
    call_slices_free(&table->calls);
    free(table);
}
