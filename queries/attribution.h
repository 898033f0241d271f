/* Which host code launched the GPU's work. */
#pragma once

#include "queries/query.h"

enum attribution_grouping {
    BY_STACK,
    BY_OPERATOR,
    BY_MODULE,
    BY_RANGE
};

/* `full_paths` keeps every frame. */
json_t *kernel_attribution(struct profile *profile, const struct scope *scope,
                           enum attribution_grouping grouping, bool full_paths,
                           struct error *error);
