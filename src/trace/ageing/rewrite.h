/* Writes neighbouring files of one process again, as one smaller file. */
#pragma once

#include "trace/node_directory.h"
#include "trace/reader.h"

enum rewrite_result { REWRITTEN, REWRITE_HAS_NO_ROOM, REWRITE_FAILED };

/* Leaves the result in AGEING_FILE, whole or not. `stride` is as in struct age. */
enum rewrite_result rewrite_files(const struct node_directory *node, struct segment_list files,
                                  struct process *process, int64_t stride);
