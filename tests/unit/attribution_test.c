/* kernel_attribution, top_kernels and top_stalls on planted profiles. */
#include "queries/operator_work.h"
#include "queries/query.h"
#include "tests/support/scene.h"
#include "tests/support/unit.h"
#include "util/text.h"

static void expect_path(const json_t *result, const char *path, const char *expected)
{
    struct text joined = {0};

    for (size_t i = 0; i < count_at(result, path); i++)
        text_printf(&joined, "%s%s", i ? " > " : "",
                    json_string_value(json_array_get(value_at(result, path), i)));
    assert_string_equal(text_string(&joined), expected);
    text_free(&joined);
}

static void backward_kernels_find_their_module(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    scene_span(&scene, SPAN_PYTHON, "model.py(9): forward", 0, 100);
    scene_span(&scene, SPAN_PYTHON, "nn.Module: Linear_0", 1, 99);
    scene_operator(&scene, "aten::size", "", 7, 2, 3);
    scene_operator(
        &scene, "aten::mm",
        "{'input_dims':[[1000,2000],[2000,500]],'input_types':['c10::BFloat16','c10::BFloat16']}",
        7, 10, 90);
    scene_kernel(&scene, "gemm", 20, 20, 28);
    scene_kernel(&scene, "split_k", 30, 30, 32);
    scene_span(&scene, SPAN_ANNOTATION, "backward", 100, 300);
    scene.thread = scene_add_thread(&scene);
    scene_operator(&scene, "autograd::engine::evaluate_function: MmBackward0", "", 7, 110, 200);
    scene_kernel(&scene, "gemm_grad", 120, 120, 150);

    result = scene_ask(&scene, "kernel_attribution", "{'group_by': 'module'}");
    expect_path(result, "rows.0.path", "nn.Module: Linear_0");
    assert_true(json_is_true(value_at(result, "rows.0.backward")));
    assert_int_equal(int_at(result, "largest_over_all_kernels.0.gpu_ns"), 40000);
    result = scene_ask(&scene, "kernel_attribution", "{'group_by': 'range'}");
    expect_path(result, "rows.0.path", "backward");
    assert_true(number_at(result, "attributed_pct") == 75);
    assert_string_equal(
        string_at(scene_ask(&scene, "kernel_attribution", "{}"), "rows.0.forward_source"),
        "model.py(9): forward");

    /* 2 GFLOP and 7 MB in the 10 us of both kernels, even when one is asked for. */
    result = scene_ask(&scene, "kernel_attribution", "{'group_by': 'operator'}");
    assert_string_equal(string_at(result, "rows.0.forward_operator"), "aten::mm");
    result = scene_ask(&scene, "kernel_attribution", "{'group_by': 'operator', 'kernel': 'gemm'}");
    assert_int_equal(count_at(result, "rows"), 1);
    assert_true(number_at(result, "rows.0.operator.tflop_per_s") == 200);
    assert_true(number_at(result, "rows.0.operator.gb_per_s") == 700);
    assert_true(number_at(result, "rows.0.operator.pct_of_16_bit_peak") == 20.22);
    scene_end(&scene);
}

static void operators_imply_their_work(void **state)
{
    static const struct {
        const char *name, *attributes;
        double flops;
    } cases[] = {
        /* ResNet's first layer: 118,013,952 multiply-adds an image. */
        {"aten::cudnn_convolution",
         "{\"input_dims\":[[2,3,224,224],[64,3,7,7]],\"concrete_inputs\":[\"\",\"\",\"[3, "
         "3]\",\"[2, 2]\",\"[1, 1]\"]}",
         4 * 118013952.0},
        {"aten::convolution_backward",
         "{\"input_dims\":[[2,64,112,112],[2,3,224,224],[64,3,7,7]],\"concrete_inputs\":[\"\",\"\","
         "\"\",\"\",\"\",\"\",\"\",\"False\",\"\",\"1\",\"[False, True, False]\"]}",
         4 * 118013952.0},
        {"aten::bmm", "{\"input_dims\":[[8,3,5],[8,5,7]]}", 2 * 8 * 3 * 5 * 7},
        {"aten::_flash_attention_forward",
         "{\"input_dims\":[[2,128,4,64],[2,128,4,64],[2,128,4,64]],\"concrete_inputs\":[\"\",\"\","
         "\"\",\"\",\"\",\"\",\"\",\"\",\"True\"]}",
         2.0 * 2 * 4 * 128 * 128 * 64},
        {"aten::cudnn_convolution", "{\"input_dims\":[[2,3,224,224],[64,3,7,7]]}", 0},
        {"aten::mm", "{\"input_dims\":[[3,5],[4,7]]}", 0},
        {"aten::mm", "{\"input_dims\":7}", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *attributes = json_loads(cases[i].attributes, 0, NULL);

        assert_int_equal((int64_t)operator_work(cases[i].name, attributes).flops,
                         (int64_t)cases[i].flops);
        json_decref(attributes);
    }
}

static void counters_fold_and_layers_do_not(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int64_t i = 0; i < 6; i++) {
        char *outer = text_format("request %d", 98 + (int)i);

        scene_span(&scene, SPAN_ANNOTATION, outer, 100 * i, 100 * i + 90);
        scene_span(&scene, SPAN_ANNOTATION, i % 3 ? "conv1" : "conv2", 100 * i + 1, 100 * i + 80);
        scene_call(&scene, "cudaGraphLaunch", 100 * i + 10, 100 * i + 20);
        scene.like.in_graph = true;
        scene_activity(&scene, "a", 100 * i + 20, 100 * i + 50);
        scene_activity(&scene, "b", 100 * i + 50, 100 * i + 51);
        free(outer);
    }
    result = scene_ask(&scene, "kernel_attribution", "{'group_by': 'range'}");
    assert_int_equal(count_at(result, "rows"), 4);
    expect_path(result, "rows.0.path", "request # > conv1");
    assert_int_equal(int_at(result, "rows.0.launches"), 4);
    assert_non_null(row_with(result, "caveats", "code", "graph_replays"));
    assert_non_null(
        value_at(scene_ask(&scene, "kernel_attribution", "{'group_by': 'module'}"), "missing"));
    scene_end(&scene);
}

static void native_stacks_keep_what_matters(void **folder)
{
    static const char *const frames[][2] = {
        {"_PyEval_EvalFrameDefault", "python3.12"},
        {"at::_ops::linear::call(at::Tensor const&, at::Tensor const&)", "libtorch_cpu.so"},
        {"c10::impl::wrap_kernel_functor_unboxed_<c10::impl::detail::Wrap<at::Tensor (int)> "
         ">::call(c10::OperatorKernel*)",
         "libtorch_cpu.so"},
        {"at::_ops::addmm::call(at::Tensor const&, at::Tensor const&)", "libtorch_cpu.so"},
        {"at::_ops::addmm::redispatch(c10::DispatchKeySet, at::Tensor const&)", "libtorch_cpu.so"},
        {"void at::cuda::blas::gemm<float>(char, char, long)", "libtorch_cuda.so"},
        {"cudaLaunchKernel", "libcudart.so.13"},
    };
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_DUTY_CYCLED);
    for (int64_t window = 0; window < 2; window++) {
        scene.stack = scene_frame(&scene, 0, FRAME_RANGE, window ? "step 7" : "step 91", NULL, 0);
        scene.stack =
            scene_frame(&scene, scene.stack, FRAME_NATIVE, "train(int)", "/src/main.cu", 42);
        for (int i = 0; i < 60; i++)
            scene.stack =
                scene_frame(&scene, scene.stack, FRAME_NATIVE, frames[0][0], frames[0][1], 0);
        for (size_t i = 0; i < COUNT_OF(frames); i++)
            scene.stack =
                scene_frame(&scene, scene.stack, FRAME_NATIVE, frames[i][0], frames[i][1], 0);
        scene.correlation = 0;
        scene_kernel(&scene, "gemm", 9000 * window + 10, 9000 * window + 10, 9000 * window + 90);
        scene_window(&scene, 9000 * window, 9000 * window + 100, 0);
    }
    result = scene_ask(&scene, "kernel_attribution", "{}");
    expect_path(result, "rows.0.path",
                "step # > train (main.cu:42) > aten::linear > aten::addmm > "
                "at::cuda::blas::gemm<float> > cudaLaunchKernel");
    assert_int_equal(int_at(result, "rows.0.launches"), 2);
    assert_non_null(row_with(result, "caveats", "code", "paths_shortened"));
    assert_int_equal(
        count_at(scene_ask(&scene, "kernel_attribution", "{'full_paths': true}"), "rows.0.path"),
        70);
    expect_path(scene_ask(&scene, "kernel_attribution", "{'group_by': 'operator'}"), "rows.0.path",
                "aten::linear > aten::addmm");
    scene_end(&scene);
}

static void a_launch_site_is_not_the_kernel_stub(void **folder)
{
    static const char *const frames[] = {"run()", "chase(int*)", "__device_stub__Z5chasePi(int*)"};
    struct scene scene;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (uint32_t i = 0; i < COUNT_OF(frames); i++)
        scene.stack = scene_frame(&scene, scene.stack, FRAME_NATIVE, frames[i], "a.cu", 30 - i);
    scene_kernel(&scene, "chase(int*)", 10, 10, 20);
    scene_kernel(&scene, "chase(int*)", 40, 40, 50);
    assert_string_equal(string_at(scene_ask(&scene, "idle_gaps", "{}"), "gaps.0.source"),
                        "run (a.cu:30)");
    scene_end(&scene);
}

static void long_names_fit_and_pages_cover_every_row(void **folder)
{
    struct scene scene;
    const json_t *page;
    int64_t seen = 0;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int i = 1; i <= 60; i++) {
        struct text name = {0};

        for (int k = 0; k < 900; k++)
            text_printf(&name, k == 450 ? "%d" : "\xc3\xa9\"", i);
        scene_kernel(&scene, text_string(&name), 100 * i, 100 * i, 100 * i + i);
        text_free(&name);
    }
    for (const char *cursor = "0"; cursor;
         cursor = json_string_value(value_at(page, "next_cursor"))) {
        page = scene_ask(&scene, "top_kernels", "{'limit': 40, 'cursor': '%s'}", cursor);
        assert_true(result_size(page) < 7000 && count_at(page, "rows") < 40);
        for (size_t i = 0; i < count_at(page, "rows"); i++)
            assert_int_equal(int_at(json_array_get(value_at(page, "rows"), i), "total_ns"),
                             (60 - seen++) * 1000);
    }
    assert_int_equal(seen, 60);
    page =
        scene_ask(&scene, "top_kernels", "{'kernel': '%s'}", string_at(page, "rows.0.kernel_id"));
    assert_int_equal(count_at(page, "rows"), 1);
    assert_non_null(
        strstr(scene_refusal(&scene, "top_kernels", "{'kernel': 'absent'}"), "no kernel"));
    assert_non_null(strstr(scene_refusal(&scene, "top_kernels", "{'cursor': '61'}"), "cursor"));
    scene_end(&scene);
}

static void stalls_plant(struct scene *scene, const char *kernel, const char *reason,
                         uint64_t samples, uint32_t line, double weight)
{
    struct stall_total total = {scene->device, writer_cstring(scene->writer, kernel),
                                writer_cstring(scene->writer, reason), samples, samples / 2};

    writer_add_stall_total(scene->writer, &total);
    total.samples = (uint64_t)((double)samples / weight);
    total.not_issued = 0;
    writer_add_stall_sample(scene->writer,
                            &(struct stall_sample){total, 16 * (uint64_t)line, weight,
                                                   .file = writer_cstring(scene->writer, "k.cu"),
                                                   .line = line});
}

static void stalls_count_each_sample_once(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_DUTY_CYCLED);
    for (int64_t window = 0; window < 2; window++) {
        stalls_plant(&scene, "chase", "long_scoreboard", 200, 12, 4);
        stalls_plant(&scene, "math", "selected", 180, 30, 1);
        stalls_plant(&scene, "math", "wait", 100, 31, 1);
        stalls_plant(&scene, "math", "brand_new", 20, 31, 1);
        scene_window(&scene, 9000 * window, 9000 * window + 100, 0);
    }
    result = scene_ask(&scene, "top_stalls", "{}");
    assert_int_equal(int_at(result, "total_samples"), 1000);
    assert_true(number_at(result, "rows.0.share_pct") == 40);
    assert_int_equal(int_at(result, "rows.0.not_issued"), 200);
    assert_non_null(strstr(string_at(result, "rows.0.docs"), "docs.nvidia.com"));
    assert_true(json_is_false(value_at(result, "rows.1.is_stall")));
    assert_string_equal(string_at(result, "rows.3.reason"), "brand_new");
    result = scene_ask(&scene, "top_stalls", "{'group_by': 'kernel'}");
    assert_string_equal(string_at(result, "rows.0.reason"), "wait");
    assert_int_equal(int_at(result, "rows.0.samples"), 600);
    result = scene_ask(&scene, "top_stalls", "{'group_by': 'line'}");
    assert_int_equal(int_at(result, "rows.0.line"), 12);
    assert_int_equal(int_at(result, "rows.0.samples"), 400);
    assert_true(json_is_true(value_at(result, "rows.0.estimated")) &&
                !value_at(result, "rows.1.estimated"));
    result = scene_ask(&scene, "top_stalls",
                       "{'group_by': 'instruction', 'kernel': 'chase', 'end_ms': 1}");
    assert_string_equal(string_at(result, "rows.0.offset"), "0xc0");
    assert_int_equal(int_at(result, "total_samples"), 200);
    scene_end(&scene);
}

static void ratios_have_no_counts_and_no_timeline(void **folder)
{
    static const char *const timed[] = {"gpu_busy_verdict", "idle_gaps",          "step_breakdown",
                                        "top_kernels",      "kernel_attribution", "triage"};
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    stalls_plant(&scene, "shader", "sbid", 900, 0, 1);
    stalls_plant(&scene, "shader", "active", 100, 0, 1);
    writer_set_property(scene.writer, "stall_ratios_only", "1");
    result = scene_ask(&scene, "top_stalls", "{}");
    assert_true(!value_at(result, "total_samples") && !value_at(result, "rows.0.samples"));
    assert_true(number_at(result, "rows.0.share_pct") == 90);
    assert_non_null(strstr(string_at(result, "rows.0.docs"), "intel.com"));
    for (size_t i = 0; i < COUNT_OF(timed); i++)
        assert_non_null(
            strstr(string_at(scene_ask(&scene, timed[i], "{}"), "missing"), "no GPU timeline"));
    scene_end(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(backward_kernels_find_their_module),
        cmocka_unit_test(operators_imply_their_work),
        scratch_test(counters_fold_and_layers_do_not),
        scratch_test(native_stacks_keep_what_matters),
        scratch_test(a_launch_site_is_not_the_kernel_stub),
        scratch_test(long_names_fit_and_pages_cover_every_row),
        scratch_test(stalls_count_each_sample_once),
        scratch_test(ratios_have_no_counts_and_no_timeline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
