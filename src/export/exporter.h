/* Output formats. A new one is a file and a row in exporter.c. */
#pragma once

#include "base/output.h"
#include "model/source.h"

enum flame_view { VIEW_PEAK, VIEW_LIVE, VIEW_LEAKED, VIEW_CPU, VIEW_COUNT };

#define EVERY_POOL (-1)

struct run_part {
    const char *name; /* as the user gave it, or a pseudonym */
    struct source *source;
    const struct selection *selection;
    bool is_redacted;
};

struct export_request {
    struct run_part run;
    /* The rest is for flame graphs. */
    struct run_part baseline; /* zeroed for none */
    enum flame_view view;
    int pool; /* enum pool, or EVERY_POOL */
};

struct exporter {
    const char *name, *summary;
    /* Adds to `out`, which the caller opens and commits. */
    int (*write)(const struct export_request *request, struct output *out, struct error *err);
    bool is_flame_graph;
    /* In place of `write`, for a format of several files. The directory may not exist yet. */
    int (*write_directory)(const struct export_request *request, const char *directory,
                           struct error *err);
    /* In place of `write`, for a file that is not written from its start to its end. */
    int (*write_file)(const struct export_request *request, const char *path, struct error *err);
};

extern const struct exporter exporters[];
extern const size_t exporter_count;

/* NULL for an unknown name. */
const struct exporter *exporter_find(const char *name);
