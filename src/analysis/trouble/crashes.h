/* Names the rank that failed first, and not those that then lost it or were ended. */
#pragma once

#include "analysis/findings.h"
#include "analysis/trouble/snapshots.h"

/* Whether there is anything to explain. */
bool crashes_has_failed(const struct source *source, const struct process *process);
/* It keeps quiet about a death that ended a hang. */
void crashes_explain(const struct source *source, const struct snapshots *snapshots, bool hung,
                     struct findings *findings);
