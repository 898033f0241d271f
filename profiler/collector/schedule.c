#include "profiler/collector/schedule.h"

#include "util/number.h"

#define AIM 0.85 /* of the limit, since costs are estimates */

/* The allowance: most is for a first stall window, and the rest is let out over a few seconds. */
#define STALL_ALLOWANCE_NS (300 * MILLISECOND)
#define RELEASE_NS (3 * SECOND)
#define FIRST_PAUSE_NS (20 * MILLISECOND)
#define FIRST_STALL_PAUSE_NS (200 * MILLISECOND)
#define FIRST_STALLS_NS SECOND
#define STALL_RETRY_NS (60 * SECOND)

#define SHORTEST_WINDOW_NS (20 * MILLISECOND)
#define ROOMIEST_WINDOW_NS (250 * MILLISECOND)
#define SHORTEST_SETTLE_NS (3 * MILLISECOND)
#define OVERLONG_STEPS 3 /* windows in a row; fewer are a warm-up or a checkpoint */
#define FIRST_HOLD_NS (250 * MILLISECOND)
#define LONGEST_HOLD_NS (4 * SECOND)

/* Past half of the window limit, each wait is this share of the run so far: the rest lasts days. */
#define THRIFT 0.07
#define FAR_NS (INT64_C(1) << 56)

void schedule_init(struct schedule *schedule, const struct schedule_options *options,
                   int64_t now_ns)
{
    *schedule = (struct schedule){
        .options = *options,
        .random = {options->seed},
        .timing.pause_ns = FIRST_PAUSE_NS,
        .stalls.pause_ns = FIRST_STALL_PAUSE_NS,
        .started_ns = now_ns,
        .stalls_resume_ns = now_ns + FIRST_STALLS_NS,
        .step_ns = SHORTEST_WINDOW_NS,
        .hold_limit_ns = FIRST_HOLD_NS,
        .slowdown = 0.3,
    };
}

static int64_t scaled(int64_t ns, double factor)
{
    return (int64_t)((double)ns * factor);
}

/* Two steps and the queue at least. Longer while that costs less than the pauses around it. */
static int64_t window_length(const struct schedule *schedule, const struct schedule_account *kind)
{
    double even_ns = (double)kind->pause_ns / (schedule->slowdown + 0.01);
    int64_t length_ns = even_ns < ROOMIEST_WINDOW_NS ? (int64_t)even_ns : ROOMIEST_WINDOW_NS;

    if (schedule->options.window_ns)
        return schedule->options.window_ns;
    length_ns = max_i64(length_ns / 2, SHORTEST_WINDOW_NS);
    length_ns = max_i64(length_ns, max_i64(scaled(schedule->step_ns, 2.2), schedule->queue_ns));
    return min_i64(length_ns, schedule->options.max_window_ns);
}

/*
 * The job resumes at a driver call, with an empty queue and cold kernels. Observing starts after
 * that has worn off, and a random part of a step later, so that no phase of a step is favoured.
 */
static int64_t settle_length(const struct schedule *schedule)
{
    int64_t longest_ns = schedule->options.window_ns ? schedule->options.window_ns
                                                     : schedule->options.max_window_ns / 2;

    return max_i64(min_i64(schedule->step_ns, longest_ns), SHORTEST_SETTLE_NS);
}

static int64_t cost_expected(const struct schedule *schedule, const struct schedule_account *kind)
{
    int64_t traced_ns = scaled(settle_length(schedule), 1.5) + window_length(schedule, kind);

    return kind->pause_ns + scaled(traced_ns, schedule->slowdown);
}

static bool is_affordable(const struct schedule *schedule, bool stalls, int64_t at_ns)
{
    const struct schedule_account *kind = stalls ? &schedule->stalls : &schedule->timing;
    int64_t run_ns = at_ns - schedule->started_ns, cost_ns = cost_expected(schedule, kind);
    int64_t earned_ns = scaled(run_ns, schedule->options.overhead * AIM);
    double released = ((double)run_ns + RELEASE_NS / 4.0) / (double)(run_ns + RELEASE_NS);
    double share = schedule->options.stall_share;

    /* Until there has been one, its cost is a guess. */
    if (!stalls && !kind->windows)
        return true;
    if (schedule->timing.spent_ns + schedule->stalls.spent_ns + cost_ns >
        SCHEDULE_ALLOWANCE_NS + earned_ns)
        return false;
    if (stalls)
        return !kind->windows ||
               kind->spent_ns + cost_ns <= STALL_ALLOWANCE_NS + scaled(earned_ns, share);
    /* Timing windows get it all while there can be no others. */
    if (share == 0 || (schedule->stalls_failed && at_ns < schedule->stalls_resume_ns))
        return kind->spent_ns + cost_ns <= scaled(SCHEDULE_ALLOWANCE_NS, released) + earned_ns;
    return kind->windows < 2 || kind->spent_ns + cost_ns <=
                                    scaled(SCHEDULE_ALLOWANCE_NS - STALL_ALLOWANCE_NS, released) +
                                        scaled(earned_ns, 1 - share);
}

static int64_t affordable_time(const struct schedule *schedule, bool stalls, int64_t from_ns)
{
    int64_t enough_ns = 0, too_soon_ns = 0;

    while (enough_ns < FAR_NS && !is_affordable(schedule, stalls, from_ns + enough_ns)) {
        too_soon_ns = enough_ns;
        enough_ns = 2 * enough_ns + 100 * MILLISECOND;
    }
    while (enough_ns - too_soon_ns > 10 * MILLISECOND) {
        int64_t middle_ns = (too_soon_ns + enough_ns) / 2;

        *(is_affordable(schedule, stalls, from_ns + middle_ns) ? &enough_ns : &too_soon_ns) =
            middle_ns;
    }
    return from_ns + enough_ns;
}

struct window_plan schedule_plan(struct schedule *schedule, int64_t now_ns)
{
    const struct schedule_options *options = &schedule->options;
    struct window_plan plan = {.at_ns = INT64_MAX, .hold_limit_ns = schedule->hold_limit_ns};
    int64_t gap_ns = options->interval_ns, earliest_ns, stalls_ns = INT64_MAX;

    if (options->window_limit && schedule->attachments >= options->window_limit)
        return plan;
    if (options->window_limit && schedule->attachments >= options->window_limit / 2)
        gap_ns = max_i64(gap_ns, scaled(now_ns - schedule->started_ns, THRIFT));
    earliest_ns = now_ns + gap_ns / 2;
    plan.at_ns = affordable_time(schedule, false, earliest_ns);
    if (options->stall_share > 0 && schedule->had_work)
        stalls_ns =
            affordable_time(schedule, true, max_i64(earliest_ns, schedule->stalls_resume_ns));
    /* When both are affordable, the budget is no guide: go by what each has had. */
    plan.stalls =
        stalls_ns < plan.at_ns ||
        (stalls_ns == plan.at_ns && scaled(schedule->stalls.spent_ns, 1 - options->stall_share) <=
                                        scaled(schedule->timing.spent_ns, options->stall_share));
    plan.at_ns = min_i64(plan.at_ns, stalls_ns);
    plan.at_ns += random_below(&schedule->random, max_i64(gap_ns, (plan.at_ns - now_ns) / 2));
    plan.attach_limit_ns =
        2 * settle_length(schedule) + 2 * plan.hold_limit_ns + SECOND +
        window_length(schedule, plan.stalls ? &schedule->stalls : &schedule->timing);
    return plan;
}

struct wire_window schedule_observe(struct schedule *schedule, const struct window_plan *plan,
                                    int64_t now_ns)
{
    int64_t settle_ns = settle_length(schedule);
    int64_t start_ns = now_ns + settle_ns + random_below(&schedule->random, settle_ns);

    return (struct wire_window){
        .start_ns = start_ns,
        .end_ns = start_ns +
                  window_length(schedule, plan->stalls ? &schedule->stalls : &schedule->timing),
    };
}

/* Estimates rise at once and fall by halves. */
static int64_t estimate_update(int64_t estimate, int64_t measured)
{
    return max_i64(measured, (estimate + measured) / 2);
}

void schedule_charge(struct schedule *schedule, const struct window_plan *plan,
                     const struct window_report *report, int64_t now_ns)
{
    struct schedule_account *kind = report->sampled ? &schedule->stalls : &schedule->timing;
    int64_t cost_ns = report->pause_ns + report->slowdown_ns;

    /* A window on an idle GPU is free, but spending that would crowd windows into idle phases. */
    kind->spent_ns +=
        report->attached && !report->had_work ? max_i64(cost_ns, kind->pause_ns) : cost_ns;
    if (report->gave_up) {
        schedule->hold_limit_ns = min_i64(2 * schedule->hold_limit_ns, LONGEST_HOLD_NS);
        schedule->timing.pause_ns = max_i64(schedule->timing.pause_ns, 2 * report->pause_ns);
    }
    if (report->attached || report->gave_up)
        kind->windows++;
    if (!report->attached)
        return;
    schedule->attachments++;
    if (plan->stalls && (schedule->stalls_failed = !report->sampled))
        schedule->stalls_resume_ns = now_ns + STALL_RETRY_NS;
    /* The first of each kind also loads code, and says little about the next. */
    if (kind->windows > 1 && report->had_work)
        kind->pause_ns = (kind->pause_ns + report->pause_ns) / 2;
    schedule->had_work = report->had_work;
    if (!report->traced_ns || report->dormant)
        return;
    schedule->slowdown =
        (schedule->slowdown + (double)report->slowdown_ns / (double)report->traced_ns) / 2;
    /* Work that was seen to repeat several times settles the matter, whatever came before. */
    schedule->step_ns = 4 * report->step_ns < report->traced_ns
                            ? report->step_ns
                            : estimate_update(schedule->step_ns, report->step_ns);
    if (report->had_work && 2 * report->step_ns > schedule->options.max_window_ns)
        schedule->overlong_steps++;
    else
        schedule->overlong_steps = 0;
    schedule->queue_ns = estimate_update(schedule->queue_ns, report->queue_ns);
    schedule->hold_limit_ns =
        clamp_i64(2 * schedule->queue_ns, schedule->hold_limit_ns, LONGEST_HOLD_NS);
}

bool schedule_steps_too_long(const struct schedule *schedule)
{
    return !schedule->options.window_ns && schedule->overlong_steps >= OVERLONG_STEPS;
}
