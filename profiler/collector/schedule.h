/*
 * Decides when a job's windows open and how long they last, so that what they cost stays within a
 * share of the run. It is arithmetic alone: the caller supplies the times.
 *
 *     schedule_init; then for each window: schedule_plan, schedule_observe, schedule_charge
 */
#pragma once

#include "profiler/collector/assembler.h"
#include "util/clock.h"
#include "util/random.h"

#define SCHEDULE_ALLOWANCE_NS (500 * MILLISECOND)
/* Each time CUPTI 13.0 attaches, it leaks about this much device and host memory together. */
#define SCHEDULE_GROWTH_BYTES ((int64_t)700 << 10)

struct schedule_options {
    double overhead;       /* the share of the run that windows may cost */
    double stall_share;    /* of that, for windows with stall samples */
    int64_t window_ns;     /* a fixed length, or 0 to follow the job */
    int64_t max_window_ns; /* when following it */
    int64_t interval_ns;   /* the least mean time between windows */
    int64_t window_limit;  /* attachments in the whole run; 0 for no limit */
    uint64_t seed;
};

struct window_plan {
    int64_t at_ns; /* INT64_MAX: no more windows */
    bool stalls;
    int64_t hold_limit_ns, attach_limit_ns;
};

/* The windows of one kind. */
struct schedule_account {
    int64_t spent_ns;
    int64_t pause_ns; /* expected of the next */
    int64_t windows;
};

struct schedule {
    struct schedule_options options;
    struct random random;
    struct schedule_account timing, stalls;
    int64_t started_ns, stalls_resume_ns, attachments, overlong_steps;
    int64_t step_ns, queue_ns, hold_limit_ns;
    double slowdown; /* the share of traced time that tracing adds */
    bool had_work, stalls_failed;
};

/* `now_ns` is when the job first gave the GPU work. */
void schedule_init(struct schedule *schedule, const struct schedule_options *options,
                   int64_t now_ns);
struct window_plan schedule_plan(struct schedule *schedule, int64_t now_ns);
/* The stretch to observe, now that every process has attached. */
struct wire_window schedule_observe(struct schedule *schedule, const struct window_plan *plan,
                                    int64_t now_ns);
void schedule_charge(struct schedule *schedule, const struct window_plan *plan,
                     const struct window_report *report, int64_t now_ns);
/* Whether two of the job's steps are longer than the longest window. */
bool schedule_steps_too_long(const struct schedule *schedule);
