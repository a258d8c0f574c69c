/* The order of sysTrace's memory entries, and the matching of its collectives. */
#include <stdlib.h>

#include "import/systrace/blocks.h"
#include "import/systrace/matching.h"
#include "support/check.h"

#define ADDRESSES 5

struct truth {
    int64_t live_bytes[ADDRESSES], end_bytes, peak_bytes;
};

/* A free must meet its own block. */
static void apply(struct truth *truth, const struct block_entry *entry)
{
    int64_t *live = &truth->live_bytes[entry->address];
    assert_int_equal(*live, entry->is_free ? entry->bytes : 0);
    *live = entry->is_free ? 0 : entry->bytes;
    truth->end_bytes += entry->is_free ? -entry->bytes : entry->bytes;
    truth->peak_bytes = MAX(truth->peak_bytes, truth->end_bytes);
}

static struct truth record(struct blocks *blocks, uint64_t seed, bool loses_entries)
{
    struct truth truth = {.end_bytes = 0};
    for (uint32_t tick = 0, count = 0; tick < 4 * STAGE_COUNT; tick += !random_below(&seed, 5)) {
        uint64_t address = random_below(&seed, ADDRESSES);
        int64_t live = truth.live_bytes[address];
        struct block_entry entry = {address,
                                    live ?: 1 + (int64_t)random_below(&seed, 1000),
                                    tick % STAGE_COUNT,
                                    tick / STAGE_COUNT,
                                    .serial = count++,
                                    .is_free = live};
        apply(&truth, &entry);
        if (loses_entries && !random_below(&seed, 4))
            continue;
        entry.bytes *= !entry.is_free;
        ARRAY_RESERVE(blocks->entries, blocks->capacity, blocks->count + 1);
        blocks->entries[blocks->count++] = entry;
    }
    return truth;
}

static void blocks_get_an_order_that_can_have_been(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct blocks blocks = {0};
        bool loses_entries = seed % 2;
        struct truth truth = record(&blocks, seed, loses_entries), found = {.end_bytes = 0};
        blocks_put_in_order(&blocks);
        for (size_t i = 0; i < blocks.count; i++)
            apply(&found, &blocks.entries[i]);
        if (!loses_entries) {
            assert_int_equal(blocks.older_frees + blocks.missing_frees, 0);
            assert_int_equal(found.end_bytes, truth.end_bytes);
            assert_in_range(found.peak_bytes, 1, truth.peak_bytes);
        }
        blocks_free(&blocks);
    }
}

/* Calls of about 1 ms that all look alike. Rank 1's clock is 40 ms ahead, and drifts. */
static struct systrace_call call_of(int rank, int64_t number, const char *operation)
{
    uint64_t seed = text_stable_hash((struct text){(char *)&number, sizeof number});
    int64_t end_ns = 1750000000 * NS_PER_SECOND + number * NS_PER_MS +
                     (int64_t)random_below(&seed, 300000) + rank * (40 * NS_PER_MS + number * 200);
    return (struct systrace_call){.host = {-1, -1},
                                  .device = {end_ns - 100000, end_ns},
                                  .operation = text_of(operation),
                                  .group = text_of("g"),
                                  .data_type = text_of("bfp16"),
                                  .count = 10};
}

static bool is_recorded(int rank, int64_t number)
{
    return rank ? number >= 300 && number != 1000 && (number < 2000 || number > 2500)
                : number < 3800 && (number < 2100 || number > 2450);
}

static void check_matching(const char *first_operation, const char *second_operation)
{
    const char *operations[] = {first_operation, second_operation};
    struct matching matching = {0};
    for (int rank = 0; rank < 2; rank++) {
        for (int64_t number = 0; number < 4000; number++) {
            struct systrace_call call = call_of(rank, number, operations[rank]);
            if (is_recorded(rank, number))
                matching_add(&matching, (uint32_t)rank, 4 + rank, &call);
        }
    }
    matching_solve(&matching);
    assert_false(matching.has_unknown_peers);
    for (int64_t number = 0; number < 4000; number++) {
        if (!is_recorded(0, number) || !is_recorded(1, number))
            continue;
        struct systrace_call calls[] = {call_of(0, number, operations[0]),
                                        call_of(1, number, operations[1])};
        struct collective first = matching_describe(&matching, 0, &calls[0]),
                          second = matching_describe(&matching, 1, &calls[1]);
        assert_true(first.sequence >= 0);
        assert_int_equal(collective_key(&first, 4), collective_key(&second, 5));
        assert_true(text_equal(first.members, second.members));
        assert_int_equal(first.bytes, 20);
    }
    matching_free(&matching);
}

static void calls_match_across_skew_drift_and_windows(void **state)
{
    (void)state;
    check_matching("HcclAllreduce", "HcclAllreduce");
    check_matching("HcclSend", "HcclRecv");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_get_an_order_that_can_have_been),
        cmocka_unit_test(calls_match_across_skew_drift_and_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
