/*
 * Looks now and then where the thread that steps is, running or not, so that a finding can name a
 * line. It reads from outside, and the job does nothing for it.
 */
#pragma once

#include "collector/observer.h"
#include "collector/watched.h"
#include "model/step_fold.h"

/* Borrows both. */
struct observer *glances_open(struct watched *watched, const struct step_fold *fold);
