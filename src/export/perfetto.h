/* A timeline as Perfetto's TrackEvent protobuf. */
#pragma once

#include "export/exporter.h"

int perfetto_write(struct source *source, const struct selection *selection, struct output *out,
                   struct error *err);
