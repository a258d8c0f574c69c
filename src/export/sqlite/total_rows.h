/* The tables that hold what `report` and `ops` say, from the very same analyses. */
#pragma once

#include "export/sqlite/filling.h"

void total_rows_write_operators(struct filling *filling);
/* `ranks`, `findings` and `finding_ranks`. */
void total_rows_write_overview(struct filling *filling);
