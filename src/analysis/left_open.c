#include "analysis/left_open.h"

#define NAMES_SHOWN 6
#define LONGEST_NAME 80

void left_open_take(struct left_open *open, const struct process *process,
                    const struct selection *selection, const struct event *event)
{
    const struct span *span = &event->span;
    if (event->kind != EVENT_SPAN_END || !(span->flags & SPAN_STILL_OPEN) ||
        process->facts.exited || process->exit_code >= 0 ||
        !selection_has_step(selection, span->begin_step) || span->begin_ns > selection->to_ns)
        return;
    table_add(&open->names,
              span->kind == SPAN_PHASE ? text_of(phase_name(span->phase)) : span->name);
    number_set_add(&open->ranks, process->rank);
}

void left_open_note(struct left_open *open, struct notes *notes)
{
    struct buffer line = {0};
    number_set_describe(&open->ranks, "rank", &line);
    buffer_add_string(&line, " ends, these are still open, and are timed up to there");
    for (uint32_t i = 0; i < MIN(open->names.count, NAMES_SHOWN); i++) {
        struct text name = table_text(&open->names, i);
        buffer_printf(&line, "%s %.*s", i ? "," : ":", (int)MIN(name.size, LONGEST_NAME),
                      name.data);
    }
    if (open->names.count > NAMES_SHOWN)
        buffer_printf(&line, " and %zu more", open->names.count - NAMES_SHOWN);
    if (open->names.count)
        notes_add(notes, "Where the record of %s.", buffer_string(&line));
    buffer_free(&line);
    table_free(&open->names);
    number_set_free(&open->ranks);
}
