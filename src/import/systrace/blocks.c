#include "import/systrace/blocks.h"

#include <stdlib.h>

/* Within one moment. */
enum turn { FREES_AN_EARLIER_BLOCK, COMES_AND_GOES, STAYS, IS_DROPPED };

struct reading {
    struct blocks *blocks;
    struct buffer stack;
};

static void add(struct blocks *blocks, struct block_entry entry)
{
    ARRAY_RESERVE(blocks->entries, blocks->capacity, blocks->count + 1);
    blocks->entries[blocks->count++] = entry;
}

static void take(void *context, const struct systrace_entry *entry)
{
    struct reading *reading = context;
    struct blocks *blocks = reading->blocks;
    reading->stack.size = 0;
    for (size_t i = 0; i < entry->frame_count; i++) {
        buffer_add_text(&reading->stack, entry->frames[i].name);
        buffer_add_varint(&reading->stack, entry->frames[i].offset);
    }
    uint32_t stage = entry->block.stage;
    add(blocks, (struct block_entry){
                    entry->block.address, entry->block.bytes, (stage ?: STAGE_COUNT) - 1,
                    entry->block.step, table_add(&blocks->stacks, buffer_text(&reading->stack)),
                    (uint32_t)blocks->count, (uint8_t)stage, .is_free = entry->block.is_free});
}

int blocks_read(struct blocks *blocks, const char *path, struct notes *notes, struct error *err)
{
    struct reading reading = {blocks};
    buffer_room(&reading.stack, 1);
    int result = systrace_entries_read(path, SYSTRACE_MEMORY, take, &reading, NULL, notes, err);
    buffer_free(&reading.stack);
    return result;
}

static int by_address(const void *left, const void *right)
{
    const struct block_entry *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->step, b->step) ?: COMPARE(a->is_free, b->is_free) ?: COMPARE(a->moment, b->moment) ?: COMPARE(a->serial, b->serial);
}

static int by_turn(const void *left, const void *right)
{
    const struct block_entry *a = left, *b = right;
    return COMPARE(a->step, b->step) ?: COMPARE(a->moment, b->moment) ?: COMPARE(a->turn, b->turn) ?: COMPARE(a->serial, b->serial) ?: COMPARE(a->is_free, b->is_free);
}

/* One address, whose allocations and frees can only have taken turns. */
struct history {
    struct blocks *blocks, missing;
    struct block_entry *live;
    bool is_new;
};

static void end_block(struct history *history, struct block_entry *end)
{
    struct block_entry *block = history->live;
    end->bytes = block->bytes;
    end->turn = FREES_AN_EARLIER_BLOCK;
    if (end->step == block->step && end->moment <= block->moment) {
        end->moment = block->moment;
        end->serial = block->serial;
        end->turn = block->turn = COMES_AND_GOES;
    }
    history->live = NULL;
}

/* Of one step: allocations from `block` up to `frees`, and frees from there up to `end`. */
static void pair_step(struct history *history, struct block_entry *block, struct block_entry *frees,
                      const struct block_entry *end)
{
    struct block_entry *next_free = frees;
    if (!history->live && frees < end &&
        (end - frees > frees - block || (history->is_new && frees->moment < block->moment)))
        next_free++->turn = IS_DROPPED;
    for (; block < frees; block++) {
        if (history->live && next_free == end) {
            block->moment =
                MAX(block->moment, history->live->step == block->step ? history->live->moment : 0);
            add(&history->missing, *block);
            history->missing.entries[history->missing.count - 1].is_free = true;
            end_block(history, &history->missing.entries[history->missing.count - 1]);
        } else if (history->live) {
            end_block(history, next_free);
            block->moment = MAX(block->moment, next_free->moment);
            next_free++;
        }
        block->turn = STAYS;
        history->live = block;
    }
    for (; next_free < end; next_free++) {
        if (history->live)
            end_block(history, next_free);
        else
            next_free->turn = IS_DROPPED;
    }
    history->is_new = false;
}

void blocks_put_in_order(struct blocks *blocks)
{
    if (!blocks->count)
        return;
    qsort(blocks->entries, blocks->count, sizeof *blocks->entries, by_address);
    struct history history = {blocks};
    const struct block_entry *last = blocks->entries + blocks->count;
    for (struct block_entry *first = blocks->entries, *end; first < last; first = end) {
        if (first == blocks->entries || first[-1].address != first->address) {
            history.live = NULL;
            history.is_new = true;
        }
        struct block_entry *frees = first;
        for (end = first; end < last && end->address == first->address && end->step == first->step;
             end++)
            frees += !end->is_free;
        pair_step(&history, first, frees, end);
    }
    size_t kept = 0;
    for (size_t i = 0; i < blocks->count; i++)
        if (blocks->entries[i].turn != IS_DROPPED)
            blocks->entries[kept++] = blocks->entries[i];
    blocks->older_frees = (int64_t)(blocks->count - kept);
    blocks->missing_frees = (int64_t)history.missing.count;
    blocks->count = kept;
    for (size_t i = 0; i < history.missing.count; i++)
        add(blocks, history.missing.entries[i]);
    blocks_free(&history.missing);
    qsort(blocks->entries, blocks->count, sizeof *blocks->entries, by_turn);
}

size_t blocks_stack(const struct blocks *blocks, uint32_t stack,
                    struct systrace_frame frames[SYSTRACE_MAX_FRAMES])
{
    size_t count = 0;
    for (struct scanner in = scanner_over(table_text(&blocks->stacks, stack));
         !scanner_done(&in);) {
        frames[count].name = scan_text(&in);
        frames[count++].offset = scan_varint(&in);
    }
    return count;
}

void blocks_free(struct blocks *blocks)
{
    free(blocks->entries);
    table_free(&blocks->stacks);
    *blocks = (struct blocks){0};
}
