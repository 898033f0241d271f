/* Spreads independent tasks over the processors that this process may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PARALLEL_THREAD_LIMIT 8

/*
 * Calls `task` once with each index below `count`, starting them in order, and returns when all are
 * done. The caller's thread takes part, so it cannot fail: at worst that thread does them all.
 */
void parallel_run(size_t count, void (*task)(void *context, size_t index), void *context);
/* The same if `worthwhile`; otherwise the caller's thread does them all. */
void parallel_run_if(bool worthwhile, size_t count, void (*task)(void *context, size_t index),
                     void *context);
