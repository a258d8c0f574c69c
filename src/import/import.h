/* Other profilers' files as a source of events. */
#pragma once

#include "model/source.h"

/*
 * Reads a file, or all that is recognised in a directory and those below it. A file that fails
 * beside others that do not becomes a note.
 */
struct source *import_open(const char *path, struct error *err);
