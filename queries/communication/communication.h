#pragma once

#include "queries/query.h"

/* Overlap with compute, bandwidth for each kind of collective, and the rank that others wait for.
 */
json_t *communication(struct profile *profile, const struct scope *scope, struct error *error);
