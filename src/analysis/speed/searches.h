/* The searches for faults, in the order in which they run. Each takes its own out of the sheet. */
#pragma once

#include "analysis/speed/fault.h"
#include "analysis/speed/stages.h"

void find_stalls(struct faults *faults, struct pace *pace);
void find_stragglers(struct faults *faults, struct pace *pace, const struct stages *stages);
void find_slow_links(struct faults *faults, const struct pace *pace);
void find_shift(struct faults *faults, struct pace *pace);
void find_heavy_stages(struct faults *faults, struct pace *pace, const struct stages *stages);
void find_uneven_work(struct faults *faults, struct pace *pace, const struct stages *stages);
/* Of the time that `faults` do not explain. */
void find_host_costs(struct faults *faults, const struct pace *pace);
