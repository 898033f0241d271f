/* A seeded generator (SplitMix64) for jitter, thinning and tests. Not for secrets. */
#pragma once

#include "util/hash.h"

struct random {
    uint64_t state; /* any seed */
};

static inline uint64_t random_next(struct random *random)
{
    return hash_u64(random->state += 0x9e3779b97f4a7c15U);
}

/* Uniform in [0, 1). */
static inline double random_unit(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

/* In [0, limit); 0 if limit is not positive. */
static inline int64_t random_below(struct random *random, int64_t limit)
{
    return limit > 0 ? (int64_t)(random_next(random) % (uint64_t)limit) : 0;
}
