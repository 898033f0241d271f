/* The controller, against simulated jobs whose windows cost what the test says. */
#include "tests/support/unit.h"

#include "profiler/collector/schedule.h"
#include "util/number.h"

struct job_model {
    int64_t pause_ns, stall_pause_ns, step_ns;
    double slowdown;
    bool refuses_stalls, never_pauses, dormant;
};

struct outcome {
    int64_t windows, stall_windows, cost_ns, last_length_ns, last_at_ns;
    int64_t worst_excess_ns; /* over the limit and the allowance, at any time */
};

static const struct schedule_options defaults = {.overhead = 0.01,
                                                 .stall_share = 0.5,
                                                 .max_window_ns = 2 * SECOND,
                                                 .interval_ns = 100 * MILLISECOND};

static struct outcome simulate(const struct schedule_options *options, const struct job_model *job,
                               int64_t run_ns)
{
    struct outcome outcome = {.worst_excess_ns = INT64_MIN};
    struct schedule schedule;
    struct window_plan plan;
    int64_t now_ns = 0;

    schedule_init(&schedule, options, 0);
    while ((plan = schedule_plan(&schedule, now_ns)).at_ns < run_ns) {
        struct wire_window window = schedule_observe(&schedule, &plan, plan.at_ns);
        struct window_report report = {.pause_ns = plan.hold_limit_ns, .gave_up = true};

        assert_true(plan.at_ns >= now_ns);
        assert_true(window.end_ns - plan.at_ns < plan.attach_limit_ns);
        if (!job->never_pauses) {
            report = (struct window_report){.attached = true, .had_work = true};
            report.sampled = plan.stalls && !job->refuses_stalls;
            report.traced_ns = window.end_ns - plan.at_ns;
            report.pause_ns = report.sampled ? job->stall_pause_ns : job->pause_ns;
            report.slowdown_ns = (int64_t)(job->slowdown * (double)report.traced_ns);
            report.step_ns = min_i64(job->step_ns, report.traced_ns);
        }
        if (job->dormant)
            report = (struct window_report){.attached = true,
                                            .dormant = true,
                                            .traced_ns = report.traced_ns,
                                            .step_ns = report.traced_ns};
        now_ns = plan.at_ns + report.traced_ns + report.pause_ns;
        schedule_charge(&schedule, &plan, &report, now_ns);
        outcome.windows++;
        outcome.stall_windows += report.sampled;
        outcome.cost_ns += report.pause_ns + report.slowdown_ns;
        outcome.last_length_ns = window.end_ns - window.start_ns;
        outcome.last_at_ns = plan.at_ns;
        outcome.worst_excess_ns =
            max_i64(outcome.worst_excess_ns, outcome.cost_ns - SCHEDULE_ALLOWANCE_NS -
                                                 (int64_t)(options->overhead * (double)now_ns));
    }
    return outcome;
}

static void cost_stays_under_the_limit_and_near_it(void **state)
{
    static const struct job_model jobs[] = {
        {15 * MILLISECOND, 150 * MILLISECOND, MILLISECOND, 0, false, false, false},
        {15 * MILLISECOND, 150 * MILLISECOND, 50 * MICROSECOND, 0.7, false, false, false},
        {60 * MILLISECOND, 200 * MILLISECOND, 300 * MILLISECOND, 0.05, false, false, false},
        {15 * MILLISECOND, 0, MILLISECOND, 0.1, true, false, false},
    };
    struct schedule_options options = defaults;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        for (options.seed = 0; options.seed < 8; options.seed++) {
            struct outcome outcome = simulate(&options, &jobs[i], 3600 * SECOND);

            assert_true(outcome.worst_excess_ns <= 0);
            assert_in_range(outcome.cost_ns, 25 * SECOND, 36 * SECOND);
            assert_true(jobs[i].refuses_stalls || outcome.stall_windows > 20);
            assert_true(outcome.last_length_ns >= 2 * jobs[i].step_ns);
        }
}

static void a_five_second_program_gets_timings_and_stalls(void **state)
{
    struct job_model job = {
        15 * MILLISECOND, 250 * MILLISECOND, MILLISECOND, 0.02, false, false, false};
    struct schedule_options options = defaults;

    (void)state;
    for (options.seed = 0; options.seed < 100; options.seed++) {
        struct outcome outcome = simulate(&options, &job, 5 * SECOND);

        assert_true(outcome.windows >= 5);
        assert_int_equal(outcome.stall_windows, 1);
        assert_true(outcome.worst_excess_ns <= 0);
    }
}

static void failed_attempts_are_paid_for_too(void **state)
{
    struct outcome outcome =
        simulate(&defaults, &(struct job_model){.never_pauses = true}, 7200 * SECOND);

    (void)state;
    assert_true(outcome.windows > 5);
    assert_true(outcome.worst_excess_ns <= 0);
}

static void an_idle_job_gets_no_more_or_longer_windows(void **state)
{
    struct outcome outcome =
        simulate(&defaults, &(struct job_model){.dormant = true}, 600 * SECOND);

    (void)state;
    assert_in_range(outcome.windows, 50, 300);
    assert_true(outcome.last_length_ns < 100 * MILLISECOND);
}

static void a_window_limit_is_spread_over_days(void **state)
{
    struct job_model job = {
        15 * MILLISECOND, 150 * MILLISECOND, MILLISECOND, 0, false, false, false};
    struct schedule_options options = defaults;
    struct outcome outcome;

    (void)state;
    options.window_limit = 234;
    outcome = simulate(&options, &job, 365 * (86400 * SECOND));
    assert_int_equal(outcome.windows, 234);
    assert_true(outcome.last_at_ns > 3 * (86400 * SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cost_stays_under_the_limit_and_near_it),
        cmocka_unit_test(a_five_second_program_gets_timings_and_stalls),
        cmocka_unit_test(failed_attempts_are_paid_for_too),
        cmocka_unit_test(an_idle_job_gets_no_more_or_longer_windows),
        cmocka_unit_test(a_window_limit_is_spread_over_days),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
