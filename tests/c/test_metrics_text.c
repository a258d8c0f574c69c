#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/metrics/file.h"
#include "cli/metrics/text.h"

static struct buffer text;

static const char *text_for(const struct live_view *view, struct metrics_origin origin)
{
    text.size = 0;
    metrics_text(view, &origin, &text);
    return buffer_string(&text);
}

static size_t count_of(const char *words)
{
    size_t count = 0;
    for (const char *at = buffer_string(&text); (at = strchr(at, '\n')); at++)
        count += strncmp(at + 1, words, strlen(words)) == 0;
    return count;
}

#define assert_has(line) assert_int_equal(count_of("steptrace_" line "\n"), 1)

static struct live_rank unknown_rank(int64_t number, const char *host)
{
    struct live_rank rank = {number, -1, .last_step = -1, -1, -1, -1, .rss_bytes = -1};
    STRING_COPY(rank.host, host);
    return rank;
}

static void a_node_shows_what_is_known_of_its_own_ranks(void **state)
{
    (void)state;
    struct live_rank ranks[] = {unknown_rank(0, "a"), unknown_rank(1, "b")};
    struct live_view view = {.has_begun = true, .attempt = 1, .ranks = ranks, .rank_count = 2};
    text_for(&view, (struct metrics_origin){"r", "b", 1798221000 * NS_PER_SECOND + 50 * NS_PER_MS});
    assert_has("updated_timestamp_seconds{run=\"r\",reader=\"b\"} 1798221000.05");
    assert_has("rank_state{run=\"r\",rank=\"1\",host=\"b\",state=\"starting\"} 1");
    assert_has("rank_info{run=\"r\",rank=\"1\",host=\"b\"} 1");
    /* Besides those, only the attempt and the end. */
    assert_int_equal(count_of("steptrace_"), LIVE_STATE_COUNT + 4);

    struct live_rank namesakes[] = {unknown_rank(0, "b~1"), unknown_rank(1, "b~2")};
    text_for(&(struct live_view){.ranks = namesakes, .rank_count = 2},
             (struct metrics_origin){"r", "b", .namesake = "b~2"});
    assert_has("rank_info{run=\"r\",rank=\"1\",host=\"b~2\"} 1");
    assert_int_equal(count_of("steptrace_rank_info"), 1);

    ranks[1].recent_steps = 20;
    ranks[1].median_step_ns = 10 * NS_PER_SECOND;
    ranks[1].part_ns[ACTIVITY_COLLECTIVE_WAIT] = 1500;
    ranks[1].pools[0] = (struct pool_totals){{{DEVICE_NPU, 3}}, 0, 1 << 30, .reserved_bytes = -1};
    ranks[1].pool_count = 1;
    ranks[1].lost_events = 7;
    text_for(&view, (struct metrics_origin){"r"});
    assert_int_equal(count_of("steptrace_rank_info"), 2);
    assert_has("step_median_seconds{run=\"r\",rank=\"1\",host=\"b\"} 10");
    assert_has("collective_wait_seconds{run=\"r\",rank=\"1\",host=\"b\"} 0.0000015");
    assert_has("memory_live_bytes{run=\"r\",rank=\"1\",host=\"b\",device=\"npu:3\","
               "pool=\"tensor\"} 1073741824");
    assert_int_equal(count_of("steptrace_memory_reserved"), 0);
    assert_int_equal(count_of("# TYPE steptrace_lost_events_total counter\n"), 1);
}

static void labels_are_escaped_and_cut(void **state)
{
    (void)state;
    text_for(&(struct live_view){0}, (struct metrics_origin){"\"a\\\n\xff\xc3\xa9"});
    assert_has("run_ended{run=\"\\\"a\\\\\\\\x0a\\\\xff\xc3\xa9\"} 0");
    struct buffer name = {0};
    for (int i = 0; i < METRICS_MAX_LABEL; i++)
        buffer_add_string(&name, "\xc3\xa9");
    buffer_add_string(&name, "z");
    text_for(&(struct live_view){0}, (struct metrics_origin){buffer_string(&name)});
    char *line = xasprintf("steptrace_run_ended{run=\"...%s\"} 0\n",
                           buffer_string(&name) + name.size - (METRICS_MAX_LABEL - 1));
    assert_int_equal(count_of(line), 1);
    free(line);
    buffer_free(&name);
}

static void findings_are_bounded_and_active_ones_go_first(void **state)
{
    (void)state;
    enum { COUNT = METRICS_MAX_FINDINGS + 5 };
    static struct live_finding findings[COUNT];
    for (int i = 0; i < COUNT; i++) {
        struct finding *finding = &findings[i].finding;
        *finding = (struct finding){FINDING_SLOW_STEPS, .steps_left = -1, .bytes_per_step = -1,
                                    .resolved = i < COUNT - 1, .slowdown = 1.25};
        snprintf(finding->id, sizeof finding->id, "f%d", i);
    }
    struct finding *active = &findings[COUNT - 1].finding;
    *active =
        (struct finding){FINDING_SLOW_RANK, "slow",           {&(struct number_range){1, 4095}, 1},
                         .where = "t.py:3", .steps_left = -1, .bytes_per_step = -1,
                         .cause = CAUSE_GC, .slowdown = 1.5};
    struct live_rank rank = unknown_rank(1, "b");
    struct live_view view = {.judges = true,
                             .has_begun = true,
                             .world_size = 4096,
                             .ranks = &rank,
                             .rank_count = 1,
                             .findings = findings,
                             .finding_count = COUNT};
    text_for(&view, (struct metrics_origin){"r", "a"});
    assert_int_equal(count_of("steptrace_finding{"),
                     METRICS_MAX_CULPRITS + METRICS_MAX_FINDINGS - 1);
    assert_has("finding{run=\"r\",reader=\"a\",id=\"slow\",kind=\"slow_rank\",cause=\"gc\","
               "where=\"t.py:3\",rank=\"1\",host=\"b\"} 1");
    assert_has("finding{run=\"r\",reader=\"a\",id=\"f0\",kind=\"slow_steps\"} 0");
    assert_has("finding_slowdown_ratio{run=\"r\",reader=\"a\",id=\"slow\",kind=\"slow_rank\"} 1.5");
    assert_int_equal(count_of("steptrace_finding_"), 1);
    assert_has("findings{run=\"r\",reader=\"a\",kind=\"slow_rank\"} 1");
    assert_has("findings{run=\"r\",reader=\"a\",kind=\"slow_steps\"} 0");
    assert_has("ranks{run=\"r\",reader=\"a\",state=\"starting\"} 1");
    assert_has("ranks_expected{run=\"r\",reader=\"a\"} 4096");
}

static struct text last_word(bool has_ended, bool judges)
{
    return text_of(text_for(&(struct live_view){.judges = judges, .has_begun = true},
                            (struct metrics_origin){"r", "a", 0, has_ended}));
}

static void the_best_last_word_stays_unless_it_is_an_earlier_jobs(void **state)
{
    char *path = xasprintf("%s/m.prom", (char *)*state);
    struct error err;
    assert_false(metrics_file_outranks(path, 0, last_word(false, false)));
    assert_int_equal(metrics_file_write(path, last_word(true, true), &err), 0);
    assert_true(metrics_file_outranks(path, 0, last_word(true, false)));
    assert_true(metrics_file_outranks(path, 0, last_word(false, true)));
    assert_false(metrics_file_outranks(path, 0, last_word(true, true)));
    assert_false(metrics_file_outranks(path, INT64_MAX, last_word(true, false)));
    assert_int_equal(metrics_file_write(path, last_word(false, true), &err), 0);
    assert_false(metrics_file_outranks(path, 0, last_word(true, false)));
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_shows_what_is_known_of_its_own_ranks),
        cmocka_unit_test(labels_are_escaped_and_cut),
        cmocka_unit_test(findings_are_bounded_and_active_ones_go_first),
        TEST_IN_DIRECTORY(the_best_last_word_stays_unless_it_is_an_earlier_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
