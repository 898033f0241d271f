/* Steps: which of them count, how long they take, and what is different in the slow ones. */
#pragma once

#include "queries/query.h"

enum step_state {
    STEP_COUNTED,
    STEP_PARTIAL,
    STEP_WARM_UP
};

/* A step's time on its device: its own work, and the gaps that its work ends. */
int64_t step_gpu_ns(const struct step_row *step);
int64_t step_idle_ns(const struct step_row *step);

/*
 * An enum step_state for each of query->summary.steps, for the caller to free; NULL after a
 * failure. Warm-up steps are those at the start that are clearly slower than the rest.
 */
uint8_t *steps_classify(struct query *query, bool include_warm_up);

/* Sorts the values, and returns the one at that percentile by nearest rank; 0 if there is none. */
int64_t percentile_of(int64_t *values, size_t count, int percentile);
/* Sets `key` to the count of counted steps and their median times. */
void steps_summarise(struct query *query, const uint8_t *states, const char *key);

/* step_outliers.c: sets `outliers`. Needs STEP_KERNELS. */
void outliers_report(struct query *query, const uint8_t *states);
/* step_serving.c: sets `phases` and `batch_sizes` if the steps are an LLM server's batches. */
void serving_report(struct query *query, const uint8_t *states);

json_t *step_breakdown(struct profile *profile, const struct scope *scope, bool include_warm_up,
                       struct error *error);
