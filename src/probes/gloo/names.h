/* Parts of mangled names. A name spells out the arguments, so a match proves the signature. */
#pragma once

#include "recorder/foreign_call.h"
#include "recorder/symbols.h"

#define GLOO_GROUP "_ZN4c10d16ProcessGroupGloo"
#define GLOO_ASYNC_WORK GLOO_GROUP "9AsyncWork"
#define TENSORS "RSt6vectorIN2at6TensorESaIS3_EE"
#define WAIT_WITH_TIMEOUT "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
#define NULL_TYPE "6detail34intrusive_target_default_null_type"

/* The function behind an interposer. Whoever calls by that name has loaded it. */
#define REAL(symbol)                  \
    ({                                \
        static void *_Atomic real;    \
        symbol_cached(&real, symbol); \
    })
