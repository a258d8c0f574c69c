#include "cli/compare_output.h"
#include "cli/html_option.h"
#include "cli/reading.h"
#include "export/page/pages.h"

#define DEFAULT_ROWS 5

struct reader_options {
    const char *ranks, *steps, *from, *to, *attempt, *redact;
};

/* Cuts "@STEP" off the word. */
static int64_t split_step(const struct command *command, char *word)
{
    const char *step = *word == '@' ? NULL : reading_cut_steps(word);
    if (step && number_parse(step) < 0)
        command_misused(command, "'%s' after '@' is not the number of a step", step);
    return step ? number_parse(step) : ANY_STEP;
}

/* Each run is read as if it were the only one on the command line. */
static void parse_run(struct reading *reading, const struct command *command, char *path,
                      const struct reader_options *given)
{
    const char *const options[][2] = {
        {"--rank", given->ranks}, {"--steps", given->steps},     {"--from", given->from},
        {"--to", given->to},      {"--attempt", given->attempt},
    };
    char *words[2 * COUNT_OF(options) + 3] = {0}, **word = words;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i][1]) {
            *word++ = (char *)options[i][0];
            *word++ = (char *)options[i][1];
        }
    }
    *word++ = "--";
    *word = path;
    reading_parse(reading, command, words, NULL);
    reading->redacts = given->redact != NULL;
}

static enum compare_by parse_by(const struct command *command, const char *name)
{
    for (int by = 0; by < COMPARE_BY_COUNT; by++)
        if (strcmp(name, compare_by_name(by)) == 0)
            return by;
    command_misused(command, "--by: '%s' is not operator, kernel or stack", name);
}

static int open_runs(struct reading readings[SIDE_COUNT], struct error *err)
{
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct error cause;
        if (reading_open(&readings[side], &cause) == 0)
            continue;
        if (side == SIDE_B)
            source_close(readings[SIDE_A].source);
        return error_set(err, "%s: %s", side_name(side), cause.message);
    }
    return 0;
}

static int compare(const struct command *command, char **words)
{
    const char *as_json = NULL, *by = "operator", *top = NULL, *sequence = NULL, *attempt_a = NULL;
    const char *html = NULL;
    struct reader_options given = {0};
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object, with every row", &as_json},
        HTML_OPTION(&html),
        {"by", 0, "WHAT", "operator (default), kernel or stack", &by,
         .choices = "operator,kernel,stack"},
        {"top", 0, "N", "rows of each table (default 5; 0 for all)", &top},
        {"sequence", 0, NULL, "a row for each call, in the order of the calls", &sequence},
        {"rank", 0, "LIST", "only these ranks, such as 0,4-7", &given.ranks},
        {"steps", 0, "LIST", "choose among these steps, such as 5,10-12 or 100-", &given.steps},
        {"from", 0, "SECONDS", "choose a step from this time after the start", &given.from},
        {"to", 0, "SECONDS", "choose a step up to this time after the start", &given.to},
        {"attempt", 0, "N", "this attempt, from 1 (default: the newest)", &given.attempt},
        {"attempt-a", 0, "N", "another attempt for A", &attempt_a},
        REDACT_OPTION(&given.redact),
        {0},
    };
    command_parse(command, words, options, NULL);
    if (!words[0] || !words[1] || words[2])
        command_misused(command, "two runs are expected, each as RUN or RUN@STEP");
    size_t shown = reading_parse_top(command, top, sequence ? 0 : DEFAULT_ROWS);

    struct compare_request request = {.by = parse_by(command, by), .in_sequence = sequence != NULL};
    struct reading readings[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct reader_options own = given;
        if (side == SIDE_A && attempt_a)
            own.attempt = attempt_a;
        request.runs[side].step = split_step(command, words[side]);
        parse_run(&readings[side], command, words[side], &own);
    }
    struct error err;
    struct output page;
    if (html_open(&page, command, html, as_json, &err) < 0 || open_runs(readings, &err) < 0) {
        html_abandon(&page);
        return command_fail(&err);
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        request.runs[side].source = readings[side].source;
        request.runs[side].selection = &readings[side].selection;
    }

    struct comparison comparison;
    struct compare_view view = {&comparison,
                                {reading_name(&readings[SIDE_A]), reading_name(&readings[SIDE_B])},
                                shown,
                                request.in_sequence};
    struct buffer out = {0};
    int result = comparison_make(&comparison, &request, &err);
    if (result == 0)
        (as_json ? compare_write_json : compare_write_text)(&view, &out);
    if (result == 0 && html)
        comparison_page_write(&comparison, &request, view.paths, &page);
    if (result == 0)
        result = html_finish(&page, &out, &err);
    html_abandon(&page);
    comparison_free(&comparison);
    source_close(readings[SIDE_A].source);
    source_close(readings[SIDE_B].source);
    return result == 0 ? command_print(&out) : command_fail(&err);
}

const struct command compare_command = {
    "compare",
    "A[@STEP] B[@STEP] [OPTION...]",
    "Show how the memory and time of two runs, or two steps, differ",
    "# A steady step of each run\n"
    "steptrace compare before after\n"
    "# Two steps of one run\n"
    "steptrace compare out@20 out@100",
    compare,
    .details = "A and B are runs, or another profiler's files. Differences are B less A.",
};
