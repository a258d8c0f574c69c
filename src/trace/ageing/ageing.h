/* Makes room in a node's directory before its limit is reached: see docs/operating/storage.md. */
#pragma once

#include "trace/node_directory.h"

bool ageing_is_due(const struct node_directory *node);
/* Makes some room. False if it could not, as when the disk fails or another is at it. */
bool ageing_round(struct node_directory *node);
