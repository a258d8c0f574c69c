/* A dump of sysTrace: its timelines, memory, I/O and OS entries, and mspti tables. */
#pragma once

#include "import/importer.h"

extern const struct importer systrace_importer;
