/* The CSV tables of msprof and torch_npu. */
#pragma once

#include "import/ascend/capture.h"
#include "import/ascend/layout.h"

/* PART_COUNT for none. */
enum part tables_recognise(struct text head, enum maker *maker);
const char *tables_lack_column(struct text head);
/* Learns each operator's type, and adds the number of rows to `*rows`. It reads no times. */
int tables_read_types(struct capture *capture, const char *path, int64_t *rows, struct error *err);
int tables_read(struct capture *capture, enum part part, const char *path, struct error *err);
