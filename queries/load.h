/* What the files behind query_begin() share. */
#pragma once

#include "queries/query.h"

#define STEP_PARTS (SUMMARY_PART(STEPS) | SUMMARY_PART(STEP_KERNELS))

/* Merges the stored rows of the windows from `first` to `last`. */
bool stored_load(struct query *query, struct summary *into, unsigned parts, int64_t first,
                 int64_t last);
/* Summarises what touches `range` in the window that the options name. */
void detail_load(struct query *query, struct summary *into, struct interval range,
                 const struct summary_options *options);
/* Fills the query's step tables with the steps in scope. A range cuts those that it does not hold.
 */
void steps_choose(struct query *query, unsigned parts);
