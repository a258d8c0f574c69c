#include "analysis/block_survey.h"

#include <stdlib.h>

#include "analysis/holders.h"

struct survey_pass {
    struct block_survey *survey;
    const struct selection *selection;
    struct block_lives lives;
    struct table line_keys;
    struct buffer key;
};

static struct wasting_line *line_of(struct survey_pass *pass, const struct life *life,
                                    enum waste waste)
{
    struct block_survey *survey = pass->survey;
    pass->key.size = 0;
    buffer_add(&pass->key, &life->block.pool, sizeof life->block.pool);
    buffer_add_varint(&pass->key, waste);
    size_t where_at = pass->key.size;
    if (!stacks_where(&pass->lives.ledger.stacks, life->block.stack, &pass->key))
        buffer_add_string(&pass->key, NO_PYTHON_STACK);
    size_t index = table_add(&pass->line_keys, buffer_text(&pass->key));
    ARRAY_RESERVE(survey->lines, survey->line_capacity, index + 1);
    if (index == survey->line_count)
        survey->lines[survey->line_count++] = (struct wasting_line){
            life->block.pool, waste, xstrdup(buffer_string(&pass->key) + where_at)};
    return &survey->lines[index];
}

static void count_waste(void *context, const struct life *life, const struct event *end)
{
    (void)end;
    struct survey_pass *pass = context;
    for (int waste = 0; waste < WASTE_COUNT; waste++) {
        if (!life->wasted_calls[waste] || !selection_has_step(pass->selection, life->step))
            continue;
        struct wasting_line *line = line_of(pass, life, waste);
        line->blocks++;
        line->largest_bytes = MAX(line->largest_bytes, life->block.bytes);
        line->longest_calls = MAX(line->longest_calls, life->wasted_calls[waste]);
        line->byte_calls += (double)life->block.bytes * (double)life->wasted_calls[waste];
    }
}

static struct pool_swing *swing_at(struct block_survey *survey, const struct ledger *ledger,
                                   size_t index)
{
    ARRAY_RESERVE(survey->swings, survey->swing_capacity, index + 1);
    for (; survey->swing_count <= index; survey->swing_count++)
        survey->swings[survey->swing_count].pool = ledger->pools[survey->swing_count].id;
    return &survey->swings[index];
}

static double share_of(struct swing swing)
{
    return (double)swing.lowest_bytes / (double)swing.peak_bytes;
}

static void end_swings(struct survey_pass *pass, const struct event *end)
{
    const struct ledger *ledger = &pass->lives.ledger;
    uint32_t flags = end->summary.flags & (STEP_DETAILED | STEP_UNFINISHED | STEP_LOST_EVENTS);
    bool counts = flags == STEP_DETAILED && end->step > pass->survey->leaked.first_step &&
                  selection_has_step(pass->selection, end->step);
    for (size_t i = 0; i < ledger->pool_count; i++) {
        struct pool_swing *pool = swing_at(pass->survey, ledger, i);
        struct swing swing = {end->step, pool->lowest_bytes, ledger->pools[i].peak_bytes};
        pool->lowest_bytes = ledger->pools[i].live_bytes;
        if (!counts || !swing.peak_bytes)
            continue;
        if (!pool->widest.peak_bytes || share_of(swing) < share_of(pool->widest))
            pool->widest = swing;
        if (!pool->narrowest.peak_bytes || share_of(swing) > share_of(pool->narrowest))
            pool->narrowest = swing;
    }
}

static int by_cost(const void *left, const void *right)
{
    const struct wasting_line *a = left, *b = right;
    return a->byte_calls != b->byte_calls ? (a->byte_calls < b->byte_calls ? 1 : -1)
                                          : strcmp(a->where, b->where);
}

void block_survey_make(struct block_survey *survey, struct source *source,
                       const struct memory *memory, const struct selection *selection)
{
    *survey = (struct block_survey){0};
    struct survey_pass pass = {survey, selection, {count_waste, &pass}};
    struct ledger *ledger = &pass.lives.ledger;
    const struct selection everything = SELECT_EVERYTHING;
    struct cursor *cursor = source->read(source, memory->process, &everything);
    for (struct event event; cursor->next(cursor, &event);) {
        block_lives_take(&pass.lives, &event);
        survey->has_accesses |= event.kind == EVENT_ACCESS;
        if (event.kind == EVENT_FREE) {
            size_t index = ledger_pool_index(ledger, event.allocation.pool);
            struct pool_swing *pool = swing_at(survey, ledger, index);
            pool->lowest_bytes = MIN(pool->lowest_bytes, ledger->pools[index].live_bytes);
        } else if (event.kind == EVENT_STEP) {
            leaked_blocks_end_step(&survey->leaked, memory, &pass.lives, &event);
            end_swings(&pass, &event);
        }
    }
    cursor->close(cursor);
    block_lives_finish(&pass.lives);
    table_free(&pass.line_keys);
    buffer_free(&pass.key);
    if (survey->line_count)
        qsort(survey->lines, survey->line_count, sizeof *survey->lines, by_cost);
}

void block_survey_free(struct block_survey *survey)
{
    leaked_blocks_free(&survey->leaked);
    for (size_t i = 0; i < survey->line_count; i++)
        free(survey->lines[i].where);
    free(survey->lines);
    free(survey->swings);
}
