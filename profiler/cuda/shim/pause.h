/* Brings the job to a stop at which CUPTI can be changed, and measures what that costs it. */
#pragma once

#include "profiler/cuda/shim/devices.h"
#include "profiler/wire/wire.h"

struct pause {
    struct contexts contexts;
    int64_t start_ns, drained_ns;
};

/*
 * Closes the gate and drains the GPU. Gives up once the job has been held for `hold_limit_ns`.
 * Whatever the outcome, call pause_end() next.
 */
enum wire_outcome pause_begin(struct pause *pause, int64_t hold_limit_ns);
/* Lets the job go on, and adds the pause to `cost`. */
void pause_end(const struct pause *pause, struct wire_pause *cost);

/*
 * Pauses the job to detach CUPTI. After a failed attempt it stops recording and tries again, less
 * and less often, until the process exits. Returns when recording stopped, or 0 if CUPTI is still
 * attached.
 */
int64_t pause_and_detach(int64_t hold_limit_ns, struct wire_pause *cost);
