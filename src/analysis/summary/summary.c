#include "analysis/summary/summary.h"

#include <stdlib.h>

#include "analysis/memory_survey.h"
#include "analysis/ranks/packed_laps.h"

#define EVENTS_BETWEEN_TELLING 65536

/* Laps pull the events, and the other analyses get them on the way. */
struct tap {
    struct cursor cursor, *inner;
    struct summary *summary;
    const struct selection *selection;
    struct step_survey steps;
    struct device_survey devices;
    struct memory_pass *memory;
    uint64_t events;
    void (*tell)(void *context, double share);
    void *context;
};

size_t family_size(const struct source *source, size_t first)
{
    const struct process *head = &source->processes[first];
    size_t size = 1;
    while (head->role == ROLE_RANK && first + size < source->process_count &&
           head[size].role != ROLE_RANK && head[size].rank == head->rank)
        size++;
    return size;
}

static bool next_event(struct cursor *cursor, struct event *event)
{
    struct tap *tap = (struct tap *)cursor;
    const struct process *rank = tap->summary->rank.process;
    if (!tap->inner->next(tap->inner, event))
        return false;
    device_survey_take(&tap->devices, rank, event);
    if (event->kind == EVENT_SPAN_END)
        left_open_take(&tap->summary->open, rank, tap->selection, event);
    else if (event->kind == EVENT_STEP && selection_holds_step(tap->selection, event))
        step_survey_take(&tap->steps, event);
    if (tap->memory)
        memory_take(tap->memory, event);
    if (++tap->events % EVENTS_BETWEEN_TELLING == 0)
        tap->tell(tap->context, (double)(event->time_ns - rank->begin_ns) /
                                    (double)MAX(rank->end_ns - rank->begin_ns, 1));
    return true;
}

static void read_rank(struct tap *tap, struct source *source, struct tape *tape)
{
    struct rank_overview *rank = &tap->summary->rank;
    struct selection wanted = *tap->selection;
    wanted.skips_detail = true;
    tap->inner = source->read(source, rank->process, &wanted);
    struct laps laps = {source, rank->process, &wanted, &tap->cursor};
    laps_pack(&laps, tape);
    laps_free(&laps);
    tap->inner->close(tap->inner);
    device_survey_end_rank(&tap->devices);
    step_survey_end(&tap->steps);
    /* What another profiler cost is not known. */
    if (source->imported_from)
        rank->costed_ns = 0;
}

static void take_claims(struct summary *summary, struct findings *findings)
{
    summary->claims = xcalloc(findings->count, sizeof *summary->claims);
    for (; summary->claim_count < findings->count; summary->claim_count++) {
        const struct finding *finding = &findings->items[summary->claim_count];
        struct claim *claim = &summary->claims[summary->claim_count];
        *claim = (struct claim){finding->kind, .weight = finding->weight};
        STRING_COPY(claim->id, finding->id);
    }
    findings_free(findings);
}

static struct notes take_notes(struct source *source)
{
    struct notes notes = source->notes;
    source->notes = (struct notes){0};
    return notes;
}

void summary_make(struct summary *summary, struct source *source, size_t first,
                  const struct selection *selection, struct tape *tape,
                  void (*tell)(void *context, double share), void *context)
{
    const struct process *head = &source->processes[first];
    size_t size = family_size(source, first);
    bool is_rank = head->role == ROLE_RANK, with_memory = selection_is_all_time(selection);
    *summary = (struct summary){{head, size - 1}};
    struct notes earlier = take_notes(source);
    struct findings findings = {0};
    struct memory_survey survey = {source, &findings};
    if (is_rank) {
        struct memory memory;
        struct tap tap = {
            .cursor = {next_event},
            .summary = summary,
            .selection = selection,
            .steps = {&summary->rank, summary->lists},
            .devices = {&summary->devices, selection},
            .memory = with_memory ? memory_begin(&memory, source, head, selection) : NULL,
            .tell = tell,
            .context = context,
        };
        read_rank(&tap, source, tape);
        summary->reading_notes = take_notes(source);
        if (with_memory) {
            memory_end(tap.memory);
            memory_survey_judge(&survey, &memory);
        }
    }
    for (size_t i = is_rank; with_memory && i < size; i++)
        memory_survey_read(&survey, &head[i], selection);
    take_claims(summary, &findings);
    summary->depends_on_ending = survey.saw_shortage;
    summary->memory_notes = take_notes(source);
    source->notes = earlier;
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < STEP_LIST_COUNT; i++)
        number_set_free(&summary->lists[i]);
    free(summary->devices.items);
    table_free(&summary->open.names);
    number_set_free(&summary->open.ranks);
    notes_free(&summary->reading_notes);
    free(summary->claims);
    notes_free(&summary->memory_notes);
}
