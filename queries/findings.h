/* What triage looks for. docs/analysis.md gives each finding's formula. */
#pragma once

#include "queries/idle.h"
#include "queries/verdict.h"
#include "util/text.h"

/* A finding must be worth this share of the active span. */
#define SIGNIFICANT_SHARE 0.05

struct finding {
    const char *cause;
    int64_t recoverable_ns; /* an upper bound */
    struct text summary;    /* the evidence */
    const char *fix;
    struct text next; /* a tool and its own arguments */
    int64_t kernel;   /* the name of the one that it is mostly about, or 0 */
};

struct findings {
    struct query *query;
    struct device_row total;
    const uint8_t *step_states;
    ARRAY_OF(struct finding) all;
    struct finding discarded; /* takes the text of one that could not be added */
};

/* Adds a finding, for the caller to describe before it adds another. */
struct finding *finding_add(struct findings *findings, const char *cause, int64_t recoverable_ns,
                            const char *fix, const char *next);
bool is_significant(const struct findings *findings, int64_t ns, double share);

/* Idle causes, and copies and communication that nothing hides. */
void timeline_findings(struct findings *findings);
/* Kernels that could be faster, and clocks. */
void device_findings(struct findings *findings);

json_t *triage(struct profile *profile, const struct scope *scope, struct error *error);
