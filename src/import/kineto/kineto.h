/* The PyTorch profiler's JSON, one file for each rank. */
#pragma once

#include "import/importer.h"

extern const struct importer kineto_importer;
