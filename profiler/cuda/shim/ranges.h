/*
 * NVTX ranges. The shim is NVTX's tool itself, rather than CUPTI, so that it also knows the ranges
 * that were opened between windows.
 */
#pragma once

#include "profiler/cuda/shim/threads.h"

/* Sends the thread's open ranges, if this window has not seen them. Returns the innermost's id. */
uint64_t ranges_announce(struct job_thread *thread);
void ranges_announce_all(void);
