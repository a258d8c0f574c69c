#pragma once

#include "export/exporter.h"

/* A PROF directory in `parent` for each chosen rank: all of them, or none. */
int msprof_write(const struct export_request *request, const char *parent, struct error *err);
