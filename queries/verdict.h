/* What limits a device: the rule, and how far sampling and tracing let it be trusted. */
#pragma once

#include "queries/query.h"

enum verdict {
    VERDICT_COMMUNICATION_BOUND,
    VERDICT_TRANSFER_BOUND,
    VERDICT_HOST_BOUND,
    VERDICT_DEPENDENCY_BOUND,
    VERDICT_GPU_BOUND,
    VERDICT_MIXED,
    VERDICT_NO_GPU_ACTIVITY,
    VERDICT_INSUFFICIENT_DATA,
};

const char *verdict_name(enum verdict verdict);

/* The sum of one device's rows. For 0: of every device that did any work, or of all if none did. */
struct device_row device_total(struct query *query, int64_t device);

/* Takes out of the summary the devices that such a sum leaves out. */
void devices_drop_unused(struct query *query);

/* Sets the top-level verdict, the split behind it and their caveats. Needs DEVICES. */
enum verdict verdict_report(struct query *query);
/* Adds a caveat if some of the total's activities have no launch record. */
void caveat_unlaunched(struct query *query, const struct device_row *total);

json_t *gpu_busy_verdict(struct profile *profile, const struct scope *scope, struct error *error);
