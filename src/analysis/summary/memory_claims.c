#include "analysis/summary/memory_claims.h"

#include <stdlib.h>

#include "analysis/memory_survey.h"

struct worst_cases {
    struct table ids;
    struct worst_case {
        double weight;
        size_t first;
    } * items;
    size_t capacity;
};

static void take_claim(struct worst_cases *cases, const struct claim *claim, size_t first)
{
    size_t known = cases->ids.count, index = table_add(&cases->ids, text_of(claim->id));
    ARRAY_RESERVE(cases->items, cases->capacity, index + 1);
    if (index == known || claim->weight > cases->items[index].weight)
        cases->items[index] = (struct worst_case){claim->weight, first};
}

static void describe(const struct summaries *summaries, const struct worst_cases *cases,
                     struct findings *findings)
{
    struct source *source = summaries->source;
    bool *is_worst = xcalloc(source->process_count, sizeof *is_worst);
    for (size_t i = 0; i < cases->ids.count; i++)
        is_worst[cases->items[i].first] = true;
    struct memory_survey survey = {source, findings};
    for (size_t first = 0; first < source->process_count; first++)
        for (size_t i = 0; is_worst[first] && i < family_size(source, first); i++)
            memory_survey_read(&survey, &source->processes[first + i], &summaries->selection);
    free(is_worst);
}

void memory_claims_settle(const struct summaries *summaries, const struct selection *selection,
                          struct findings *findings)
{
    struct source *source = summaries->source;
    struct worst_cases cases = {0};
    for (size_t first = 0; first < source->process_count; first += family_size(source, first)) {
        const struct process *head = &source->processes[first];
        if (!selection_has_rank(selection, head->rank))
            continue;
        struct summary summary;
        summaries_get(summaries, first, &summary);
        for (size_t i = 0; i < summary.claim_count; i++) {
            findings_join(findings, summary.claims[i].kind, summary.claims[i].id, head);
            take_claim(&cases, &summary.claims[i], first);
        }
        notes_add_all(&source->notes, &summary.memory_notes);
        summary_free(&summary);
    }
    describe(summaries, &cases, findings);
    /* A live rank may have let go of its memory since it was summed up. */
    for (size_t i = findings->count; i-- > 0;)
        if (findings->items[i].weight < 0)
            findings_remove(findings, i);
    memory_findings_finish(findings);
    table_free(&cases.ids);
    free(cases.items);
}
