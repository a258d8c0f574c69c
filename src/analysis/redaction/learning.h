/* Finds the words that give a run away, so that they are known wherever they turn up. */
#pragma once

#include "analysis/redaction/pseudonyms.h"
#include "model/source.h"

/* Hosts are numbered in the order of their ranks. */
void learn_from_source(struct pseudonyms *pseudonyms, const struct source *source);
/* The names and the owner of where it is kept. Its hosts take in those of other attempts. */
void learn_from_directory(struct pseudonyms *pseudonyms, const struct source *source,
                          const char *path);
