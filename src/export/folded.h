/* A flame graph as folded stacks, which flamegraph.pl, inferno and speedscope read. */
#pragma once

#include "export/exporter.h"

int folded_write(const struct export_request *request, struct output *out, struct error *err);
