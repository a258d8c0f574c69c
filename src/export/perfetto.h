/* A timeline as Perfetto's TrackEvent protobuf. */
#pragma once

#include "export/exporter.h"

int perfetto_write(const struct export_request *request, struct output *out, struct error *err);
