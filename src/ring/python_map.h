/* Where a process keeps its Python frames, so that the collector can read them from outside. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct python_map {
    _Atomic uint32_t ready;
};
