/*
 * Replays jittered windows over timelines whose busy share is known, and counts how often the 95%
 * interval holds it. The table that it prints is the one in docs/analysis.md.
 */
#include <math.h>
#include <stdio.h>

#include "profiler/import/import.h"
#include "queries/estimate.h"
#include "store/profile.h"
#include "store/summary/intervals.h"
#include "tests/support/scene.h"
#include "tests/support/unit.h"
#include "util/clock.h"
#include "util/random.h"
#include "util/text.h"

#define SEEDS 1000
#define COUNTING_ERROR 1.4 /* two standard errors of a 95% rate over that many seeds */
#define MAX_WINDOWS 100
#define SPACING (4 * SECOND)

/* A pattern of busy time that repeats. If `stretched`, one period fills the whole run. */
struct workload {
    struct intervals busy;
    int64_t period_ns;
    bool stretched;
};

static double busy_share(const struct workload *workload, double per_period, int64_t from,
                         int64_t to)
{
    int64_t period = workload->period_ns, periods = to / period - from / period;

    return ((double)periods * per_period +
            (double)(intervals_measure(&workload->busy, from % period, to % period) -
                     intervals_measure(&workload->busy, to % period, from % period))) /
           (double)(to - from);
}

struct outcome {
    double covered, width;
};

static struct outcome replay(const struct workload *workload, size_t count)
{
    double per_period = (double)intervals_measure(&workload->busy, 0, workload->period_ns);
    struct outcome outcome = {0};

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed * 1000 + count};
        struct window_sample windows[MAX_WINDOWS];
        int64_t phase = workload->stretched ? 0 : random_below(&random, workload->period_ns);
        int64_t now = -SPACING / 2, run;
        struct estimate estimate;
        double scale, truth;

        for (size_t i = 0; i < count; i++) {
            /* Some windows are ten times as long, and followed by longer pauses. */
            int64_t length = (random_below(&random, 5) ? 20 : 200) * MILLISECOND;

            now += SPACING / 2 + random_below(&random, SPACING);
            windows[i] = (struct window_sample){{now, now + length}, (double)length, 0, 0};
            now += 10 * length;
        }
        run = now + random_below(&random, SPACING);
        scale = workload->stretched ? (double)workload->period_ns / (double)run : 1;
        for (size_t i = 0; i < count; i++) {
            int64_t from = phase + (int64_t)((double)windows[i].at.start_ns * scale);
            int64_t to = phase + (int64_t)((double)windows[i].at.end_ns * scale);

            windows[i].share = busy_share(workload, per_period, from, to);
        }
        truth = busy_share(workload, per_period, phase, phase + (int64_t)((double)run * scale));
        windows_weigh(windows, count, (struct interval){0, run});
        estimate = windows_estimate(windows, count);
        outcome.covered += (estimate.low <= truth && truth <= estimate.high) * 100.0 / SEEDS;
        outcome.width += (estimate.high - estimate.low) * 100 / SEEDS;
    }
    return outcome;
}

static void expect_coverage(const char *name, struct workload *workload)
{
    static const size_t counts[] = {3, 10, 30, MAX_WINDOWS};
    /* Even for windows that are all on or all off, an interval must say something. */
    static const double widest[] = {95, 65, 40, 22};
    struct text line = {0};
    bool good = true;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct outcome outcome = replay(workload, counts[i]);

        text_printf(&line, " %.1f%%, %.0f |", outcome.covered, outcome.width);
        good &= outcome.covered >= 95 - COUNTING_ERROR && outcome.width <= widest[i];
    }
    print_message("| %s |%s\n", name, text_string(&line));
    text_free(&line);
    array_free(&workload->busy);
    assert_true(good);
}

static void synthetic_timelines_are_covered(void **state)
{
    static const struct {
        const char *name;
        int64_t period_ns;
    } shapes[] = {{"1 ms cycle", MILLISECOND}, {"1 s cycle", SECOND}, {"one phase", 3600 * SECOND}};
    static const int shares[] = {25, 50, 90};

    (void)state;
    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        for (size_t i = 0; i < COUNT_OF(shares); i++) {
            struct workload workload = {.period_ns = shapes[shape].period_ns,
                                        .stretched = shape == 2};
            char *name = text_format("%d%% busy, %s", shares[i], shapes[shape].name);

            assert_true(intervals_add(&workload.busy, 0, workload.period_ns / 100 * shares[i]));
            expect_coverage(name, &workload);
            free(name);
        }
    }
}

static void real_timelines_are_covered(void **folder)
{
    static const char *const names[] = {"resnet_dataloader", "pageable_copy"};
    struct error error = {0};
    struct store *store = store_open(*folder, &error);

    if (!getenv("STALLSCOPE_SOURCE"))
        fail_msg("run this through ctest, or set STALLSCOPE_SOURCE");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *path = text_format("%s/samples/%s.json.gz", getenv("STALLSCOPE_SOURCE"), names[i]);
        struct import_result imported = {0};
        struct timeline timeline = {0};
        struct workload workload = {0};
        struct profile *profile;

        assert_ok(import_trace(store,
                               &(struct import_request){(const char *[]){path}, .path_count = 1},
                               &imported, &error),
                  &error);
        profile = profile_open(store, imported.name, &error);
        assert_ok(
            profile_load_timeline(profile, WINDOW_ALL, INT64_MIN, INT64_MAX, &timeline, &error),
            &error);
        for (size_t k = 0; k < timeline.activities.count; k++)
            assert_true(intervals_add(&workload.busy, timeline.activities.items[k].start_ns,
                                      timeline.activities.items[k].end_ns));
        workload.period_ns = profile_info(profile)->trace_wall_ns;
        expect_coverage(names[i], &workload);
        profile_free_timeline(&timeline);
        profile_close(profile);
        import_result_free(&imported);
        free(path);
    }
    store_close(store);
}

/* A window of 1 ms whose first `busy` microseconds run a kernel that began before it opened. */
static void window_plant(struct scene *scene, int64_t at, int64_t busy, int64_t slowdown)
{
    if (busy)
        scene_kernel(scene, "work", at - 100, at - 100, at + busy);
    scene_window(scene, at, at + 1000, slowdown);
}

static void windows_stand_for_their_stretch_of_the_run(void **folder)
{
    struct scene scene;
    const json_t *result;

    /* Busy for the first 100 ms, sampled 20 times; then idle for 300 ms, sampled 5 times. */
    scene_begin(&scene, *folder, PROFILE_DUTY_CYCLED);
    for (int64_t i = 0; i < 20; i++)
        window_plant(&scene, 2000 + 5000 * i, 1200, 0);
    for (int64_t i = 0; i < 5; i++)
        window_plant(&scene, 130000 + 60000 * i, 0, 0);
    writer_extend(scene.writer, 400 * MILLISECOND);
    result = scene_ask(&scene, "gpu_busy_verdict", "{}");
    assert_int_equal(int_at(result, "devices.0.active_span_ns"), 25 * MILLISECOND);
    assert_int_equal(int_at(result, "devices.0.busy_ns"), 20 * MILLISECOND);
    assert_true(fabs(number_at(result, "whole_run_estimate.busy_pct") - 25) < 4);
    assert_true(number_at(result, "whole_run_estimate.low_95_pct") < 25);
    assert_string_equal(string_at(result, "verdict"), "host_bound");
    assert_string_equal(string_at(result, "observed_verdict"), "mixed");
    assert_int_equal(int_at(result, "recording.pause_ns"), 25 * MILLISECOND);
    assert_int_equal(int_at(scene_ask(&scene, "idle_gaps", "{}"), "idle_ns"), 5 * MILLISECOND);
    scene_end(&scene);
}

static void doubt_is_stated(void **folder)
{
    static const struct {
        int64_t windows, busy, slowdown;
        const char *verdict, *caveat;
    } cases[] = {
        {2, 1000, 0, "insufficient_data", "few_windows"},
        {8, 1000, 0, "gpu_bound", "few_windows"},
        {40, 1000, 0, "gpu_bound", NULL},
        {10, 250, 0, "host_bound", NULL},
        {40, 600, 200, "host_bound", "tracing_slowdown"},
        {40, 600, 390, "insufficient_data", "tracing_slowdown"},
        {5, 0, 0, "insufficient_data", NULL}, /* the work may lie between the windows */
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        const json_t *result;

        scene_begin(&scene, *folder, PROFILE_DUTY_CYCLED);
        for (int64_t window = 1; window <= cases[i].windows; window++)
            window_plant(&scene, 100000 * window, cases[i].busy, cases[i].slowdown);
        result = scene_ask(&scene, "triage", "{}");
        assert_string_equal(string_at(result, "verdict"), cases[i].verdict);
        assert_int_equal(value_at(result, "could_also_be") != NULL, cases[i].caveat != NULL);
        assert_true(!cases[i].caveat || row_with(result, "caveats", "code", cases[i].caveat));
        scene_end(&scene);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(synthetic_timelines_are_covered),
        scratch_test(real_timelines_are_covered),
        scratch_test(windows_stand_for_their_stretch_of_the_run),
        scratch_test(doubt_is_stated),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
