#include <stdlib.h>

#include "export/flame_graph.h"
#include "export/flamegraph.h"
#include "export/page/sections.h"

/* Of a node in the page, and of the one below it that stands for what is left out. */
#define NODE_BYTES (2 * 56)
#define SMALLER "(smaller stacks)"

struct weighed {
    int64_t weight;
    uint32_t node;
};

/* A caller weighs at least as much as what it calls, and is older, so it comes first. */
static int by_weight(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->node, b->node);
}

static struct weighed *widest_first(const struct flame *tree)
{
    struct weighed *order = xcalloc(tree->count, sizeof *order);
    for (size_t i = tree->count; i--;) {
        const struct flame_node *node = &tree->nodes[i];
        int64_t own = MAX(MAX(node->amounts[FLAME_BASELINE], node->amounts[FLAME_RUN]), 0);
        order[i] = (struct weighed){saturating_add(order[i].weight, own), (uint32_t)i};
        if (node->parent != NO_FLAME_NODE)
            order[node->parent].weight =
                saturating_add(order[node->parent].weight, order[i].weight);
    }
    qsort(order, tree->count, sizeof *order, by_weight);
    return order;
}

/* Keeps the widest frames that fit, and every amount. False if some are left out. */
static bool prune(struct page *page, const struct flame *tree, struct flame *kept)
{
    struct weighed *order = widest_first(tree);
    uint32_t *places = xcalloc(tree->count, sizeof *places);
    bool *is_kept = xcalloc(tree->count, sizeof *is_kept);
    struct buffer name = {0};
    size_t size = 0;
    bool is_whole = true;
    for (size_t i = 0; i < tree->count; i++) {
        uint32_t at = order[i].node;
        const struct flame_node *node = &tree->nodes[at];
        bool is_root = node->parent == NO_FLAME_NODE;
        uint32_t parent = is_root ? NO_FLAME_NODE : places[node->parent];
        is_kept[at] = size < ROOM_FLAME;
        if (is_kept[at]) {
            size_t name_size = page_shorten_name(page, table_text(&tree->names, node->name), &name);
            bool is_new = table_find(&kept->names, buffer_text(&name)) == TABLE_MISSING;
            size += NODE_BYTES + (is_new ? name_size + 1 : 0);
            places[at] = flame_child(kept, parent, buffer_text(&name));
        } else {
            places[at] = is_root || is_kept[node->parent]
                             ? flame_child(kept, parent, text_of(SMALLER))
                             : parent;
            is_whole = false;
        }
        int64_t *amounts = kept->nodes[places[at]].amounts;
        for (size_t side = 0; side < FLAME_SIDE_COUNT; side++)
            amounts[side] = saturating_add(amounts[side], node->amounts[side]);
    }
    buffer_free(&name);
    free(is_kept);
    free(places);
    free(order);
    return is_whole;
}

void page_flame(struct page *page, const char *key, const struct export_request *request)
{
    struct flame_graph flame = {0};
    struct flame kept = {0};
    flame_graph_read(&flame, request);
    if (!prune(page, &flame.tree, &kept))
        notes_add(&page->cuts, "A flame graph has its narrowest frames together, as " SMALLER
                               ". 'steptrace export --format flamegraph' has all.");
    json_begin_object(&page->json, key);
    page_numbers(page, "steps", &flame.steps[FLAME_RUN], "step");
    page_sentence(page, "whyEmpty", buffer_text(&flame.why_empty));
    flamegraph_describe_tree(&page->json, &kept);
    json_end_object(&page->json);
    flame_free(&kept);
    flame_graph_free(&flame);
}
