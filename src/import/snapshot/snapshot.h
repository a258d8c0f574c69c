/* What torch.cuda.memory._dump_snapshot() and its twin in torch_npu write. */
#pragma once

#include "import/importer.h"

extern const struct importer snapshot_importer;
