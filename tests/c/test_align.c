/* The alignment, against the textbook table of common subsequences. */
#include <stdlib.h>

#include "analysis/align.h"
#include "base/alloc.h"
#include "support/check.h"

#define LONGEST 400

static uint32_t longest_common(const struct alignment *pair)
{
    uint32_t row[LONGEST + 1] = {0};
    for (uint32_t i = 0; i < pair->a_count; i++) {
        for (uint32_t j = 0, diagonal = 0; j < pair->b_count; j++) {
            uint32_t above = row[j + 1];
            row[j + 1] = pair->a[i] == pair->b[j] ? diagonal + 1 : MAX(above, row[j]);
            diagonal = above;
        }
    }
    return row[pair->b_count];
}

/* Also checks that the pairs are of equal symbols, and in order. */
static uint32_t count_pairs(const struct alignment *pair)
{
    uint32_t count = 0, next = 0;
    for (uint32_t i = 0; i < pair->a_count; i++) {
        uint32_t partner = pair->partners[i];
        if (partner == NO_PARTNER)
            continue;
        assert_true(next <= partner && partner < pair->b_count);
        assert_int_equal(pair->a[i], pair->b[partner]);
        next = partner + 1;
        count++;
    }
    return count;
}

static unsigned any_likeness(const void *context, uint32_t a, uint32_t b)
{
    (void)context;
    return (a * 31 + b * 17) % (MAX_LIKENESS + 1);
}

static void test_no_alignment_has_more_pairs(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint32_t a[LONGEST], b[LONGEST], partners[LONGEST];
        uint64_t limit = round % 50 ? 14 : LONGEST, symbols = 1 + random_below(&seed, 6);
        uint64_t rarity = 1 + random_below(&seed, 3) * 40;
        struct alignment pair = {a, b, random_below(&seed, limit), random_below(&seed, limit),
                                 partners};
        for (size_t i = 0; i < limit; i++) {
            a[i] = random_below(&seed, symbols);
            b[i] = random_below(&seed, rarity) ? a[i] : random_below(&seed, symbols + 1);
        }
        uint32_t best = longest_common(&pair);
        assert_true(align(&pair));
        assert_int_equal(count_pairs(&pair), best);
        align_polish(&pair, any_likeness, NULL);
        assert_int_equal(count_pairs(&pair), best);
    }
}

static unsigned alike_past(const void *inserted, uint32_t a, uint32_t b)
{
    return b == a + (a >= *(const uint32_t *)inserted);
}

static void test_likeness_picks_which_of_equal_items_is_new(void **state)
{
    (void)state;
    const uint32_t a[] = {1, 2, 2, 2, 3}, b[] = {1, 2, 2, 2, 2, 3};
    for (uint32_t inserted = 1; inserted <= 4; inserted++) {
        uint32_t partners[COUNT_OF(a)];
        struct alignment pair = {a, b, COUNT_OF(a), COUNT_OF(b), partners};
        align(&pair);
        align_polish(&pair, alike_past, &inserted);
        for (uint32_t i = 0; i < COUNT_OF(a); i++)
            assert_int_equal(partners[i], i + (i >= inserted));
    }
}

static void test_unrelated_sequences_get_a_valid_alignment_within_the_budget(void **state)
{
    (void)state;
    enum { COUNT = 7500 };
    uint64_t seed = 2;
    uint32_t *a = xcalloc(3 * COUNT, sizeof *a), *b = a + COUNT;
    for (size_t i = 0; i < 2 * COUNT; i++)
        a[i] = random_below(&seed, 100);
    struct alignment pair = {a, b, COUNT, COUNT, b + COUNT, .budget = 50000000};
    assert_false(align(&pair));
    assert_in_range(count_pairs(&pair), COUNT / 10, COUNT);
    free(a);
}

static void test_the_forward_search_finds_as_many_pairs(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        uint32_t items[2][24], partners[24];
        for (size_t i = 0; i < 2 * COUNT_OF(partners); i++)
            items[i % 2][i / 2] = (uint32_t)random_below(&seed, 4);
        struct alignment pair = {items[0], items[1], (uint32_t)random_below(&seed, 25),
                                 (uint32_t)random_below(&seed, 25), partners};
        assert_true(align_forward(&pair));
        assert_int_equal(count_pairs(&pair), longest_common(&pair));
    }
}

static void test_the_forward_search_pairs_early(void **state)
{
    (void)state;
    uint32_t a[] = {1, 3}, b[] = {2, 1, 3, 1, 3}, partners[2];
    assert_true(align_forward(&(struct alignment){a, b, 2, 5, partners}));
    assert_memory_equal(partners, ((uint32_t[]){1, 2}), sizeof partners);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_alignment_has_more_pairs),
        cmocka_unit_test(test_the_forward_search_finds_as_many_pairs),
        cmocka_unit_test(test_the_forward_search_pairs_early),
        cmocka_unit_test(test_likeness_picks_which_of_equal_items_is_new),
        cmocka_unit_test(test_unrelated_sequences_get_a_valid_alignment_within_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
