#include "export/exporter.h"

#include "export/chrome.h"
#include "export/perfetto.h"

const struct exporter exporters[] = {
    {"perfetto", "timeline for ui.perfetto.dev, as protobuf", perfetto_write},
    {"chrome", "timeline as Chrome's trace event JSON", chrome_write},
};

const size_t exporter_count = COUNT_OF(exporters);

const struct exporter *exporter_find(const char *name)
{
    for (size_t i = 0; i < exporter_count; i++)
        if (strcmp(exporters[i].name, name) == 0)
            return &exporters[i];
    return NULL;
}
