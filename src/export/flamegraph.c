#include "export/flamegraph.h"

#include "export/embedded.h"
#include "export/flame_graph.h"
#include "export/template.h"

EMBED_TEXT(flamegraph_html, "export/flamegraph.html");
EMBED_TEXT(flamegraph_css, "export/flamegraph.css");
EMBED_TEXT(flamegraph_js, "export/flamegraph.js");

static void describe_side(struct json *json, const char *key, const struct run_part *part,
                          const struct number_set *steps)
{
    struct buffer text = {0};
    buffer_add_string(&text, part->name);
    if (steps->count) {
        buffer_add_string(&text, ", ");
        number_set_describe(steps, "step", &text);
    }
    json_text(json, key, buffer_text(&text));
    buffer_free(&text);
}

void flamegraph_describe_tree(struct json *json, const struct flame *tree)
{
    json_begin_array(json, "names");
    for (uint32_t i = 0; i < tree->names.count; i++)
        json_text(json, NULL, table_text(&tree->names, i));
    json_end_array(json);
    json_begin_array(json, "nodes");
    for (size_t i = 0; i < tree->count; i++) {
        const struct flame_node *node = &tree->nodes[i];
        json_begin_array(json, NULL);
        json_integer(json, NULL, node->parent == NO_FLAME_NODE ? -1 : (int64_t)node->parent);
        json_integer(json, NULL, node->name);
        json_integer(json, NULL, node->amounts[FLAME_BASELINE]);
        json_integer(json, NULL, node->amounts[FLAME_RUN]);
        json_end_array(json);
    }
    json_end_array(json);
}

static void describe(struct json *json, const struct export_request *request,
                     const struct flame_graph *flame)
{
    static const char *const titles[VIEW_COUNT] = {
        [VIEW_PEAK] = "Memory at the peak",
        [VIEW_LIVE] = "Live memory",
        [VIEW_LEAKED] = "Leaked memory",
        [VIEW_CPU] = "CPU time",
    };
    json_begin_object(json, NULL);
    json_string(json, "title", titles[request->view]);
    json_string(json, "unit", request->view == VIEW_CPU ? "ns" : "bytes");
    describe_side(json, "run", &request->run, &flame->steps[FLAME_RUN]);
    if (request->baseline.source)
        describe_side(json, "baseline", &request->baseline, &flame->steps[FLAME_BASELINE]);
    json_text(json, "whyEmpty", buffer_text(&flame->why_empty));
    const struct notes *notes = &request->run.source->notes;
    json_begin_array(json, "notes");
    for (size_t i = 0; i < notes_count(notes); i++)
        json_text(json, NULL, notes_line(notes, i));
    json_end_array(json);
    flamegraph_describe_tree(json, &flame->tree);
    json_end_object(json);
}

static void fill(struct buffer *out, struct text json)
{
    const char *const scripts[] = {flamegraph_js, NULL};
    template_fill(out, flamegraph_html, flamegraph_css, scripts, json);
}

void flamegraph_add_frame(struct buffer *out)
{
    fill(out, text_of("{{data}}"));
}

int flamegraph_write(const struct export_request *request, struct output *out, struct error *err)
{
    (void)err;
    struct flame_graph flame = {0};
    flame_graph_read(&flame, request);
    struct buffer data = {0};
    describe(&(struct json){&data}, request, &flame);
    flame_graph_free(&flame);
    fill(&out->pending, buffer_text(&data));
    buffer_free(&data);
    return 0;
}
