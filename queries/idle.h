/* Why a device was idle, and the host code behind each cause. */
#pragma once

#include "queries/places.h"

#define IDLE_PARTS                                                                                 \
    (SUMMARY_PART(DEVICES) | SUMMARY_PART(IDLE) | SUMMARY_PART(GAPS) | SUMMARY_PART(PATHS))

struct cause_total {
    enum idle_cause cause;
    int64_t idle_ns, gaps;
};

/* Fills `totals` largest first, and returns the sum. */
int64_t causes_rank(const struct query *query, struct cause_total totals[CAUSE_COUNT]);

/* Idle rows of one cause that look alike, with the ids of the largest. */
struct culprit {
    int64_t idle_ns;
    const struct idle_row *row;
};

/* Finds up to `limit` of a cause's largest culprits, and returns how many. */
size_t culprits_rank(struct places *places, enum idle_cause cause, struct culprit *out,
                     size_t limit);
/* Loads the few frames that say where a host span was, and returns the program's own, or 0. */
uint32_t culprit_load(struct places *places, int64_t path, int64_t stack, struct place *out);

/* A clause that says what the GPU waited for, and the usual change. */
const char *cause_meaning(enum idle_cause cause);
const char *cause_remedy(enum idle_cause cause);
/* Adds the caveats that any reading of idle causes needs. */
void idle_caveats(struct query *query);

/* `only` keeps the listed gaps to one cause; CAUSE_COUNT lists all. */
json_t *idle_gaps(struct profile *profile, const struct scope *scope, enum idle_cause only,
                  struct error *error);
