/* Decodes operators that begin and end close together, with no event made for either. */
#pragma once

#include "model/source.h"
#include "trace/decoder.h"

/* As `next_operators` of a cursor. */
bool whole_operators_decode(struct decoder *decoder, struct whole_operators *out);
