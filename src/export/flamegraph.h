/* A flame graph as one interactive page that needs no other file. */
#pragma once

#include "export/exporter.h"

int flamegraph_write(const struct export_request *request, struct output *out, struct error *err);
