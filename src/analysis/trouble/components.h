/* A directed graph, and its strongly connected components. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct graph_node {
    size_t *edges;
    size_t edge_count, edge_capacity;
    size_t component; /* an edge never leads to a higher one */
};

struct graph {
    struct graph_node *nodes;
    size_t count, capacity;
    size_t *order; /* the nodes, by component */
};

size_t graph_add_node(struct graph *graph);
void graph_add_edge(struct graph *graph, size_t from, size_t to);
void graph_find_components(struct graph *graph);
void graph_free(struct graph *graph);
