/*
 * Builds a profile from the messages of a job's processes, live or saved. It needs nothing but the
 * messages: addresses have already been resolved. It trusts none of them.
 */
#pragma once

#include "profiler/wire/wire.h"
#include "store/writer.h"

struct assembler;

/* What one duty-cycled window found out about the job, and cost it. */
struct window_report {
    bool attached, sampled; /* in any process */
    bool gave_up;           /* some process could not be paused in time */
    bool dormant;           /* the GPU got no work, in the window or since the last */
    bool had_work;          /* enough for stall samples to be worth taking */
    int64_t pause_ns, slowdown_ns, traced_ns; /* of the process that paid most */
    int64_t step_ns;                          /* the job's work repeats no sooner than this */
    int64_t queue_ns;                         /* the longest that a launch waited for the GPU */
};

struct assembler_totals {
    uint64_t processes, windows, activities, stall_samples;
    int64_t cost_ns, longest_pause_ns;
};

/* `message` is the WIRE_RUN message. */
struct assembler *assembler_create(struct writer *writer, const struct wire_message *message,
                                   struct error *error);
void assembler_destroy(struct assembler *assembler);

/* `source` numbers the process from 1; the collector's own messages have 0. */
int assembler_feed(struct assembler *assembler, uint32_t source, const struct wire_message *message,
                   struct error *error);
/* Commits what is left. The writer is still to be finished. */
int assembler_finish(struct assembler *assembler, struct error *error);

/* Of the last WIRE_WINDOW. */
const struct window_report *assembler_report(const struct assembler *assembler);
const struct assembler_totals *assembler_totals(const struct assembler *assembler);
