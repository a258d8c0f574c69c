/* A timeline as Chrome's trace event JSON. */
#pragma once

#include "export/exporter.h"

int chrome_write(struct source *source, const struct selection *selection, struct output *out,
                 struct error *err);
