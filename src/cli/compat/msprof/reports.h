#pragma once

#include "base/error.h"

/* Reads the file of --reports. A layer is hidden unless its key is true there. */
int reports_read(const char *path, uint32_t *hidden_layers, struct error *err);
