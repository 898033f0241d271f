#pragma once

#include "queries/query.h"

/* Copies by direction and kind of memory, and allocations where they were recorded. */
json_t *memory_transfers(struct profile *profile, const struct scope *scope, struct error *error);
