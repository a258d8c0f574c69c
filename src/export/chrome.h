/* A timeline as Chrome's trace event JSON. */
#pragma once

#include "export/exporter.h"

int chrome_write(const struct export_request *request, struct output *out, struct error *err);
