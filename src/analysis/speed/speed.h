/* Why the job is slower than it could be, and by how much. */
#pragma once

#include "analysis/findings.h"
#include "analysis/ranks/pace.h"

struct speed {
    struct pace pace; /* of all ranks together, whichever were selected */
    double slowdown;  /* -1 if there are too few steps to tell */
};

/* Adds the findings that concern the selected ranks, and notes on what could not be judged. */
void speed_judge(struct speed *speed, struct source *source, const struct selection *selection,
                 struct findings *findings);
void speed_free(struct speed *speed);
/* Whether a step of one rank is the same stretch of work as that of another. */
bool speed_steps_are_alike(const struct pace *pace);
