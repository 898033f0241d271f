/* Sets of time: disjoint half-open intervals in order. A zeroed set is empty. */
#pragma once

#include "store/summary/rows.h"
#include "util/array.h"

struct intervals {
    struct interval *items;
    size_t count, capacity;
};

/* Adds an interval that starts no earlier than any added before. False when out of memory. */
bool intervals_add(struct intervals *set, int64_t start_ns, int64_t end_ns);
/* Fills the empty `out` with the time that is in `set` and not in `removed`. */
bool intervals_subtract(struct intervals *out, const struct intervals *set,
                        const struct intervals *removed);
/* The index of the first interval that ends after the time; `count` if none does. */
size_t intervals_after(const struct intervals *set, int64_t time_ns);
/* How much of [start_ns, end_ns) is in the set. */
int64_t intervals_measure(const struct intervals *set, int64_t start_ns, int64_t end_ns);
