/* msprof_<time>.db and ascend_pytorch_profiler.db, which has the same tables and more. */
#pragma once

#include "import/ascend/capture.h"
#include "import/ascend/layout.h"

enum maker database_recognise(const char *path, struct text head);
int database_read(struct capture *capture, const char *path, struct error *err);
