/* Turns a finished feed into the events that a recording would have given. */
#pragma once

#include "import/intake.h"
#include "model/source.h"

struct cursor *replay_open(struct feed *feed);
