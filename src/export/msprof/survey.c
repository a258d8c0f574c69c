#include "export/msprof/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/counters.h"
#include "model/tasks.h"

bool survey_parse_device(const char *label, struct device *device)
{
    const char *colon = strchr(label, ':');
    int64_t index = number_parse(colon ? colon + 1 : NULL);
    *device = (struct device){*label == 'n' ? DEVICE_NPU : DEVICE_CUDA, (uint32_t)index};
    return index >= 0 && strcmp(device_label(*device).text, label) == 0;
}

static void add_device(struct msprof_survey *survey, struct device device)
{
    size_t at = 0;
    while (at < survey->device_count && survey->devices[at].index < device.index)
        at++;
    if (at < survey->device_count && survey->devices[at].index == device.index)
        return;
    if (survey->device_count == SURVEY_MAX_DEVICES)
        return notes_add(&survey->source->notes, "Only %d devices of a process are exported.",
                         SURVEY_MAX_DEVICES);
    memmove(&survey->devices[at + 1], &survey->devices[at],
            (survey->device_count++ - at) * sizeof device);
    survey->devices[at] = device;
}

static void add_detail(struct msprof_survey *survey, int64_t step, int64_t begin_ns, int64_t end_ns)
{
    survey->first_detail_ns =
        survey->has_detail ? MIN(survey->first_detail_ns, begin_ns) : begin_ns;
    survey->last_detail_ns = MAX(survey->last_detail_ns, end_ns);
    survey->has_detail = true;
    if (step != NO_STEP)
        number_set_add(&survey->detailed_steps, step);
}

bool survey_is_iteration(const struct msprof_survey *survey, const struct event *step)
{
    return step->step != NO_STEP && step->summary.count == 1 &&
           step->summary.source != STEPS_BY_TIME && !(step->summary.flags & STEP_UNFINISHED) &&
           survey_selects(survey, step->step, step->summary.begin_ns, step->time_ns);
}

static void take_step(struct msprof_survey *survey, const struct event *event)
{
    if (event->step != NO_STEP && event->summary.flags & STEP_PARTLY_DETAILED)
        number_set_add(&survey->partly_detailed_steps, event->step);
    if (!survey_is_iteration(survey, event))
        return;
    struct long_step step = {event->step, event->time_ns - event->summary.begin_ns};
    for (int64_t i = 0; i < SURVEY_LONGEST_STEPS && i <= survey->step_count; i++) {
        struct long_step shorter = survey->longest[i];
        if (i == survey->step_count || step.ns > shorter.ns) {
            survey->longest[i] = step;
            step = shorter;
        }
    }
    survey->step_count++;
}

static void take_task(struct msprof_survey *survey, const struct event *event)
{
    const struct device_task *task = &event->device_task;
    if (task->time_is_doubtful ||
        !survey_selects(survey, task->issuing_step, task->begin_ns, event->time_ns))
        return;
    add_device(survey, task->device);
    add_detail(survey, task->issuing_step, task->begin_ns, event->time_ns);
    survey->has_tasks = true;
    survey->has_communication_tasks |= task->kind == TASK_COMMUNICATION;
}

struct reduce_count {
    int64_t step, count;
};

static void take_issue(struct msprof_survey *survey, const struct event *event,
                       struct reduce_count *reduces)
{
    int64_t step = collective_step(event);
    if (collective_is_on_device(&event->collective))
        add_device(survey, event->collective.device);
    if (!collective_is_all_reduce(&event->collective) || step == NO_STEP ||
        !selection_has_step(&survey->selection, step))
        return;
    *reduces = (struct reduce_count){step, step == reduces->step ? reduces->count + 1 : 1};
    survey->most_reduces = MAX(survey->most_reduces, MIN(reduces->count, SURVEY_MAX_REDUCES));
}

static void read_process(struct msprof_survey *survey)
{
    struct cursor *cursor =
        survey->source->read(survey->source, survey->process, &survey->selection);
    struct reduce_count reduces = {NO_STEP};
    for (struct event event; cursor->next(cursor, &event);) {
        if (event.kind == EVENT_STEP)
            take_step(survey, &event);
        else if (event.kind == EVENT_DEVICE_TASK)
            take_task(survey, &event);
        else if (event.kind == EVENT_COLLECTIVE && event.collective.stage == COLLECTIVE_ISSUED)
            take_issue(survey, &event, &reduces);
        else if (event.kind == EVENT_SPAN_END && event.span.kind == SPAN_OPERATOR &&
                 survey_selects(survey, event.span.begin_step, event.span.begin_ns, event.time_ns))
            add_detail(survey, event.span.begin_step, event.span.begin_ns, event.time_ns);
    }
    cursor->close(cursor);
    struct device device;
    if (!survey->device_count && survey->rank)
        add_device(survey, survey_parse_device(survey->process->device, &device)
                               ? device
                               : (struct device){DEVICE_CPU, 0});
}

/* A script that starts a job without steps is itself the rank, and does none of the work. */
static void prefer_a_working_child(struct msprof_survey *survey)
{
    const struct source *source = survey->source;
    for (const struct process *child = source->processes;
         child < source->processes + source->process_count && !survey->has_detail &&
         !survey->step_count;
         child++) {
        if (child->role != ROLE_HELPER || child->rank != survey->rank->rank)
            continue;
        struct msprof_survey other = {survey->source, survey->selection, survey->rank, child,
                                      survey->machine};
        read_process(&other);
        msprof_survey_free(other.has_detail ? survey : &other);
        if (other.has_detail)
            *survey = other;
    }
}

static void find_devices_of_machine(struct msprof_survey *survey)
{
    struct counter_summaries all =
        counters_summarise(survey->source, &survey->selection, survey->machine);
    struct device device;
    for (size_t i = 0; i < all.count; i++)
        if (survey_parse_device(all.items[i].device, &device))
            add_device(survey, device);
    free(all.items);
    if (!survey->device_count && survey->machine->facts.host.device_sources)
        add_device(survey, (struct device){DEVICE_CPU, 0});
}

void msprof_survey_make(struct msprof_survey *survey, struct source *source,
                        const struct selection *selection, const struct process *rank)
{
    *survey = (struct msprof_survey){source, *selection, rank, rank};
    for (size_t i = 0; i < source->process_count && !survey->process; i++)
        if (source->processes[i].role != ROLE_LAUNCHER)
            survey->process = &source->processes[i];
    for (size_t i = 0; i < source->machine_count && !survey->machine; i++)
        if (!rank || strcmp(source->machines[i].host, rank->host) == 0)
            survey->machine = &source->machines[i];
    if (survey->process)
        read_process(survey);
    if (rank)
        prefer_a_working_child(survey);
    else if (survey->machine)
        find_devices_of_machine(survey);
    else if (!survey->device_count)
        add_device(survey, (struct device){DEVICE_CPU, 0});
}

void msprof_survey_free(struct msprof_survey *survey)
{
    number_set_free(&survey->detailed_steps);
    number_set_free(&survey->partly_detailed_steps);
}

bool survey_was_detailed(const struct msprof_survey *survey, int64_t step, int64_t begin_ns,
                         int64_t end_ns)
{
    if (step != NO_STEP && !number_set_has(&survey->partly_detailed_steps, step))
        return number_set_has(&survey->detailed_steps, step);
    return (step == NO_STEP || number_set_has(&survey->detailed_steps, step)) &&
           end_ns >= survey->first_detail_ns && begin_ns <= survey->last_detail_ns;
}

bool survey_stayed_detailed(const struct msprof_survey *survey, int64_t step, int64_t other)
{
    if (step == other || step == NO_STEP || other == NO_STEP)
        return true;
    const struct number_set *steps = &survey->detailed_steps;
    for (size_t i = 0; i < steps->count; i++)
        if (steps->ranges[i].last >= MAX(step, other))
            return steps->ranges[i].first <= MIN(step, other);
    return false;
}

const char *survey_host(const struct msprof_survey *survey)
{
    return survey->process ? survey->process->host : survey->machine ? survey->machine->host : "";
}

struct label survey_host_uid(const struct msprof_survey *survey)
{
    struct label uid;
    snprintf(uid.text, sizeof uid.text, "%" PRIu64, text_stable_hash(text_of(survey_host(survey))));
    return uid;
}
