/* Output formats. A new one is a file and a row in exporter.c. */
#pragma once

#include "base/output.h"
#include "model/source.h"

struct exporter {
    const char *name, *summary;
    /* Adds to `out`, which the caller opens and commits. */
    int (*write)(struct source *source, const struct selection *selection, struct output *out,
                 struct error *err);
};

extern const struct exporter exporters[];
extern const size_t exporter_count;

/* NULL for an unknown name. */
const struct exporter *exporter_find(const char *name);
