/* Puts a hang into words: who holds up whom, in which call, and every stack. */
#pragma once

#include "analysis/findings.h"
#include "analysis/trouble/snapshots.h"

#define ADVICE_FOR_SILENCE                                                                      \
    "Check whether that node is down, frozen or cut off from this directory. If its files are " \
    "still on their way, read the run again."

/* Whether it added a finding. That then takes over the snapshots' stacks. */
bool hangs_explain(struct snapshots *snapshots, struct findings *findings);
/* Names the call in the finding's own fields. */
void finding_set_call(struct finding *finding, const struct seen_call *call);
