#pragma once

#include "queries/query.h"

enum timeline_side {
    TIMELINE_GPU,
    TIMELINE_HOST,
    TIMELINE_BOTH,
};

/* What ran in the scope, in order, leaving out anything shorter than `shortest_ns`. A scope with
 * no end gets one a few hundred events after its start. */
json_t *timeline_list(struct profile *profile, const struct scope *scope, enum timeline_side side,
                      int64_t shortest_ns, struct error *error);
