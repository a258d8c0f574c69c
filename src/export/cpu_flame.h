/* Fills a flame with sampled CPU time in nanoseconds, under one root for each rank and role. */
#pragma once

#include "export/flame_graph.h"

void cpu_flame_gather(struct flame_graph *flame, const struct export_request *request,
                      enum flame_side side, struct buffer *why_empty);
