#include "support/check.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/decimal.h"
#include "base/escape.h"
#include "base/heap.h"
#include "base/map.h"
#include "base/median.h"
#include "base/number_set.h"
#include "base/table.h"
#include "base/units.h"
#include "ring/settings.h"

static void map_agrees_with_an_array(void **state)
{
    (void)state;
    enum { KEYS = 300 };
    uint64_t expected[KEYS] = {0}, seed = 1;
    struct map map = {0};
    for (uint64_t round = 1; round < 50000; round++) {
        uint64_t key = random_below(&seed, KEYS), *found = map_find(&map, key << 12);
        assert_int_equal(found ? *found : 0, expected[key]);
        if (random_below(&seed, 2)) {
            *map_at(&map, key << 12) = expected[key] = round;
        } else {
            assert_int_equal(map_remove(&map, key << 12), expected[key] != 0);
            expected[key] = 0;
        }
    }
    map_free(&map);
}

static bool has_smaller_key(const uint64_t *keys, const size_t *left, const size_t *right)
{
    return keys[*left] < keys[*right];
}

DEFINE_HEAP(heap, size_t, has_smaller_key)

static void a_heap_gives_the_smallest_first(void **state)
{
    (void)state;
    enum { ITEMS = 41 };
    uint64_t keys[ITEMS], seed = 1;
    size_t items[ITEMS], count = ITEMS / 2;
    for (size_t i = 0; i < ITEMS; i++) {
        keys[i] = random_below(&seed, 50);
        items[i] = i;
    }
    heap_build(keys, items, count);
    for (int round = 0; round < 20000; round++) {
        for (size_t i = 0; i < count; i++)
            assert_true(keys[items[0]] <= keys[items[i]]);
        uint64_t choice = random_below(&seed, 3);
        if (choice == 0 && count < ITEMS) {
            heap_push(keys, items, &count, items[count]);
        } else if (choice == 1 && count) {
            size_t first = items[0];
            assert_int_equal(heap_pop(keys, items, &count), first);
            assert_int_equal(items[count], first);
        } else {
            keys[items[0]] = random_below(&seed, 50);
            heap_settle(keys, items, count);
        }
    }
    uint64_t seen = 0;
    for (size_t i = 0; i < ITEMS; i++)
        seen |= 1ULL << items[i];
    assert_int_equal(seen, (1ULL << ITEMS) - 1);
}

static void table_numbers_texts_in_order(void **state)
{
    (void)state;
    struct table table = {0};
    assert_int_equal(table_find(&table, text_of("")), TABLE_MISSING);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < 5000; i++)
            assert_int_equal(table_add(&table, text_of(count_label(i * 9973LL).text)), i);
    assert_true(text_equal(table_text(&table, 2), text_of("19,946")));
    table_clear(&table);
    assert_int_equal(table_add(&table, text_of("19,946")), 0);
    table_free(&table);
}

static void number_lists_parse_or_say_why_not(void **state)
{
    (void)state;
    struct number_list list;
    struct error err;
    assert_int_equal(number_list_parse(&list, "5, 10-12,100-", &err), 0);
    for (int64_t number = 0; number < 200; number++)
        assert_int_equal(number_list_has(&list, number),
                         number == 5 || (number >= 10 && number <= 12) || number >= 100);
    static const char *const bad[] = {"", "1,", "-3", "3-1", "1-2-3", "x", "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(number_list_parse(&list, bad[i], &err), -1);
}

static void number_sets_merge_neighbours(void **state)
{
    (void)state;
    static const int64_t numbers[] = {7, 3, 5, 4, 4, 10, 0, 6};
    struct number_set set = {0};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        number_set_add(&set, numbers[i]);
    number_set_describe(&set, "step", &out);
    assert_string_equal(buffer_string(&out), "steps 0, 3-7, 10");
    assert_int_equal(number_set_size(&set), 7);
    assert_false(number_set_has(&set, 8));
    number_set_free(&set);
    buffer_free(&out);
}

static void any_bytes_become_text(void **state)
{
    (void)state;
    struct text name = text_of("\"\\\x1b\xe6\xad\xa5\xff\xed\xa0\x80\xc0\x80\xc2\x9b\xe6");
    struct buffer json = {0}, terminal = {0};
    escape_json(&json, name);
    escape_for_terminal(&terminal, name);
    assert_string_equal(buffer_string(&json), "\"\\\"\\\\\\u001b\xe6\xad\xa5\\\\xff\\\\xed\\\\xa0"
                                              "\\\\x80\\\\xc0\\\\x80\\u009b\\\\xe6\"");
    assert_string_equal(buffer_string(&terminal),
                        "\"\\\\x1b\xe6\xad\xa5\\xff\\xed\\xa0\\x80\\xc0\\x80\\xc2\\x9b\\xe6");
    buffer_free(&json);
    buffer_free(&terminal);
}

static void labels_read_well(void **state)
{
    (void)state;
    assert_string_equal(duration_label(999).text, "999 ns");
    assert_string_equal(duration_label(33120000).text, "33.1 ms");
    assert_string_equal(duration_label(999999999).text, "1.00 s");
    assert_string_equal(duration_label(NS_PER_SECOND * 86400 * 21).text, "21.0 days");
    assert_string_equal(count_label(-123456).text, "-123,456");
    assert_string_equal(share_label(1, 1000).text, "<1%");
    assert_string_equal(utc_label(1709251199).text, "20240229-235959");
    assert_string_equal(utc_label(4107542400).text, "21000301-000000");
}

static void the_median_of_a_long_stream_stays_close(void **state)
{
    (void)state;
    struct median median = {0};
    assert_int_equal(median_value(&median), -1);
    for (int64_t value = 0; value < 3LL * MEDIAN_KEPT; value++) {
        median_add(&median, value * 2);
        if (value == 9)
            assert_int_equal(median_value(&median), 9);
    }
    assert_in_range(median_value(&median), MEDIAN_KEPT * 2.97, MEDIAN_KEPT * 3.03);
    assert_int_equal(median.capacity, MEDIAN_KEPT);
    median_free(&median);
}

static void assert_decimal(int64_t value)
{
    char expected[DECIMAL_ROOM];
    uint8_t found[DECIMAL_ROOM];
    snprintf(expected, sizeof expected, "%" PRId64, value);
    *decimal_put(found, value) = 0;
    assert_string_equal((char *)found, expected);
    snprintf(expected, sizeof expected, "%s%" PRId64 ".%03d", value < 0 ? "-" : "",
             imaxabs(value / 1000), (int)imaxabs(value % 1000));
    *decimal_put_thousandths(found, value) = 0;
    assert_string_equal((char *)found, expected);
    static struct decimal_clock clock;
    *decimal_put_time(&clock, found, value) = 0;
    assert_string_equal((char *)found, expected);
}

static void decimals_agree_with_printf(void **state)
{
    (void)state;
    assert_decimal(INT64_MIN);
    assert_decimal(INT64_MAX);
    for (int64_t value = 0; value < 10000; value++) {
        assert_decimal(value);
        assert_decimal(value * 10000019);
        assert_decimal(value * -100010001);
    }
    for (int64_t power = 1000000000000000000; power; power /= 10) {
        assert_decimal(power - 1);
        assert_decimal(power);
    }
}

static void a_byte_is_escaped_alike_at_any_place(void **state)
{
    (void)state;
    struct buffer alone = {0}, among = {0};
    for (int byte = 0; byte < 256; byte++) {
        alone.size = 0;
        escape_json(&alone, (struct text){&(char){(char)byte}, 1});
        for (size_t at = 0; at < 19; at++) {
            char text[] = " !#[]~ !#[]~ !#[]~a";
            text[at] = (char)byte;
            among.size = 0;
            escape_json(&among, (struct text){text, sizeof text - 1});
            assert_int_equal(among.size, alone.size + sizeof text - 2);
            assert_memory_equal(among.data + 1 + at, alone.data + 1, alone.size - 2);
        }
    }
    buffer_free(&alone);
    buffer_free(&among);
}

static void one_directory_has_one_absolute_path(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct error err;
    assert_int_equal(settings_absolute_path("//a/./b c//", path, &err), 0);
    assert_string_equal(path, "/a/b c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(a_heap_gives_the_smallest_first),
        cmocka_unit_test(table_numbers_texts_in_order),
        cmocka_unit_test(number_lists_parse_or_say_why_not),
        cmocka_unit_test(number_sets_merge_neighbours),
        cmocka_unit_test(any_bytes_become_text),
        cmocka_unit_test(a_byte_is_escaped_alike_at_any_place),
        cmocka_unit_test(decimals_agree_with_printf),
        cmocka_unit_test(labels_read_well),
        cmocka_unit_test(the_median_of_a_long_stream_stays_close),
        cmocka_unit_test(one_directory_has_one_absolute_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
