/*
 * The state that the shim's parts share. One worker thread talks to the collector and drives CUPTI;
 * the job's threads only record, and ask the worker to get out of their way.
 */
#pragma once

#include <stdatomic.h>

#include "profiler/cuda/gate/gate.h"

struct shim {
    const struct gate *gate; /* NULL if it was not preloaded, or the job goes around it */
    atomic_bool off;         /* for good: a forked child, or there is no collector */
    atomic_bool recording;   /* calls and ranges are being recorded */
    atomic_uint epoch;       /* counts windows */

    /* Set by the worker. */
    atomic_bool engaged; /* from before attaching until after detaching */
    atomic_bool stuck;   /* an attempt to detach failed: do not wait for the next */

    /* Set by the job's threads. */
    atomic_uint interrupting; /* so many are waiting for the window to end */
    atomic_bool exiting;
    atomic_bool yielded;   /* to another tool: detach, and never attach again */
    atomic_bool abandoned; /* another tool got in while CUPTI was attached: touch it no more */
    atomic_bool bypassed;  /* a call went around the gate, so closing it proves nothing */
};

extern struct shim shim;

/*
 * Makes the shim finish before every exit handler registered so far, CUPTI's among them. The gate
 * sees to that when the main thread exits; this is for the other threads.
 */
bool shim_precede_exit_handlers(void);

static inline bool shim_should_stop(void)
{
    return shim.exiting || shim.yielded;
}
