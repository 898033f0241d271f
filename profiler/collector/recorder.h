/* Runs a command under the CUDA profiler and collects its profile. */
#pragma once

#include "profiler/collector/schedule.h"

struct recorder_options {
    char *const *command;
    const char *name;        /* NULL: made from the command */
    const char *events_path; /* also save the events here; may be NULL */
    bool full, python_frames;
    uint32_t factor;
    double rows_per_second; /* 0 keeps all */
    struct schedule_options schedule;
};

struct recorder_result {
    bool ran;   /* the command was started, and has ended */
    int status; /* as from waitpid */
    char *name; /* the profile's; the caller frees it */
    int64_t wall_ns;
    struct assembler_totals totals;
};

/*
 * Once the command has started, a failure stops the recording but not the command: this still waits
 * for it. `result` starts zeroed.
 */
int recorder_run(struct store *store, const struct recorder_options *options,
                 struct recorder_result *result, struct error *error);
