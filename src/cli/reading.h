/* What the commands that read a run share: their options, and opening it. */
#pragma once

#include <limits.h>

#include "base/json.h"
#include "cli/command.h"
#include "model/source.h"

struct reading {
    const char *path;
    struct source *source;
    struct selection selection;
    int64_t attempt, from_ns, to_ns; /* as given; the times count from the start */
    char inner_path[PATH_MAX];       /* `path` then, for the run inside a PROF directory */
    bool redacts;
    struct label pseudonym; /* of the run, if it is redacted */
};

#define REDACT_OPTION(value)                                                                   \
    {                                                                                          \
        "redact", 0, NULL, "leave out hosts, directories, users, command lines and variables", \
            value                                                                              \
    }

/* Parses `options` and the shared ones. Exits after a mistake. */
void reading_parse(struct reading *reading, const struct command *command, char **words,
                   const struct option *options);
/* The same, but leaves it to the caller what follows the run in `words`. */
void reading_parse_first(struct reading *reading, const struct command *command, char **words,
                         const struct option *options);
/* Cuts RUN@STEPS at the @ and gives STEPS. NULL if the word is only a path. RUN may be empty. */
const char *reading_cut_steps(char *word);
/* The value of --rank or --steps, which may be NULL. Exits after a mistake. */
void reading_parse_list(const struct command *command, const char *name, const char *value,
                        struct number_list *list);
/* The value of --top, which may be NULL. 0 gives SIZE_MAX. */
size_t reading_parse_top(const struct command *command, const char *value, size_t otherwise);
int reading_open(struct reading *reading, struct error *err);
/* What a result calls the run. Never show `path`, which --redact must hide. */
const char *reading_name(const struct reading *reading);
/* Another attempt of the same run, redacted alike. NULL if it cannot be opened. */
struct source *reading_open_attempt(const struct reading *reading, int64_t attempt);
/* How many processes may share long work: one for each core that we may use. */
size_t reading_workers(void);

void reading_notes_as_text(const struct source *source, struct buffer *out);
void reading_warn_of_notes(const struct source *source);
/* Starts and ends the one object of --json, with its schema and notes. */
struct json reading_begin_json(struct buffer *out);
void reading_end_json(const struct source *source, struct json *json);
/* Has this node's collector, if one runs, write what it holds and look for orders. */
void reading_catch_up(const char *path);
