/* What msprof's --analyze writes about one rank's collectives. */
#pragma once

#include "export/msprof/survey.h"

/* communication.json: each call's time, and how much of it was a wait for the last member. */
int prof_write_communication(const char *path, const struct msprof_survey *survey,
                             struct error *err);
/* communication_matrix.json: the bytes and time of each send. */
int prof_write_communication_matrix(const char *path, const struct msprof_survey *survey,
                                    struct error *err);
