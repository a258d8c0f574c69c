#include "analysis/caveats.h"

#include <stdlib.h>

#include "analysis/absences.h"
#include "base/number_set.h"
#include "base/units.h"
#include "model/whereabouts.h"

/* In bytes. A longer list of names goes on in another note. */
#define LONGEST_LIST 1500

struct caveats {
    struct table lines;
    struct subjects {
        struct number_set ranks;
        struct table hosts;
    } * of; /* by line */
    bool names_hosts;
    size_t capacity;
};

static void add(struct caveats *caveats, struct text line, const struct process *process)
{
    uint32_t index = table_add(&caveats->lines, line);
    ARRAY_RESERVE(caveats->of, caveats->capacity, (size_t)index + 1);
    if (process->rank < 0)
        return;
    number_set_add(&caveats->of[index].ranks, process->rank);
    if (caveats->names_hosts && *process->host)
        table_add(&caveats->of[index].hosts, text_of(process->host));
}

static void add_lines(struct caveats *caveats, const char *line, const struct process *process)
{
    while (*line) {
        size_t size = strcspn(line, "\n");
        add(caveats, (struct text){line, size}, process);
        line += size + (line[size] != '\0');
    }
}

static void add_process(struct caveats *caveats, const struct source *source,
                        const struct process *process)
{
    add_lines(caveats, process->facts.notes, process);
    add_lines(caveats, process->notes, process);
    if (process->role != ROLE_RANK)
        return;
    if (!process->ended)
        add(caveats, text_of(CAVEAT_NO_END), process);
    if (process->provisional)
        add(caveats,
            text_of("Step numbers are provisional: an optimizer or a step mark that comes "
                    "soon starts the count afresh."),
            process);
    if (!*process->device && !source->imported_from)
        add(caveats,
            text_of("No work on an accelerator was recorded: times are the host's, which may run "
                    "ahead of a device. --level kernel records its kernels."),
            process);
    if (process->has_no_clock)
        add(caveats,
            text_of("The file has no times, so a timeline's axis shows only the order of events."),
            process);
    if (process->doubtful_times)
        add(caveats,
            text_of("Some device times were reversed or absurd. They are left out of all sums and "
                    "verdicts."),
            process);
}

/* Gives the line's name, and moves to the next line. */
static struct text next_function(const char **line, char *state)
{
    size_t size = strcspn(*line, "\n");
    struct text name = {*line + 1, size ? size - 1 : 0};
    *state = **line;
    *line += size + ((*line)[size] != '\0');
    return name;
}

/* Names those that are not in `told` yet, and adds them. With no `words`, it only adds them. */
static void note_functions_in_state(struct source *source, enum function_state wanted,
                                    const char *words, struct table *told)
{
    struct buffer names = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        for (const char *line = source->processes[i].facts.functions; *line;) {
            char state;
            struct text name = next_function(&line, &state);
            if (state != (char)wanted || table_find(told, name) != TABLE_MISSING)
                continue;
            table_add(told, name);
            if (!words)
                continue;
            buffer_printf(&names, "%s%.*s", names.size ? ", " : "", (int)name.size, name.data);
            if (names.size > LONGEST_LIST) {
                notes_add(&source->notes, "%s: %s.", words, buffer_string(&names));
                names.size = 0;
            }
        }
    }
    if (names.size)
        notes_add(&source->notes, "%s: %s.", words, buffer_string(&names));
    buffer_free(&names);
}

/* Of all processes, chosen or not: a function may live in loader workers alone, or on one rank. */
static void note_untimed_functions(struct source *source)
{
    struct table told = {0};
    note_functions_in_state(source, FUNCTION_TIMED, NULL, &told);
    note_functions_in_state(source, FUNCTION_GENERATOR,
                            "Generators and coroutines are not timed, as a call only creates them",
                            &told);
    note_functions_in_state(source, FUNCTION_UNFIT,
                            "These names were found, but not as functions that can be timed",
                            &told);
    note_functions_in_state(source, FUNCTION_NOT_FOUND,
                            "These Python functions never matched, in any process", &told);
    table_free(&told);
}

void caveats_note(struct source *source, const struct selection *selection)
{
    struct caveats caveats = {0};
    int64_t lost = 0, chosen_ranks = 0;
    for (size_t i = 1; i < source->process_count; i++)
        caveats.names_hosts |= strcmp(source->processes[i].host, source->processes->host) != 0;
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        bool chosen = selection_has_rank(selection, process->rank);
        chosen_ranks += chosen && process->role == ROLE_RANK;
        if (chosen) {
            add_process(&caveats, source, process);
            lost = saturating_add(lost, process->lost_events);
        }
    }
    for (uint32_t i = 0; i < caveats.lines.count; i++) {
        struct text line = table_text(&caveats.lines, i);
        struct buffer which = {0};
        if (caveats.of[i].ranks.count && number_set_size(&caveats.of[i].ranks) < chosen_ranks) {
            buffer_add_string(&which, " (");
            whereabouts_describe(&caveats.of[i].ranks, &caveats.of[i].hosts, &which);
            buffer_add_string(&which, ")");
        }
        notes_add(&source->notes, "%.*s%s", (int)line.size, line.data, buffer_string(&which));
        buffer_free(&which);
        number_set_free(&caveats.of[i].ranks);
        table_free(&caveats.of[i].hosts);
    }
    if (lost)
        notes_add(&source->notes,
                  "%s event%s lost, as a buffer was full or a write failed; counts may "
                  "be too low.",
                  count_label(lost).text, lost == 1 ? " was" : "s were");
    absences_note(source);
    note_untimed_functions(source);
    free(caveats.of);
    table_free(&caveats.lines);
}
