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
/* null unless it is known. */
void findings_write_slowdown(struct json *json, double slowdown);
void findings_as_text(const struct findings *findings, struct buffer *out);
/* Prints `out`, and gives the exit status. */
int findings_print_result(struct buffer *out, bool fail);
