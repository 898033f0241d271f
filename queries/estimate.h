/* Estimates a share of a whole run from the windows that sampled it. */
#pragma once

#include <stddef.h>

#include "store/summary/rows.h"

/* One window. The caller fills all but `weight`. */
struct window_sample {
    struct interval at;
    double observed_ns;
    double share; /* from 0 to 1 */
    double weight;
};

/* Shares from 0 to 1, with a 95% interval. */
struct estimate {
    double value, low, high;
    double least, most; /* in any one window */
};

/* Gives each window, in order of time, the stretch of `run` that is nearer to it than to another.
 */
void windows_weigh(struct window_sample *windows, size_t count, struct interval run);
/* Of at least one weighed window. */
struct estimate windows_estimate(const struct window_sample *windows, size_t count);
