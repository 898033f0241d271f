#pragma once

#include "queries/query.h"

struct compare_request {
    struct profile *baseline, *profile; /* may be the same */
    struct scope baseline_scope, scope;
    bool gated;
    double fail_over_pct; /* if gated */
};

/* How `profile` differs from `baseline`: for each step where both have steps, else for each call.
 */
json_t *compare_profiles(const struct compare_request *request, struct error *error);
/* Why a result fails its gate, or NULL. */
const char *compare_failure(const json_t *result);
