/* The files of Ascend's profilers: msprof, and torch_npu, which repackages and adds to them. */
#pragma once

#include "import/importer.h"

extern const struct importer msprof_importer, torch_npu_importer;
