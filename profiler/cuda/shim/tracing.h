/* Attaches and detaches CUPTI, and records the job's calls into the driver meanwhile. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tracing_options {
    bool wants_code;     /* stall samples will be taken */
    uint32_t new_factor; /* if not 0, sample each context from its creation */
    bool needs_gate;     /* a call that went around the gate makes detaching unsafe */
};

/*
 * Only while no thread is inside the driver, or before the driver has started. False if CUPTI is
 * refused or taken; a notice then says why.
 */
bool tracing_attach(const struct tracing_options *options);
/* Only while no thread is inside the driver and the GPU is idle. */
void tracing_detach(void);
/* Stops recording what starts from now on, and returns the time. CUPTI stays attached. */
int64_t tracing_mute(void);
/* A time before which every submission has been recorded. */
int64_t tracing_settled_ns(void);
