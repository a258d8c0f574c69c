/* Makes findings of the summaries' claims. Only the family that has one worst is read again. */
#pragma once

#include "analysis/summary/summaries.h"

/* Does what memory_survey() does for the selection's ranks. The summaries must be of all time. */
void memory_claims_settle(const struct summaries *summaries, const struct selection *selection,
                          struct findings *findings);
