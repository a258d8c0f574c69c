/* Fills a flame with who holds memory, under one root for each rank and pool. */
#pragma once

#include "export/flame_graph.h"

void memory_flame_gather(struct flame_graph *flame, const struct export_request *request,
                         enum flame_side side, struct buffer *why_empty);
