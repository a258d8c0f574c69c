#include "cli/compat/msprof/reports.h"

#include "base/files.h"
#include "export/msprof/options.h"
#include "import/json_value.h"

int reports_read(const char *path, uint32_t *hidden_layers, struct error *err)
{
    char content[16384];
    if (files_read_string(path, content, sizeof content) < 0)
        return error_from_errno(err, "--reports: cannot read %s", path);
    struct text text = text_of(content + (text_starts_with(text_of(content), "\ufeff") ? 3 : 0));
    struct json_value layers = json_find(json_within(text), "json_process");
    if (layers.kind != JSON_OBJECT)
        return error_set(
            err, "--reports: %s is not JSON of under 16 KB with an object \"json_process\"", path);
    *hidden_layers = 0;
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        const char *key = msprof_layer_key(layer);
        if (!key)
            continue;
        struct json_value value = json_find(layers, key);
        if (value.kind != JSON_ABSENT && value.kind != JSON_WORD)
            return error_set(err, "--reports: \"%s\" in %s is neither true nor false", key, path);
        if (!text_equal(value.text, text_of("true")))
            *hidden_layers |= 1U << layer;
    }
    return 0;
}
