#include "probes/heap/sampler.h"

#include "base/clock.h"

#define LN_2 0.6931471805599453

__thread int64_t sampler_bytes_left;
static __thread uint64_t state;

/* SplitMix64 */
static uint64_t next_random(void)
{
    uint64_t bits = state += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

/* Exponentially distributed. The logarithm is a short series, since libm is not linked. */
static int64_t next_distance(void)
{
    uint64_t bits = next_random() | 1;
    int zeros = __builtin_clzll(bits);
    double mantissa = (double)(bits << zeros >> 11) * 0x1p-52; /* from 1 to 2 */
    double z = (mantissa - 1) / (mantissa + 1), square = z * z;
    double logarithm = 2 * z * (1 + square * (1.0 / 3 + square * (1.0 / 5 + square / 7)));
    return (int64_t)(((zeros + 1) * LN_2 - logarithm) * SAMPLE_BYTES) + 1;
}

/* Each sample point that falls in the block counts for the mean distance, which is unbiased. */
uint64_t sampler_draw(void)
{
    if (!state) {
        state = (uint64_t)clock_ns(CLOCK_MONOTONIC) ^ (uintptr_t)&state;
        sampler_bytes_left += next_distance();
    }
    uint64_t weight = 0;
    for (; sampler_bytes_left < 0; sampler_bytes_left += next_distance())
        weight += SAMPLE_BYTES;
    return weight;
}
