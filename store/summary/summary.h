/*
 * Joins and summaries. The writer runs them once for each window:
 *
 *     timeline_join, summary_of_window, then summary_store
 *
 * A tool loads the stored rows of every window, or runs summary_compute on the detail of a
 * narrower range. Both give the same rows. docs/analysis.md has the definitions.
 */
#pragma once

#include <sqlite3.h>

#include "store/summary/rows.h"
#include "store/timeline.h"
#include "util/error.h"

/*
 * Sorts activities, counters and memory events by time, and spans by start with the enclosing one
 * first. Sets span.parent and activity.launch, and corrects the kind of kernels that are really
 * communication or copies. Joining twice changes nothing.
 */
int timeline_join(struct timeline *timeline, struct error *error);

/* Names a member of struct summary in a mask: SUMMARY_PART(KERNELS) | SUMMARY_PART(STEPS). */
#define SUMMARY_PART(name) (1U << TABLE_##name)

enum summary_table {
    TABLE_DEVICES,
    TABLE_KERNELS,
    TABLE_IDLE,
    TABLE_GAPS,
    TABLE_PATHS,
    TABLE_LAUNCHES,
    TABLE_STEPS,
    TABLE_STEP_KERNELS,
    TABLE_TRANSFERS,
    TABLE_COLLECTIVES,
    TABLE_CALLS,
    TABLE_MEMORY,
    TABLE_CLOCKS,
    TABLE_COUNT,
};

/* Rows with equal keys are merged; their order is undefined. A zeroed summary is empty. */
struct summary {
    ARRAY_OF(struct device_row) devices;
    ARRAY_OF(struct kernel_row) kernels;
    ARRAY_OF(struct idle_row) idle;
    ARRAY_OF(struct gap_row) gaps;
    ARRAY_OF(struct path_row) paths;
    ARRAY_OF(struct launch_row) launches;
    ARRAY_OF(struct step_row) steps;
    ARRAY_OF(struct step_kernel_row) step_kernels;
    ARRAY_OF(struct transfer_row) transfers;
    ARRAY_OF(struct collective_row) collectives;
    ARRAY_OF(struct call_row) calls;
    ARRAY_OF(struct memory_row) memory;
    ARRAY_OF(struct clock_row) clocks;
    struct row_index {
        uint32_t *slots;
        size_t size;
    } indexes[TABLE_COUNT];
};

/* What part of a timeline to summarise, and how. */
struct summary_options {
    int64_t window; /* copied into each device_row */
    /* Busy and idle time are cut at these. An activity counts, whole, if it overlaps them. */
    int64_t start_ns, end_ns;
    /* An import's device is observed between these, by device id - 1. NULL: the timeline holds
     * each device's first and last activity. */
    const struct interval *active_spans;
    /* Counts only the activities that these steps launched, and only their GPU time. */
    const struct step_row *only_steps;
    size_t only_step_count;
    bool without_steps;    /* leaves the step tables alone */
    bool all_windows;      /* the timeline holds every window of a continuous recording */
    const char *step_name; /* spans whose name contains this are the steps; NULL chooses */
    size_t gap_limit;      /* the longest gaps to keep for each device */
};

#define SUMMARY_WHOLE                                                                              \
    ((struct summary_options){.start_ns = INT64_MIN, .end_ns = INT64_MAX, .gap_limit = 200})

/* Merges the summary of a joined timeline into `summary`. */
int summary_compute(struct summary *summary, const struct timeline *timeline,
                    const struct summary_options *options, struct error *error);
void summary_free(struct summary *summary);

/* The SQL that creates the summary tables. The first column of each is window_id. */
const char *summary_schema(void);
/* Summarises the whole of a joined window. */
int summary_of_window(struct summary *summary, int64_t window, const struct timeline *timeline,
                      struct error *error);
/* Inserts a window's rows, inside the caller's transaction. */
int summary_store(sqlite3 *database, int64_t window, const struct summary *summary,
                  struct error *error);
/* Merges the stored rows of the windows from `first` to `last` into `summary`. */
int summary_load(struct summary *summary, sqlite3 *database, unsigned parts, int64_t first,
                 int64_t last, struct error *error);

/* Merges a row into the one with the same key, or adds it. NULL when out of memory. */
void *summary_merge(struct summary *summary, enum summary_table id, const void *row);
/* The row whose key equals that of `row`, or NULL. Invalid once the table has been reordered. */
void *summary_find(const struct summary *summary, enum summary_table id, const void *row);
/* Removes the rows of each device for which keep[id - 1] is false. */
int summary_keep_devices(struct summary *summary, const bool *keep, size_t count,
                         struct error *error);

/* "launch_overhead", ..., then NULL. */
extern const char *const idle_cause_names[CAUSE_COUNT + 1];
const char *idle_cause_name(enum idle_cause cause);
