#include "export/exporter.h"

#include "export/chrome.h"
#include "export/flamegraph.h"
#include "export/folded.h"
#include "export/kineto.h"
#include "export/msprof/msprof.h"
#include "export/perfetto.h"
#include "export/sqlite/sqlite.h"

const struct exporter exporters[] = {
    {"perfetto", "timeline for ui.perfetto.dev, as protobuf", perfetto_write},
    {"chrome", "timeline as Chrome's trace event JSON", chrome_write},
    {"msprof", "a PROF directory for each rank, as msprof writes it",
     .write_directory = msprof_write},
    {"flamegraph", "memory or CPU time by stack, as one interactive page", flamegraph_write, true},
    {"folded", "the same, for other flame graph viewers", folded_write, true},
    {"kineto", "the PyTorch profiler's JSON, a file for each rank",
     .write_directory = kineto_write},
    {"sqlite", "tables to ask in SQL", .write_file = sqlite_write},
};

const size_t exporter_count = COUNT_OF(exporters);

const struct exporter *exporter_find(const char *name)
{
    for (size_t i = 0; i < exporter_count; i++)
        if (strcmp(exporters[i].name, name) == 0)
            return &exporters[i];
    return NULL;
}
