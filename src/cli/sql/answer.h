/* Prints a query's rows as they come. */
#pragma once

#include <sqlite3.h>

#include "model/source.h"

enum answer_form { ANSWER_TABLE, ANSWER_JSON, ANSWER_CSV };

/* `about` has the notes. They end the JSON, and otherwise go to standard error. */
int answer_print(sqlite3_stmt *statement, enum answer_form form, const struct source *about,
                 struct error *err);
