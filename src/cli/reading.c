#include "cli/reading.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/ranks/aligned.h"
#include "analysis/redaction/redacted.h"
#include "base/escape.h"
#include "base/files.h"
#include "cli/compat/msprof/collection.h"
#include "cli/reading_progress.h"
#include "cli/summary_files.h"
#include "import/import.h"
#include "ring/client.h"
#include "trace/run.h"

#define SYNC_TIMEOUT_MS 2000
#define MAX_SECONDS 1e9
#define JSON_SCHEMA 1

/* One for all the runs that a command reads, so that a pseudonym means one thing. */
static struct scrubber scrubber;

void reading_parse_list(const struct command *command, const char *name, const char *value,
                        struct number_list *list)
{
    struct error err;
    if (value && number_list_parse(list, value, &err) < 0)
        command_misused(command, "--%s: %s", name, err.message);
}

static int64_t parse_seconds(const struct command *command, const char *name, const char *value)
{
    if (!value)
        return -1;
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !(seconds >= 0 && seconds <= MAX_SECONDS))
        command_misused(command, "--%s: '%s' is not a number of seconds", name, value);
    return (int64_t)(seconds * (double)NS_PER_SECOND);
}

void reading_parse_first(struct reading *reading, const struct command *command, char **words,
                         const struct option *options)
{
    const char *ranks = NULL, *steps = NULL, *attempt = NULL, *from = NULL, *to = NULL;
    const char *redact = NULL;
    const struct option shared[] = {
        {"rank", 0, "LIST", "only these ranks, such as 0,4-7", &ranks},
        {"steps", 0, "LIST", "only these steps, such as 5,10-12 or 100-", &steps},
        {"from", 0, "SECONDS", "only from this time after the start", &from},
        {"to", 0, "SECONDS", "only up to this time after the start", &to},
        {"attempt", 0, "N", "this attempt, from 1 (default: the newest)", &attempt},
        REDACT_OPTION(&redact),
        {0},
    };
    command_parse(command, words, options, shared);
    if (!words[0])
        command_misused(command, "no run given: name the directory that 'steptrace run' wrote, or "
                                 "another profiler's files");

    *reading =
        (struct reading){words[0], .selection = SELECT_EVERYTHING, .redacts = redact != NULL};
    reading_parse_list(command, "rank", ranks, &reading->selection.ranks);
    reading_parse_list(command, "steps", steps, &reading->selection.steps);
    reading->from_ns = parse_seconds(command, "from", from);
    reading->to_ns = parse_seconds(command, "to", to);
    if (to && reading->to_ns < reading->from_ns)
        command_misused(command, "--to is before --from");
    if (attempt && (reading->attempt = number_parse(attempt)) < 1)
        command_misused(command, "--attempt: '%s' is not a number from 1", attempt);
}

void reading_parse(struct reading *reading, const struct command *command, char **words,
                   const struct option *options)
{
    reading_parse_first(reading, command, words, options);
    if (words[1])
        command_misused(command, "one run is expected, and '%s' is a second", words[1]);
}

const char *reading_cut_steps(char *word)
{
    /* A directory's own name may hold an @. */
    char *at = strrchr(word, '@');
    if (!at || strchr(at, '/') || access(word, F_OK) == 0)
        return NULL;
    *at = '\0';
    if (isdigit((uint8_t)at[1]) || !*word || access(word, F_OK) == 0)
        return at + 1;
    *at = '@';
    return NULL;
}

size_t reading_parse_top(const struct command *command, const char *value, size_t otherwise)
{
    int64_t count = value ? number_parse(value) : (int64_t)otherwise;
    if (count < 0)
        command_misused(command, "--top: '%s' is not a whole number", value);
    return count ? (size_t)count : SIZE_MAX;
}

void reading_catch_up(const char *path)
{
    collector_ask_to_write(path, SYNC_TIMEOUT_MS);
}

size_t reading_workers(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) < 0 ? 1 : (size_t)CPU_COUNT(&cores);
}

static struct source *open_source(const struct reading *reading, struct error *err)
{
    char *path = files_expand_home(reading->path);
    struct source *source = NULL;
    if (run_is_at(path))
        source = run_open(path, (struct attempt_choice){reading->attempt}, err);
    else if (reading->attempt > 1)
        error_set(err, "--attempt is for a steptrace run, and %s is none", path);
    else
        source = import_open(path, err);
    if (!source && run_has_copies_at(path))
        source = run_open(path, (struct attempt_choice){reading->attempt}, err);
    free(path);
    return source;
}

/* Whether that leaves out earlier launches. */
static bool prefer_the_run_inside(struct reading *reading)
{
    bool are_others = false;
    char *path = files_expand_home(reading->path);
    char *inner = run_is_at(path) ? NULL : collection_find_run(path, &are_others);
    if (inner) {
        STRING_COPY(reading->inner_path, inner);
        reading->path = reading->inner_path;
    }
    bool leaves_out = inner && are_others;
    free(inner);
    free(path);
    return leaves_out;
}

static struct source *redact_if_asked(const struct reading *reading, struct source *source)
{
    if (!source || !reading->redacts)
        return source;
    char *path = files_expand_home(reading->path);
    source = source_redact(source, path, &scrubber);
    free(path);
    return source;
}

struct source *reading_open_attempt(const struct reading *reading, int64_t attempt)
{
    struct error ignored;
    char *path = files_expand_home(reading->path);
    struct source *source = run_open(path, (struct attempt_choice){attempt}, &ignored);
    free(path);
    return redact_if_asked(reading, source);
}

static void give_pseudonym(struct reading *reading)
{
    struct buffer name = {0};
    pseudonyms_put(&scrubber.pseudonyms, SECRET_RUN, text_of(reading->path), &name);
    STRING_COPY(reading->pseudonym.text, buffer_string(&name));
    buffer_free(&name);
}

const char *reading_name(const struct reading *reading)
{
    return reading->redacts ? reading->pseudonym.text : reading->path;
}

/* Not under --redact: stored summaries have the real names, and a worker's pseudonyms are lost. */
static void help_summaries(struct source *source)
{
    source_help_summaries(source,
                          (struct summary_help){reading_workers(),
                                                source->imported_from ? NULL : summary_files_load});
}

int reading_open(struct reading *reading, struct error *err)
{
    bool leaves_out = prefer_the_run_inside(reading);
    reading_catch_up(reading->path);
    reading->source = redact_if_asked(reading, open_source(reading, err));
    if (!reading->source)
        return -1;
    if (reading->redacts)
        give_pseudonym(reading);
    else
        help_summaries(reading->source);
    reading_progress_show(reading->source, &reading->selection);
    if (leaves_out)
        notes_add(&reading->source->notes, "Of several collections, only the newest is read: %s.",
                  reading_name(reading));
    if (reading->from_ns >= 0 || reading->to_ns >= 0)
        source_align(reading->source);
    int64_t begin_ns = source_attempt(reading->source)->begin_ns;
    if (reading->from_ns >= 0)
        reading->selection.from_ns = begin_ns + reading->from_ns;
    if (reading->to_ns >= 0)
        reading->selection.to_ns = begin_ns + reading->to_ns;
    int64_t end_ns = source_attempt(reading->source)->end_ns;
    if ((reading->from_ns >= 0 || reading->to_ns >= 0) && !source_has_clock(reading->source))
        error_set(err, "--from and --to cannot be used: %s has no times", reading->path);
    else if (reading->selection.from_ns > end_ns)
        error_set(err, "--from is after the end: the run lasts %s",
                  duration_label(end_ns - begin_ns).text);
    else if (source_check_selection(reading->source, &reading->selection, err) == 0)
        return 0;
    source_close(reading->source);
    return -1;
}

void reading_notes_as_text(const struct source *source, struct buffer *out)
{
    for (size_t i = 0; i < notes_count(&source->notes); i++) {
        buffer_add_string(out, i ? "Note: " : "\nNote: ");
        escape_for_terminal(out, notes_line(&source->notes, i));
        buffer_add_string(out, "\n");
    }
}

void reading_warn_of_notes(const struct source *source)
{
    for (size_t i = 0; i < notes_count(&source->notes); i++) {
        struct text note = notes_line(&source->notes, i);
        command_warn("%.*s", (int)note.size, note.data);
    }
}

struct json reading_begin_json(struct buffer *out)
{
    struct json json = {out};
    json_begin_object(&json, NULL);
    json_integer(&json, "schema", JSON_SCHEMA);
    return json;
}

void reading_end_json(const struct source *source, struct json *json)
{
    json_string(json, "imported_from", source->imported_from);
    json_begin_array(json, "notes");
    for (size_t i = 0; i < notes_count(&source->notes); i++)
        json_text(json, NULL, notes_line(&source->notes, i));
    json_end_array(json);
    json_end_object(json);
    buffer_add_string(json->out, "\n");
}
