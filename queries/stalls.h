/* Stall samples, grouped and ranked. */
#pragma once

#include "queries/query.h"
#include "queries/stall_reasons.h"

enum stall_grouping {
    STALLS_BY_REASON,
    STALLS_BY_KERNEL,
    STALLS_BY_LINE,
    STALLS_BY_INSTRUCTION
};

/* Fields that the grouping ignores are 0. */
struct stall_place {
    int64_t kernel, reason, file, line, code, offset, instruction;
};

/* One reason of a group; or, for a group that is a reason, one kernel. */
struct stall_part {
    struct stall_place place;
    double samples, not_issued;
    size_t group;
};

struct stall_group {
    double samples, not_issued;
    const struct stall_part *parts; /* largest first */
    size_t part_count;
    bool thinned; /* its samples are estimates */
};

struct stalls {
    ARRAY_OF(struct stall_group) groups; /* largest first */
    ARRAY_OF(struct stall_part) parts;
    double samples;
    bool filtered; /* the kernel argument left some out */
};

/* Loads the samples in scope into a zeroed `stalls`. Reasons and kernels come from exact totals. */
void stalls_load(struct query *query, enum stall_grouping grouping, struct stalls *stalls);
void stalls_free(struct stalls *stalls);
/* A group's largest reason that is a stall, else its largest. */
const struct stall_part *stall_leader(const struct query *query, const struct stall_group *group);
/* Whether samples only stand for ratios, so that their counts mean nothing. */
bool stalls_are_ratios(const struct query *query);

json_t *top_stalls(struct profile *profile, const struct scope *scope, enum stall_grouping grouping,
                   struct error *error);
