/* Kernel time by name and by family. */
#pragma once

#include "queries/query.h"
#include "store/summary/names.h"

/* Whether an activity of this kind counts as kernel time. Copies, memsets and whole graphs do not.
 */
static inline bool is_kernel(int64_t kind)
{
    return kind == ACTIVITY_KERNEL || kind == ACTIVITY_COMMUNICATION ||
           kind == ACTIVITY_RENDER_STAGE;
}

/*
 * Fills out->kernels with one row for each kernel name in scope, over all devices, largest first,
 * and returns their time. A row's kind is communication if most of its time is. Needs KERNELS.
 */
int64_t kernels_rank(struct query *query, struct summary *out);
enum kernel_family kernel_row_family(const struct query *query, const struct kernel_row *row);
/* Fails the query with a message for a `kernel` argument that matched nothing. */
void kernel_refuse(struct query *query);

enum kernel_grouping {
    KERNELS_BY_NAME,
    KERNELS_BY_FAMILY
};

json_t *top_kernels(struct profile *profile, const struct scope *scope,
                    enum kernel_grouping grouping, struct error *error);
