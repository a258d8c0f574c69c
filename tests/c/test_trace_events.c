#include <stdio.h>
#include <stdlib.h>

#include "import/trace_events.h"
#include "support/check.h"

#define EVENT(name) "{\"ph\":\"X\",\"name\":\"" name "\",\"ts\":1.5,\"dur\":2}"

static struct json_value number(const char *text)
{
    return (struct json_value){JSON_STRING, text_of(text)};
}

static void numbers_are_exact(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t thousandths;
    } cases[] = {
        {"1736413971411629.128", 1736413971411629128},
        {"1736413971411629.128\t", 1736413971411629128},
        {"1736413971411629.1285000000001", 1736413971411629129},
        {"1.736413971411629128E+15", 1736413971411629128},
        {"1053251.7433166504", 1053251743},
        {"0.0005", 1},
        {"0.00049", 0},
        {"5e-05", 0},
        {"-2.5", -2500},
        {"0e999", 0},
        {"9223372036854775.807", INT64_MAX},
    };
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(json_to_thousandths(number(cases[i].text), &value));
        assert_int_equal(value, cases[i].thousandths);
    }
    static const char *const refused[] = {"",
                                          "-",
                                          "1.",
                                          "1e",
                                          "12 a",
                                          "NaN",
                                          "1e17",
                                          "9223372036854775.808",
                                          "18446744073709551.6159"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(json_to_thousandths(number(refused[i]), &value));
}

static void values_can_be_walked(void **state)
{
    (void)state;
    struct json_value object = json_within(text_of(" {\"a\": \"]\", \"b\": [1, [2], 3]} "));
    struct json_walk walk = json_walk(json_find(object, "b"));
    int64_t sum = 0, count = 0;
    for (struct json_member item; json_next(&walk, &item); count++)
        sum += json_integer_or(item.value, 0);
    assert_int_equal(count, 3);
    assert_int_equal(sum, 4);
    assert_int_equal(json_find(object, "c").kind, JSON_ABSENT);
    assert_int_equal(json_within(text_of("[0, 1, ...]")).kind, JSON_ABSENT);
}

static int take_event(void *seen, const struct trace_event *event, struct error *err)
{
    if (text_equal(event->name, text_of("refused")))
        return error_set(err, "it is refused");
    buffer_printf(seen, "%.*s@%lld", (int)event->name.size, event->name.data,
                  (long long)event->time_ns);
    for (size_t i = 0; i < event->arg_count; i++) {
        buffer_add_string(seen, "/");
        buffer_add(seen, event->args[i].value.text.data, event->args[i].value.text.size);
    }
    buffer_add_string(seen, " ");
    return 0;
}

static int take_field(void *seen, const struct json_member *field, struct error *err)
{
    (void)err;
    buffer_printf(seen, "%.*s=%lld ", (int)field->key.size, field->key.data,
                  (long long)json_integer_or(field->value, -1));
    return 0;
}

/* What was seen, followed by any note or error without the directory. */
static const char *read_bytes(const char *directory, struct text contents)
{
    static struct buffer seen;
    seen.size = 0;
    char *path = xasprintf("%s/t.json", directory);
    FILE *file = fopen(path, "w");
    assert_int_equal(fwrite(contents.data, 1, contents.size, file), contents.size);
    fclose(file);
    struct notes notes = {0};
    struct error err;
    size_t skipped = strlen(directory) + 1;
    if (trace_events_read(path, &(struct trace_visitor){take_event, take_field, &seen}, &notes,
                          &err) < 0)
        buffer_printf(&seen, "! %s", err.message + skipped);
    for (size_t i = 0; i < notes_count(&notes); i++)
        buffer_add(&seen, notes_line(&notes, i).data + skipped,
                   notes_line(&notes, i).size - skipped);
    notes_free(&notes);
    free(path);
    return buffer_string(&seen);
}

static void files_give_their_events_or_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"[]", ""},
        {"\xef\xbb\xbf\r\n[" EVENT("a") ",\r\n" EVENT("b") ",]\n", "a@1500 b@1500 "},
        {"{\"x\":1,\"traceEvents\":[" EVENT("a") "],\"y\":\"2\"}", "x=1 a@1500 y=2 "},
        {"[{\"args\":{\"k\":[1,{\"z\":NaN}],\"e\": "
         ",\"s\":\"\\t\"},\"ts\":\"7.001\",\"name\":\"a\"}]",
         "a@7001/[1,{\"z\":NaN}]//\t "},
        {"[" EVENT("\\u00e9\\ud83d\\ude00\\\"\\\\u0041\\q\xff") "]",
         "\xc3\xa9\xf0\x9f\x98\x80\"\\u0041\\q\xff@1500 "},
        {"[{\"name\": \"f({\"a\": \"b\"})\", \"pid\": 1, \"ts\": 1}]", "f({\"a\": \"b\"})@1000 "},
        {"[\n" EVENT("a") ",\n{\"name\":\"b\",\"ts\":12",
         "a@1500 t.json is cut off at line 3, column 20. The events before that were read: 1."},
        {"[{\"na", "! t.json, line 1, column 6: the file is cut off before its first event"},
        {"[\n{\"ts\" 1}]", "! t.json, line 2, column 7: expected a colon"},
        {"[{\"name\":\"a\" \"ts\":1}]", "! t.json, line 1, column 14: expected , or }"},
        {"[\n\n  " EVENT("refused") "]", "! t.json, line 3, column 3: it is refused"},
        {"[{\"ts\":1.7E+15}]", "! t.json, line 1, column 2: \"ts\" is 1.7E+15, which has been "
                               "rounded: use the file as the profiler wrote it"},
        {"[{\"ts\":\"noon\"}]",
         "! t.json, line 1, column 2: \"ts\" is noon, which is not a time in microseconds"},
        {"[] []", "! t.json, line 1, column 4: more follows the end of the trace"},
        {"{\"x\":1}", "x=1 ! t.json has no list of \"traceEvents\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(read_bytes(*state, text_of(cases[i][0])), cases[i][1]);
}

#define WHOLE \
    "{\"traceEvents\":[" EVENT("a") ",{\"name\":\"b\\\\\",\"ts\":-2e+1,\"x\":[true]}],\"n\":123}"
#define WHOLE_SEEN "a@1500 b\\@-20000 n=123 "

static void a_cut_anywhere_keeps_the_whole_events(void **state)
{
    char bytes[sizeof WHOLE + 8] = {0};
    for (size_t size = strlen("{\"traceEvents\":[" EVENT("a")); size < strlen(WHOLE); size++) {
        memcpy(bytes, WHOLE, size);
        for (size_t zeroes = 0; zeroes <= 8; zeroes += 8) {
            const char *seen = read_bytes(*state, (struct text){bytes, size + zeroes});
            const char *note = strstr(seen, "t.json is cut off");
            assert_non_null(note);
            assert_true(note > seen);
            assert_memory_equal(seen, WHOLE_SEEN, (size_t)(note - seen));
        }
    }
}

static void the_window_may_end_anywhere(void **state)
{
    struct buffer file = {0};
    for (size_t overhang = 0; overhang <= strlen(WHOLE); overhang++) {
        file.size = 0;
        memset(buffer_room(&file, 128 << 10), ' ', 128 << 10);
        file.size = (128 << 10) - overhang;
        buffer_add_string(&file, WHOLE);
        assert_string_equal(read_bytes(*state, buffer_text(&file)), WHOLE_SEEN);
    }
    memset(file.data, '\n', 100000);
    buffer_add_string(&file, "x");
    assert_non_null(strstr(read_bytes(*state, buffer_text(&file)), "line 100001, column 31073:"));
    buffer_free(&file);
}

static void utf16_is_converted(void **state)
{
    for (size_t big_endian = 0; big_endian < 2; big_endian++) {
        struct buffer file = {0};
        buffer_add_string(&file, big_endian ? "\xfe\xff" : "\xff\xfe");
        for (const char *at = "[" EVENT("#") "]"; *at; at++)
            buffer_add(&file, (char[]){0, *at == '#' ? '\xe9' : *at, 0} + !big_endian, 2);
        assert_int_equal(trace_head_form(buffer_text(&file)), TRACE_ARRAY);
        assert_true(trace_head_has(buffer_text(&file), "\"dur\""));
        assert_false(trace_head_has(buffer_text(&file), "\"cat\""));
        assert_string_equal(read_bytes(*state, buffer_text(&file)), "\xc3\xa9@1500 ");
        buffer_free(&file);
    }
}

static void absurd_nesting_and_sizes_are_refused(void **state)
{
    struct buffer file = {0};
    buffer_add_string(&file, "[{\"a\":");
    memset(buffer_room(&file, 33 << 20), '[', 33 << 20);
    file.size += 33 << 20;
    assert_non_null(strstr(read_bytes(*state, buffer_text(&file)), "nested too deeply"));
    file.data[strlen("[{\"a\":")] = '"';
    assert_non_null(strstr(read_bytes(*state, buffer_text(&file)), "larger than 16 MiB"));
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(values_can_be_walked),
        TEST_IN_DIRECTORY(files_give_their_events_or_the_cause),
        TEST_IN_DIRECTORY(a_cut_anywhere_keeps_the_whole_events),
        TEST_IN_DIRECTORY(the_window_may_end_anywhere),
        TEST_IN_DIRECTORY(utf16_is_converted),
        TEST_IN_DIRECTORY(absurd_nesting_and_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
