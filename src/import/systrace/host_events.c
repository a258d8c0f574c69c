/* The host's side of a dump: Python's calls, I/O, and what the kernel did to its threads. */
#include <ctype.h>
#include <stdlib.h>

#include "import/systrace/dump.h"

#define UNKNOWN_GENERATION 3

struct feeding {
    struct dump_process *process;
    struct buffer name;
};

static void survey(void *context, const struct systrace_entry *entry)
{
    struct dump_process *process = context;
    process->first_ns = MIN(process->first_ns ?: INT64_MAX, entry->begin_ns);
    process->last_ns = MAX(process->last_ns, entry->end_ns);
    /* As in the memory entries, step N begins with the N-th call. */
    if (text_equal(entry->function.name, text_of(LOADER_LINE)) && !entry->function.is_gc)
        dump_add_step(process, (struct dump_step){entry->function.earlier_calls + 1LL,
                                                  entry->begin_ns, END_UNKNOWN});
}

static int by_begin(const void *left, const void *right)
{
    const struct dump_step *a = left, *b = right;
    return COMPARE(a->begin_ns, b->begin_ns) ?: COMPARE(a->number, b->number);
}

int dump_survey_timeline(struct dump_process *process, const char *path, struct notes *notes,
                         struct error *err)
{
    int result = systrace_entries_read(path, SYSTRACE_TIMELINE, survey, process, NULL, notes, err);
    if (!process->step_count)
        return result;
    qsort(process->steps, process->step_count, sizeof *process->steps, by_begin);
    struct dump_step *last = process->steps;
    for (size_t i = 1; i < process->step_count; i++) {
        struct dump_step step = process->steps[i];
        if (step.begin_ns == last->begin_ns)
            continue;
        step.number = MAX(step.number, last->number + 1);
        /* sysTrace loses a call that is under way while it writes the file. */
        last->end_ns = step.number == last->number + 1 ? step.begin_ns : END_UNKNOWN;
        *++last = step;
    }
    process->step_count = (size_t)(last - process->steps) + 1;
    process->step_source = STEPS_BY_LOADER;
    return result;
}

/* "function@file:line" */
static struct frame frame_of(struct text text, uint32_t caller)
{
    const char *at = memchr(text.data, '@', text.size), *end = text.data + text.size;
    if (!at)
        return (struct frame){.caller = caller, .function = text};
    const char *digits = end;
    uint32_t line = 0;
    while (isdigit((unsigned char)digits[-1]))
        digits--;
    bool has_line = digits[-1] == ':' && digits < end;
    for (const char *digit = digits; has_line && digit < end; digit++)
        line = line * 10 + (uint32_t)(*digit - '0');
    return (struct frame){.caller = caller,
                          .line = line,
                          .function = {text.data, (size_t)(at - text.data)},
                          .file = {at + 1, (size_t)((has_line ? digits - 1 : end) - (at + 1))}};
}

static enum phase phase_of(struct text line)
{
    static const struct {
        const char *line;
        enum phase phase;
    } phases[] = {
        {LOADER_LINE, PHASE_LOADER},
        {"megatron.core.pipeline_parallel@schedules@forward_step", PHASE_FORWARD},
        {"megatron.core.pipeline_parallel@schedules@backward_step", PHASE_BACKWARD},
        {"torch@autograd@backward", PHASE_BACKWARD},
        {"torch@autograd@grad", PHASE_BACKWARD},
    };
    for (size_t i = 0; i < COUNT_OF(phases); i++)
        if (text_equal(line, text_of(phases[i].line)))
            return phases[i].phase;
    return PHASE_NONE;
}

static bool waits_for_the_device(struct text line)
{
    struct text ending = text_of("@synchronize");
    return line.size > ending.size &&
           memcmp(line.data + line.size - ending.size, ending.data, ending.size) == 0 &&
           (text_starts_with(line, "torch") || text_starts_with(line, "mindspore"));
}

static void feed_function(void *context, const struct systrace_entry *entry)
{
    struct dump_process *process = ((struct feeding *)context)->process;
    struct span span = {
        .kind = SPAN_FUNCTION, .name = entry->function.name, .begin_ns = entry->begin_ns};
    for (size_t i = entry->frame_count; i-- > 0;) {
        struct frame frame = frame_of(entry->frames[i].name, span.stack);
        span.stack = feed_stack(process->feed, &frame);
    }
    if (entry->function.is_gc) {
        span.kind = SPAN_GC;
        span.name = text_of("GC");
        span.activity = ACTIVITY_GC;
        span.flags = entry->function.has_gc_result ? SPAN_HAS_GC_RESULT : 0;
        span.gc = (struct gc_result){UNKNOWN_GENERATION, entry->function.collected,
                                     entry->function.uncollectable};
    } else if ((span.phase = phase_of(span.name))) {
        span.kind = SPAN_PHASE;
        span.activity = span.phase == PHASE_LOADER ? ACTIVITY_LOADER : ACTIVITY_NONE;
    } else if (waits_for_the_device(span.name)) {
        span.activity = ACTIVITY_DEVICE_WAIT;
    }
    feed_span(process->feed, PYTHON_THREAD, &span, entry->end_ns);

    struct dump_step *step = dump_step_at(process, entry->begin_ns);
    if (step && span.phase == PHASE_FORWARD && !step->forward_ns)
        step->forward_ns = entry->begin_ns;
    if (step && span.phase == PHASE_BACKWARD && !step->backward_ns)
        step->backward_ns = entry->begin_ns;
}

/* Whether the step waited for it is not known, so it has no activity. */
static void feed_io(void *context, const struct systrace_entry *entry)
{
    feed_event(((struct feeding *)context)->process->feed,
               &(struct event){EVENT_SYSTEM_CALL, IO_THREAD, .time_ns = entry->end_ns,
                               .system_call = {text_of(entry->io.call), entry->io.file,
                                               .begin_ns = entry->begin_ns, .bytes = -1}});
}

static void feed_os(void *context, const struct systrace_entry *entry)
{
    struct feeding *feeding = context;
    struct feed *feed = feeding->process->feed;
    struct buffer *name = &feeding->name;
    uint32_t thread = entry->os.key % PYTHON_THREAD;
    name->size = 0;
    if (systrace_os_is_of_a_cpu(entry->os.type)) {
        buffer_printf(name, "CPU %u", thread);
        thread += FIRST_CPU_THREAD;
    }
    feed_name_thread(feed, thread, name->size ? buffer_text(name) : entry->os.thread_name);
    name->size = 0;
    buffer_add_string(name, systrace_os_name(entry->os.type));
    if (entry->os.next_name.size)
        buffer_printf(name, ", then %.*s", (int)entry->os.next_name.size, entry->os.next_name.data);
    feed_span(
        feed, thread,
        &(struct span){.kind = SPAN_RANGE, .name = buffer_text(name), .begin_ns = entry->begin_ns},
        entry->end_ns);
}

int dump_feed_entries(struct dump_process *process, const struct systrace_file *file,
                      struct notes *notes, struct error *err)
{
    struct feeding feeding = {process};
    struct systrace_origin origin = {-1};
    feed_name_thread(process->feed, PYTHON_THREAD, text_of("Python"));
    feed_name_thread(process->feed, IO_THREAD, text_of("I/O of all threads"));
    int result = systrace_entries_read(file->path, file->kind,
                                       file->kind == SYSTRACE_TIMELINE ? feed_function
                                       : file->kind == SYSTRACE_IO     ? feed_io
                                                                       : feed_os,
                                       &feeding, &origin, notes, err);
    if (*origin.job && strcmp(origin.job, "NONE") != 0)
        STRING_COPY(feed_process(process->feed)->facts.job, origin.job);
    buffer_free(&feeding.name);
    return result;
}
