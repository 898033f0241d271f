/* Achieved arithmetic and memory rates of operators whose shapes say how much work they do. */
#pragma once

#include "queries/query.h"

/* GPU time for each device, operator and set of arguments. Starts zeroed. */
struct operators {
    struct intern keys;
    ARRAY_OF(struct operator_total) totals;
};

/* Needs PATHS and LAUNCHES. It takes every kernel of an operator, whatever the kernel filter. */
void operators_load(struct query *query, struct operators *operators);
void operators_free(struct operators *operators);
/* Sets `operator`: its shapes and, where they allow, its rates and their share of the peak. */
void operator_report(struct query *query, const struct operators *operators, json_t *row,
                     int64_t device, string_id name, string_id attributes);
