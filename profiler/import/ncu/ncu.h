/* Nsight Compute's figures for a report's launches, as its CSV pages give them. */
#pragma once

#include "profiler/import/reader/roster.h"

/* Names are places in the report's `texts`. */
struct ncu_metric {
    size_t launch; /* an index */
    uint32_t section, name, unit, text;
    uint64_t line;
    double value;
    bool is_number;
};

struct ncu_launch {
    uint32_t number;
    int64_t device;
    string_id kernel;
    double invocations; /* more than 1 in a summary */
};

struct ncu_report {
    struct writer *writer;
    struct roster roster;
    struct intern texts;
    ARRAY_OF(struct ncu_launch) launches;
    ARRAY_OF(struct ncu_metric) metrics; /* in order of launch */
};

/* Whether a metric is the one with this label or name. A page may show "Label (name)". */
bool ncu_metric_is(const struct ncu_report *report, const struct ncu_metric *metric,
                   const char *label, const char *name);

/* Turns the metrics of warp stalls into stall totals. */
void ncu_write_stalls(struct ncu_report *report);
