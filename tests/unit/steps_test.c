#include "tests/support/scene.h"
#include "tests/support/unit.h"
#include "util/text.h"

/* Launches three kernels of 1 ms each, after `pause` of loading. Returns when the GPU is done. */
static int64_t step_plant(struct scene *scene, enum span_kind kind, const char *name, int number,
                          int64_t at, int64_t pause)
{
    static const char *const kernels[] = {"embed", "matmul", "loss"};
    char *label = name ? text_format(name, number) : NULL;

    scene_span(scene, SPAN_OPERATOR, "next_batch", at + 1, at + pause - 10);
    for (int64_t i = 0; i < 3; i++)
        scene_kernel(scene, kernels[i], at + pause + 10 * i, at + pause + 1000 * i,
                     at + pause + 1000 * (i + 1));
    if (label)
        scene_span(scene, kind, label, at, at + pause + 3000);
    free(label);
    return at + pause + 3000;
}

static void work_belongs_to_the_step_that_launched_it(void **folder)
{
    struct scene scene;
    const json_t *result;

    /* The host launches all three steps before the GPU has finished the first. */
    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int64_t i = 0; i < 3; i++) {
        char name[] = {'S', '#', (char)('5' + i), 0};

        scene_span(&scene, SPAN_STEP, name, 100 * i, 100 * i + (i == 2 ? 9000 : 100));
        scene_kernel(&scene, i == 1 ? "second" : "other", 100 * i + 50, 50 + 3000 * i,
                     3050 + 3000 * i);
    }
    result = scene_ask(&scene, "step_breakdown", "{}");
    assert_int_equal(int_at(result, "gpu_ns.min"), 3000000);
    assert_int_equal(int_at(result, "gpu_ns.max"), 3000000);
    assert_int_equal(int_at(result, "host_ns.max"), 9000000);
    assert_non_null(row_with(result, "caveats", "code", "host_runs_ahead"));
    result = scene_ask(&scene, "top_kernels", "{'step': 6}");
    assert_int_equal(count_at(result, "rows"), 1);
    assert_string_equal(string_at(result, "rows.0.kernel"), "second");
    assert_int_equal(
        int_at(scene_ask(&scene, "gpu_busy_verdict", "{'step': 6}"), "devices.0.busy_ns"), 3000000);
    assert_non_null(strstr(scene_refusal(&scene, "idle_gaps", "{'step': 1}"), "from 5 to 7"));
    scene_end(&scene);
}

static void warm_up_partial_and_slow_steps_are_told_apart(void **folder)
{
    struct scene scene;
    const json_t *result;
    int64_t at = 0;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    scene_kernel(&scene, "set_up", -100, -100, 0);
    for (int i = 0; i < 12; i++) {
        int64_t start = at;

        at = step_plant(&scene, SPAN_STEP, NULL, i, at, i == 0 ? 9000 : i == 4 ? 6000 : 1000);
        if (i == 8) {
            scene_kernel(&scene, "evaluate", at - 100, at, at + 2000);
            at += 2000;
        }
        if (i == 11)
            scene_call(&scene, "cudaLaunchKernel", at - 100, at - 95); /* its kernel was lost */
        scene_span(&scene, SPAN_STEP, "step", start, at);
    }
    result = scene_ask(&scene, "step_breakdown", "{'limit': 12}");
    assert_int_equal(int_at(result, "steps_counted"), 10);
    assert_string_equal(string_at(result, "steps.0.set_aside"), "warm_up");
    assert_string_equal(string_at(result, "steps.11.set_aside"), "partial");
    assert_int_equal(int_at(result, "gpu_ns.p50"), 4000000);
    assert_int_equal(int_at(result, "gpu_ns.p90"), 6000000);
    assert_int_equal(int_at(result, "outlier_count"), 2);
    assert_int_equal(int_at(result, "outliers.0.step"), 4);
    assert_string_equal(string_at(result, "outliers.0.differences.0.idle_cause"), "data_loading");
    assert_int_equal(int_at(result, "outliers.0.differences.0.extra_ns"), 5000000);
    assert_string_equal(string_at(result, "outliers.1.differences.0.kernel"), "evaluate");
    assert_int_equal(
        int_at(scene_ask(&scene, "step_breakdown", "{'include_warm_up': true}"), "gpu_ns.max"),
        12000000);
    scene_end(&scene);
}

static void steps_are_found_however_they_are_marked(void **folder)
{
    static const struct {
        enum span_kind kind;
        const char *name, *arguments, *source;
    } cases[] = {
        {SPAN_FRAME, "Frame %d", "{}", "frames"},
        {SPAN_ANNOTATION, "solve_%d", "{}", "repeated_range"},
        {SPAN_PYTHON, "loop.py(3): body", "{'step_name': 'body'}", "step_name"},
        {SPAN_PYTHON, NULL, "{}", "detected"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        const json_t *result;
        int64_t at = 0;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        scene_kernel(&scene, "set_up", -100, -100, 0);
        for (int step = 0; step < 8; step++)
            at = step_plant(&scene, cases[i].kind, cases[i].name, step, at, 1000);
        result = scene_ask(&scene, "step_breakdown", "%s", cases[i].arguments);
        assert_string_equal(string_at(result, "steps_from"), cases[i].source);
        assert_int_equal(int_at(result, "steps_counted"), 8);
        assert_int_equal(int_at(result, "mean.compute_ns"), 3000000);
        assert_int_equal(int_at(result, "mean.idle_ns"), 1000000);
        assert_string_equal(string_at(result, "mean.main_idle_cause"), "data_loading");
        scene_end(&scene);
    }
}

static void nothing_repeats(void **folder)
{
    struct scene scene;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int64_t i = 1; i < 40; i++)
        scene_kernel(&scene, (char[]){(char)('a' + i * i * i % 31 % 26), 0}, 100 * i, 100 * i,
                     100 * i + 50);
    assert_non_null(value_at(scene_ask(&scene, "step_breakdown", "{}"), "missing"));
    scene_end(&scene);
}

static void serving_batches_split_by_phase_and_size(void **folder)
{
    static const char *const names[][3] = {
        {"execute_context_2(512)_generation_0(0)", "execute_context_0(0)_generation_2(2)",
         "execute_context_0(0)_generation_8(8)"},
        {"step[EXTEND bs=2 toks=512]", "step[DECODE bs=2]", "step[DECODE bs=8]"},
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        static const int64_t lengths[] = {9000, 1000, 2000};
        struct scene scene;
        const json_t *result, *prefill;
        int64_t at = 0;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        for (int step = 0; step < 9; at += lengths[step++ % 3]) {
            scene_span(&scene, SPAN_ANNOTATION, names[i][step % 3], at - 50, at + 50);
            scene_kernel(&scene, "model", at, at, at + lengths[step % 3]);
        }
        result = scene_ask(&scene, "step_breakdown", "{}");
        prefill = row_with(result, "phases", "phase", "prefill");
        assert_int_equal(int_at(prefill, "gpu_ns"), 27000000);
        assert_int_equal(int_at(prefill, "mean_tokens"), 512);
        assert_int_equal(int_at(row_with(result, "phases", "phase", "decode"), "steps"), 6);
        assert_int_equal(int_at(result, "batch_sizes.2.batch_size"), 8);
        assert_int_equal(int_at(result, "batch_sizes.2.mean_gpu_ns"), 2000000);
        assert_int_equal(int_at(result, "outlier_count"), 0);
        scene_end(&scene);
    }
}

/* The step's marker arrives a window later than its first kernel. */
static void steps_cross_the_windows_of_a_full_recording(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_CONTINUOUS);
    for (int64_t at = 0; at < 16000; at += 4000) {
        scene_kernel(&scene, "first", at + 1000, at + 1000, at + 2000);
        scene_window(&scene, at ? at : 1000, at + 2000, 0);
        scene_kernel(&scene, "second", at + 3000, at + 3000, at + 4000);
        scene_span(&scene, SPAN_STEP, "step", at, at + 4000);
        scene_window(&scene, at + 2000, at + 4000, 0);
    }
    result = scene_ask(&scene, "step_breakdown", "{}");
    assert_int_equal(count_at(result, "steps"), 4);
    assert_int_equal(int_at(result, "mean.compute_ns"), 2000000);
    assert_int_equal(int_at(result, "gpu_ns.p50"), 4000000);
    result = scene_ask(&scene, "gpu_busy_verdict", "{}");
    assert_int_equal(int_at(result, "devices.0.active_span_ns"), 15000000);
    assert_int_equal(int_at(result, "devices.0.busy_ns"), 8000000);
    result = scene_ask(&scene, "gpu_busy_verdict", "{'start_ms': 1.5, 'end_ms': 11.25}");
    assert_int_equal(int_at(result, "devices.0.busy_ns"), 4750000);
    assert_int_equal(int_at(scene_ask(&scene, "top_kernels", "{'step': 2}"), "kernel_time_ns"),
                     2000000);
    scene_end(&scene);
}

/* Windows of 14 ms over steps of 4 ms; the last sees only an inner loop. */
static void sampled_windows_count_whole_steps_of_one_sort(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_DUTY_CYCLED);
    for (int64_t window = 0; window < 200000; window += 100000) {
        for (int step = 0; step < 4; step++)
            step_plant(&scene, SPAN_ANNOTATION, "iteration %d", (int)window / 4000 + step,
                       window + 4000 * (int64_t)step, 1000);
        scene_window(&scene, window + 500, window + 14500, 0);
    }
    for (int64_t i = 0; i < 20; i++)
        scene_kernel(&scene, i % 2 ? "odd" : "even", 300100 + 100 * i, 300100 + 100 * i,
                     300150 + 100 * i);
    scene_window(&scene, 300000, 303000, 0);
    result = scene_ask(&scene, "step_breakdown", "{}");
    assert_int_equal(int_at(result, "steps_counted"), 4);
    assert_int_equal(int_at(result, "steps_partial"), 4);
    assert_int_equal(int_at(result, "steps.5.step"), 26);
    assert_int_equal(int_at(result, "gpu_ns.min"), 4000000);
    assert_int_equal(int_at(result, "gpu_ns.max"), 4000000);
    result = scene_ask(&scene, "idle_gaps", "{'step': 26}");
    assert_int_equal(int_at(result, "idle_ns"), 1000000);
    scene_end(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(work_belongs_to_the_step_that_launched_it),
        scratch_test(warm_up_partial_and_slow_steps_are_told_apart),
        scratch_test(steps_are_found_however_they_are_marked),
        scratch_test(nothing_repeats),
        scratch_test(sampled_windows_count_whole_steps_of_one_sort),
        scratch_test(serving_batches_split_by_phase_and_size),
        scratch_test(steps_cross_the_windows_of_a_full_recording),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
