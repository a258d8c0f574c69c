#pragma once

#include "base/text.h"

/* Bytes that differ between any two builds of this program. */
struct text build_id(void);
