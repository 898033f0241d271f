#pragma once

#include <stddef.h>

/*
 * Like qsort_r(), but stable, and close to linear for input made of a few ordered runs, as a
 * tracer's buffers are. Without memory for half the items it falls back on qsort_r() itself.
 */
void sort_runs(void *items, size_t count, size_t size,
               int (*compare)(const void *, const void *, void *), void *context);
