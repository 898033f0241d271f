/* The job's devices and contexts, as the worker sees them. */
#pragma once

#include "profiler/cuda/gate/gate.h"
#include "profiler/cuda/shim/libraries.h"

struct contexts {
    size_t count;
    struct context {
        CUcontext handle;
        CUdevice ordinal;
        size_t free_bytes;
    } items[GATE_CONTEXT_LIMIT];
};

/* Any thread may note that a device has work. */
void devices_note(uint32_t ordinal);
/* Describes to the collector each device that has had work since the last call. */
void devices_announce(void);
bool devices_in_use(void);

/*
 * With the gate closed: waits until the GPU has finished what the job gave it, and lists the live
 * contexts. False at the deadline or after an error. It never blocks inside the driver.
 */
bool contexts_drain(struct contexts *contexts, int64_t deadline_ns);
