/* A directory may hold the files of many jobs, which must not pass for the ranks of one. */
#pragma once

#include "import/intake.h"

/*
 * Drops one importer's feeds but for its newest launch, with a note. Other tools may have recorded
 * that launch at other times. Only for a finished intake.
 */
void launches_keep_newest(struct intake *intake, const struct importer *importer);
