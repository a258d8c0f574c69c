/*
 * The moments at which a calm collector wakes. A wake-up costs more than most of the work, so all
 * that can wait is done on a beat, for all processes at once.
 */
#pragma once

#include "base/clock.h"
#include "base/text.h"

#define BEAT_NS (40 * NS_PER_MS)

/* Each period has one beat. It is anywhere in it, or glances could keep time with the steps. */
static inline int64_t beat_of_period(int64_t period)
{
    uint64_t chance = hash_mix(hash_mix(0, (uint64_t)period), (uint64_t)period);
    return period * BEAT_NS + (int64_t)(chance % BEAT_NS);
}

static inline int64_t beat_after(int64_t ns)
{
    int64_t beat_ns = beat_of_period(ns / BEAT_NS);
    return beat_ns > ns ? beat_ns : beat_of_period(ns / BEAT_NS + 1);
}

/* The beat of the period that `pause_ns` leads to, but at least the next. */
static inline int64_t beat_in(int64_t now_ns, int64_t pause_ns)
{
    int64_t beat_ns = beat_of_period((now_ns + pause_ns) / BEAT_NS);
    return beat_ns > now_ns ? beat_ns : beat_after(now_ns);
}
