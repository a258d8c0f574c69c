/* The PyTorch profiler's JSON, one file for each rank, as Holistic Trace Analysis reads it. */
#pragma once

#include "export/exporter.h"

int kineto_write(const struct export_request *request, const char *directory, struct error *err);
