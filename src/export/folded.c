#include "export/folded.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "export/flame_graph.h"

/* The format has no quoting, so what would end a frame or a line is spelled as \xNN. */
static void add_name(struct buffer *out, struct text name)
{
    for (const char *semicolon; (semicolon = memchr(name.data, ';', name.size));) {
        size_t size = (size_t)(semicolon - name.data);
        escape_for_terminal(out, (struct text){name.data, size});
        buffer_add_string(out, "\\x3b");
        name = (struct text){semicolon + 1, name.size - size - 1};
    }
    escape_for_terminal(out, name);
}

/* `path` is room for the longest one. */
static void add_path(struct buffer *out, const struct flame *tree, uint32_t node, uint32_t *path)
{
    size_t depth = 0;
    for (; node != NO_FLAME_NODE; node = tree->nodes[node].parent)
        path[depth++] = tree->nodes[node].name;
    while (depth--) {
        add_name(out, table_text(&tree->names, path[depth]));
        buffer_add_string(out, depth ? ";" : "");
    }
}

int folded_write(const struct export_request *request, struct output *out, struct error *err)
{
    (void)err;
    struct flame_graph flame = {0};
    flame_graph_read(&flame, request);
    uint32_t *path = xcalloc(flame.tree.count, sizeof *path);
    for (uint32_t node = 0; node < flame.tree.count; node++) {
        const int64_t *amounts = flame.tree.nodes[node].amounts;
        if (!amounts[FLAME_BASELINE] && !amounts[FLAME_RUN])
            continue;
        add_path(&out->pending, &flame.tree, node, path);
        if (request->baseline.source)
            buffer_printf(&out->pending, " %" PRId64, amounts[FLAME_BASELINE]);
        buffer_printf(&out->pending, " %" PRId64 "\n", amounts[FLAME_RUN]);
        output_drain(out);
    }
    free(path);
    flame_graph_free(&flame);
    return 0;
}
