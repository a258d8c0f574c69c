#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/csv.h"
#include "support/check.h"

enum { NAME, START, DURATION, COUNT };
static const struct csv_column columns[] = {
    {"Op Name|Name", CSV_HOLDS_COMMAS},
    {"Start Time(us)"},
    {"Duration(us)"},
    {"Count", CSV_OPTIONAL},
    {0},
};

#define HEADER "Name,Start Time(us),Duration(us),Count\n"
#define CLEAN                                           \
    HEADER "矩阵,1736408883704643.212\t,53.741,N/A\n" \
           "\"a,\"\"b\"\"\nc\",1736408883704801.156\t,1797.22,1024\n"
#define CLEAN_ROWS "矩阵|1736408883704643212|53741|-1;a,\"b\"\nc|1736408883704801156|1797220|1024;"

/* The rows, then the error, then the notes. Valid until the next call. */
static const char *read_bytes(void **state, struct text bytes)
{
    static char result[1024];
    char *path = xasprintf("%s/t.csv", (char *)*state);
    FILE *file = fopen(path, "w");
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    fclose(file);
    struct buffer out = {0};
    struct notes notes = {0};
    struct error err;
    struct csv *csv = csv_open(path, columns, &notes, &err);
    assert_int_equal(csv_head_has(bytes, columns), csv != NULL);
    int status = -1;
    while (csv && (status = csv_next(csv, &err)) > 0) {
        int64_t start = 0, duration = 0, count = -1;
        if ((status = csv_time(csv, START, NS_PER_US, &start, &err) ||
                      csv_scaled(csv, DURATION, NS_PER_US, &duration, &err) ||
                      csv_integer(csv, COUNT, &count, &err)))
            break;
        if (out.size > 600)
            out.size = 0;
        buffer_printf(&out, "%s|%lld|%lld|%lld;", csv_text(csv, NAME).data, (long long)start,
                      (long long)duration, (long long)count);
    }
    csv_close(csv);
    if (status)
        buffer_add_string(&out, strstr(err.message, "t.csv"));
    for (size_t i = 0; i < notes_count(&notes); i++)
        buffer_add(&out, notes_line(&notes, i).data, notes_line(&notes, i).size);
    text_copy(result, sizeof result, buffer_text(&out));
    buffer_free(&out);
    notes_free(&notes);
    free(path);
    return result;
}

static const char *read_text(void **state, const char *text)
{
    return read_bytes(state, text_of(text));
}

static const char *read_encoded(void **state, const char *encoding, const char *text)
{
    size_t left = strlen(text), room = 4 * left;
    char *bytes = xcalloc(room, 1), *in = (char *)text, *out = bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
    iconv_close(converter);
    const char *result = read_bytes(state, (struct text){bytes, (size_t)(out - bytes)});
    free(bytes);
    return result;
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

static void saved_again_it_reads_the_same(void **state)
{
    static const char *const forms[] = {
        CLEAN,
        "\ufeff" CLEAN,
        "Kernels of rank 0,,,\n\n,,,\n" CLEAN ",,,\n\n" HEADER,
        "sep=;\r\nName;Start Time(us);Duration(us);Count\r\n"
        "矩阵;1736408883704643.212\t;53,741;\r\n"
        "\"a,\"\"b\"\"\r\nc\";1736408883704801,156;1.797,22;1.024",
        "COUNT\tduration（us）\tOther\top_name\tstart time(us)\r"
        "#N/A\t53,741\t\t矩阵\t\"1736408883704643.212\t\"\r"
        "1024\t1797,22\t\t\"a,\"\"b\"\"\rc\"\t'1736408883704801.156\r",
        HEADER " 矩阵 , 1.736408883704643212E+15, 53.741\n"
               "\"a,\"\"b\"\"\nc\",\"=\"\"1736408883704801.156\"\"\",\"1,797.22\",\"1,024\"\n",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_string_equal(read_text(state, forms[i]), CLEAN_ROWS);
    static const char *const encodings[] = {"GBK", "UTF-16", "UTF-16LE", "UTF-16BE"};
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        assert_string_equal(read_encoded(state, encodings[i], CLEAN), CLEAN_ROWS);
}

static void writers_that_quote_badly(void **state)
{
    assert_string_equal(read_text(state, HEADER "f<a, b,c>,1,2,3\n\"say \"hi\" now\",1,2,3\n"),
                        "f<a, b,c>|1000|2000|3;say \"hi\" now|1000|2000|3;");
}

static void lost_meaning_names_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {HEADER "\"a\nb\",1,1,1\n\nc,1.73641E+15,1,1\n",
         "t.csv, line 5: Start Time(us) is '1.73641E+15', which has been rounded"},
        {HEADER "a,1,1,2.06E+13\n", "line 2: Count is '2.06E+13', which has been rounded"},
        {HEADER "a,1,\"1,234\",1\n", "line 2: Duration(us) is '1,234', which may have a decimal"},
        {HEADER "a,1,12 us,1\n", "is not a number"},
        {HEADER "a,1,1.2.3,1\n", "is not a number"},
        {HEADER "a,1,,1\n", "line 2: Duration(us) has no value"},
        {HEADER "a,1,1,1.5\n", "is not a whole number"},
        {HEADER "a,1,1e99999999999,1\n", "is too large"},
        {HEADER "a,-5,1,1\n", "is no plausible time"},
        {"Name,Duration(us)\n", "t.csv has no column 'Start Time(us)'"},
        {"", "t.csv has no header row"},
        {HEADER "a,1,1,1\nb,17364", "t.csv was cut off at line 3"},
        {HEADER "a,1,1,1\n\"b,1,1,1\nc,1,1,1\n", "line 3: a quote is never closed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_holds(read_text(state, cases[i][0]), cases[i][1]);
    struct buffer text = {0};
    buffer_add_string(&text, HEADER);
    for (int i = 0; i < 10; i++)
        buffer_printf(&text, "a,17364088837046%d0,1,1\n", i);
    assert_holds(read_text(state, buffer_string(&text)), "kept only 15 digits");
    buffer_free(&text);
}

static void rows_cross_the_ends_of_reads(void **state)
{
    struct buffer text = {0};
    buffer_add_string(&text, HEADER);
    for (int i = 0; i < 15000; i++)
        buffer_printf(&text, "\"𝑥\r\n%d\",1,2,3\r\n", i);
    buffer_add_string(&text, "x,oops,2,3\r\n");
    assert_holds(read_text(state, buffer_string(&text)), "𝑥\n14999|1000|2000|3;t.csv, line 30002");
    assert_holds(read_encoded(state, "UTF-16", buffer_string(&text)),
                 "𝑥\n14999|1000|2000|3;t.csv, line 30002");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_DIRECTORY(saved_again_it_reads_the_same),
        TEST_IN_DIRECTORY(writers_that_quote_badly),
        TEST_IN_DIRECTORY(lost_meaning_names_line_and_cause),
        TEST_IN_DIRECTORY(rows_cross_the_ends_of_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
