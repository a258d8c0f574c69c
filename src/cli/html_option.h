/* The --html of `report` and `compare`. */
#pragma once

#include "base/output.h"
#include "cli/command.h"

#define HTML_OPTION(value)                                                           \
    {                                                                                \
        "html", 0, "FILE", "also write one offline page; - prints it instead", value \
    }

/* Opens `page` before the long work starts. `path` may be NULL. Exits after a mistake. */
int html_open(struct output *page, const struct command *command, const char *path, bool as_json,
              struct error *err);
/* Commits and closes `page`, if it was opened, and drops `printed` if the page takes its place. */
int html_finish(struct output *page, struct buffer *printed, struct error *err);
void html_abandon(struct output *page);
