/* Whose recording a directory is, from the small JSON files in it. */
#pragma once

#include "import/ascend/capture.h"
#include "import/importer.h"

/*
 * Gives the capture its feed, and fills in the process. Recordings that torch_npu made of one
 * process share a feed. `root` may be NULL. Gives whether this recording is the feed's first.
 */
bool identity_read(struct capture *capture, struct intake *intake, const char *root,
                   const char *path);
/* A value of torch_npu's metadata, from its file or from a database. */
void identity_take_metadata(struct capture *capture, const struct json_member *member);
