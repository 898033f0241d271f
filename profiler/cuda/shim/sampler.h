/*
 * Stall samples: CUPTI's PC sampling in continuous mode, on at most one context of each device.
 * Every failure becomes a notice, and tracing goes on without samples.
 */
#pragma once

#include "profiler/cuda/shim/libraries.h"

/*
 * After activities are enabled. With `started`, the gate must be closed, here and when finishing;
 * without, this must be called while the context is being created, and it samples from then on.
 */
void sampler_add(CUcontext context, uint32_t ordinal, uint32_t factor, bool started);
/* Sends the samples so far. The job may be running. */
void sampler_collect(void);
/* Sends the rest and stops, for one context as it is destroyed, or for all. */
void sampler_remove(CUcontext context);
void sampler_finish(void);
/* Whether sampling was refused in a way that will not change. */
bool sampler_refused(void);
