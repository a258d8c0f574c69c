/*
 * Looks now and then where the thread that steps is, running or not, so that a finding can name a
 * line. It reads from outside, and the job does nothing for it.
 */
#pragma once

#include "collector/observer.h"
#include "collector/step_fold.h"
#include "collector/watched.h"

/* Borrows both. */
struct observer *glances_open(struct watched *watched, const struct step_fold *fold);
