/* A flame graph as one interactive page that needs no other file. */
#pragma once

#include "base/json.h"
#include "export/exporter.h"
#include "export/flame.h"

int flamegraph_write(const struct export_request *request, struct output *out, struct error *err);

/* For a page that shows flame graphs in frames: this page with {{data}} still open, and its tree.
 */
void flamegraph_add_frame(struct buffer *out);
void flamegraph_describe_tree(struct json *json, const struct flame *tree);
