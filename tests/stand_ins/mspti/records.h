#pragma once

#include <stddef.h>

#include "report.h"

#define LARGEST_RECORD 72

/* 0 for a kind that does not exist. */
size_t record_size(uint32_t kind);
/* What no field covers is filled with rubbish. */
void record_lay_out(uint8_t record[LARGEST_RECORD], const struct mspti_report *report);
