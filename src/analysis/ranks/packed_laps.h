/* Laps as bytes. A record is its size, then its kind, then the rest. */
#pragma once

#include "analysis/ranks/laps.h"
#include "base/tape.h"

enum lap_record { RECORD_CALL_KIND, RECORD_LAP, RECORD_TIMING, RECORD_COUNT };

/* Takes all laps. A kind of call comes before its first use, and the device timing last. */
void laps_pack(struct laps *laps, struct tape *tape);
/* A RECORD_LAP, in two parts. The beats are as `laps` made them. They trust nothing. */
void lap_unpack_number(struct lap *lap, struct scanner *in);
bool lap_unpack(struct lap *lap, enum lap_extent extent, struct scanner *in);
