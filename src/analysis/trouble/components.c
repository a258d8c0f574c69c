#include "analysis/trouble/components.h"

#include <stdlib.h>

#include "base/alloc.h"

#define UNSETTLED SIZE_MAX

/* Tarjan's method, without recursion: a ring of ranks is as deep as the job is wide. */
struct search {
    struct graph *graph;
    struct visit {
        size_t number, lowest, next_edge;
    } * visits;
    size_t *path, *pending;
    size_t path_size, pending_size, visited, settled, components;
};

size_t graph_add_node(struct graph *graph)
{
    ARRAY_RESERVE(graph->nodes, graph->capacity, graph->count + 1);
    graph->nodes[graph->count].component = UNSETTLED;
    return graph->count++;
}

void graph_add_edge(struct graph *graph, size_t from, size_t to)
{
    struct graph_node *node = &graph->nodes[from];
    ARRAY_RESERVE(node->edges, node->edge_capacity, node->edge_count + 1);
    node->edges[node->edge_count++] = to;
}

static void enter(struct search *search, size_t node)
{
    search->visits[node].number = search->visits[node].lowest = ++search->visited;
    search->path[search->path_size++] = search->pending[search->pending_size++] = node;
}

static void leave(struct search *search, size_t node)
{
    const struct visit *visit = &search->visits[node];
    if (--search->path_size) {
        struct visit *caller = &search->visits[search->path[search->path_size - 1]];
        caller->lowest = MIN(caller->lowest, visit->lowest);
    }
    if (visit->lowest < visit->number)
        return;
    for (size_t member = UNSETTLED; member != node;) {
        member = search->pending[--search->pending_size];
        search->graph->nodes[member].component = search->components;
        search->graph->order[search->settled++] = member;
    }
    search->components++;
}

static void advance(struct search *search)
{
    size_t at = search->path[search->path_size - 1];
    struct visit *visit = &search->visits[at];
    const struct graph_node *node = &search->graph->nodes[at];
    if (visit->next_edge == node->edge_count)
        return leave(search, at);
    size_t next = node->edges[visit->next_edge++];
    if (!search->visits[next].number)
        enter(search, next);
    else if (search->graph->nodes[next].component == UNSETTLED)
        visit->lowest = MIN(visit->lowest, search->visits[next].number);
}

void graph_find_components(struct graph *graph)
{
    graph->order = xcalloc(graph->count, sizeof *graph->order);
    struct search search = {graph, xcalloc(graph->count, sizeof *search.visits),
                            xcalloc(graph->count, sizeof(size_t)),
                            xcalloc(graph->count, sizeof(size_t))};
    for (size_t root = 0; root < graph->count; root++) {
        if (!search.visits[root].number)
            enter(&search, root);
        while (search.path_size)
            advance(&search);
    }
    free(search.visits);
    free(search.path);
    free(search.pending);
}

void graph_free(struct graph *graph)
{
    for (size_t i = 0; i < graph->count; i++)
        free(graph->nodes[i].edges);
    free(graph->nodes);
    free(graph->order);
}
