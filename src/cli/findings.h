/* Findings, as every command shows them. */
#pragma once

#include "analysis/findings.h"
#include "base/json.h"
#include "cli/command.h"

#define FAIL_ON_FINDINGS_OPTION(value)                                                 \
    {                                                                                  \
        "fail-on-findings", 0, NULL, "exit with status 3 if there is a finding", value \
    }

void findings_as_json(const struct findings *findings, struct json *json);
/* Within an object that the caller has begun. */
void finding_write_fields(const struct finding *finding, struct json *json);
/* null unless it is known. */
void findings_write_slowdown(struct json *json, double slowdown);
void findings_as_text(const struct findings *findings, struct buffer *out);
/* Its title and message, with no newline. */
void finding_as_line(const struct finding *finding, struct buffer *out);
/* Copies a line, and colours a finding's title at its start. */
void findings_colour_line(struct text line, struct buffer *out);
/* Prints `out`, wrapped and coloured on a terminal, and gives the exit status. */
int findings_print_result(struct buffer *out, bool fail);
