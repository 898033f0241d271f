/* Plants one cause in each profile, and expects triage to rank it first with the planted time. */
#include "tests/support/scene.h"
#include "tests/support/unit.h"
#include "util/text.h"

#define LOOPS 5
#define GEMM "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn"

static void expect_first(struct scene *scene, const char *verdict, const char *cause,
                         int64_t microseconds)
{
    const json_t *result = scene_ask(scene, "triage", "{}");

    assert_string_equal(string_at(result, "verdict"), verdict);
    assert_string_equal(string_at(result, "findings.0.cause"), cause);
    assert_int_equal(int_at(result, "findings.0.recoverable_ns"), microseconds * 1000);
    assert_true(*string_at(result, "findings.0.fix") && *string_at(result, "findings.0.next"));
}

static void expect_nothing(struct scene *scene)
{
    const json_t *result = scene_ask(scene, "triage", "{}");

    assert_string_equal(string_at(result, "verdict"), "gpu_bound");
    assert_int_equal(count_at(result, "findings"), 0);
    assert_non_null(strstr(string_at(result, "summary"), "Nothing significant"));
}

/* 1 ms of work every 4 ms; 2.9 ms of each gap lies in the span, which ends before the launch. */
static void pauses_plant(struct scene *scene, enum span_kind kind, const char *name,
                         uint32_t thread)
{
    uint32_t launcher = scene->thread;

    for (int64_t at = 0; at <= LOOPS * 4000; at += 4000) {
        scene_kernel(scene, GEMM, at + 10, at + 10, at + 1010);
        scene->thread = thread;
        if (name)
            scene_span(scene, kind, name, at + 1050, at + 3950);
        scene->thread = launcher;
    }
}

static void named_pauses_get_their_cause(void **folder)
{
    static const struct {
        enum span_kind kind;
        const char *name, *cause;
    } cases[] = {
        {SPAN_OVERHEAD, "Activity Buffer Request", "profiler_overhead"},
        {SPAN_ANNOTATION, "load_batch 7", "data_loading"},
        {SPAN_PYTHON, "torch/utils/data/dataloader.py(701): __next__", "data_loading"},
        {SPAN_OPERATOR, "IteratorGetNext", "data_loading"},
        {SPAN_API, "cuModuleLoadData", "compilation"},
        {SPAN_OVERHEAD, "Lazy Function Loading", "compilation"},
        {SPAN_ANNOTATION, "_compile.compile_inner (dynamo_timed)", "compilation"},
        {SPAN_API, "cuMemAlloc_v2", "memory_allocation"},
        {SPAN_API, "hipFree", "memory_allocation"},
        {SPAN_SYSTEM, "pread64", "io"},
        {SPAN_ANNOTATION, "save_checkpoint", "io"},
        {SPAN_ANNOTATION, "checkpoint", "host_compute"},
        {SPAN_PYTHON, "<built-in method write of _io.BufferedWriter object at 0x7f00>", "io"},
        {SPAN_OPERATOR, "Python GC", "garbage_collection"},
        {SPAN_PYTHON, "<built-in function sleep>", "host_wait"},
        {SPAN_SYSTEM, "pthread_mutex_lock", "host_wait"},
        {SPAN_ANNOTATION, "an unseen framework's phase", "host_compute"},
        /* These only look like causes. */
        {SPAN_OPERATOR, "Torch-Compiled Region: 0/0", "host_compute"},
        {SPAN_PYTHON, "torch/_dynamo/eval_frame.py(400): compile_wrapper", "host_compute"},
        {SPAN_OPERATOR, "aten::empty", "host_compute"},
        {SPAN_API, "cudaDeviceSynchronize", "host_compute"}, /* the queue was already empty */
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        const json_t *gaps;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        pauses_plant(&scene, cases[i].kind, cases[i].name, scene.thread);
        /* The launch call, too, is a span that covers the gap. */
        expect_first(&scene, "host_bound", cases[i].cause,
                     LOOPS * (strcmp(cases[i].cause, "host_compute") ? 2900 : 2905));
        gaps = scene_ask(&scene, "idle_gaps", "{}");
        assert_string_equal(string_at(gaps, "gaps.0.host.0"), cases[i].name);
        assert_string_equal(string_at(gaps, "gaps.0.ended_by.launch"), "late");
        scene_end(&scene);
    }
}

static void another_thread_counts_only_if_it_holds_all(void **folder)
{
    static const char *const cases[][2] = {
        {"<built-in function sleep>", "unknown"},
        {"torch/utils/data/_utils/pin_memory.py(1): loop", "unknown"},
        {"<built-in function collect>", "garbage_collection"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        pauses_plant(&scene, SPAN_PYTHON, cases[i][0], scene_add_thread(&scene));
        expect_first(&scene, "host_bound", cases[i][1], LOOPS * (i < 2 ? 2995 : 2900));
        scene_end(&scene);
    }
}

static void a_dispatcher_waits_for_the_main_thread(void **folder)
{
    struct scene scene;
    uint32_t main;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    main = scene.thread;
    scene.thread = scene_add_thread(&scene);
    pauses_plant(&scene, SPAN_ANNOTATION, "dataloader", main);
    expect_first(&scene, "host_bound", "data_loading", LOOPS * 2900);
    scene_end(&scene);
}

static void many_short_gaps_outweigh_a_long_one(void **folder)
{
    struct scene scene;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int64_t at = 10; at <= 20010; at += 20)
        scene_kernel(&scene, "tiny", at, at, at + 2);
    scene_span(&scene, SPAN_API, "cudaMalloc", 20020, 25020);
    scene_kernel(&scene, "tiny", 25030, 25030, 25032);
    expect_first(&scene, "host_bound", "launch_overhead", 1000 * 18);
    scene_end(&scene);
}

/* The gaps follow the syncs; a blocking read of one value is a sync too. */
static void syncs_own_the_refill(void **folder)
{
    for (int blocking_copy = 0; blocking_copy < 2; blocking_copy++) {
        struct scene scene;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        for (int64_t at = 10; at <= 10010; at += 100) {
            scene.like = (struct activity){0};
            scene_kernel(&scene, "norm", at, at, at + 28);
            scene_call(&scene, blocking_copy ? "cuMemcpyDtoHAsync_v2" : "cuStreamSynchronize",
                       at + 5, at + 35);
            if (blocking_copy)
                scene.like = (struct activity){.kind = ACTIVITY_COPY,
                                               .direction = COPY_DEVICE_TO_HOST,
                                               .memory = MEMORY_PAGEABLE,
                                               .bytes = 4,
                                               .correlation = scene.correlation};
            scene_activity(&scene, "result", at + 28, at + 30);
        }
        expect_first(&scene, "host_bound", "host_sync", 100 * 70);
        scene_end(&scene);
    }
}

static void an_unknown_call_that_ends_with_the_work_is_a_sync(void **folder)
{
    struct scene scene;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int64_t at = 10; at <= 2510; at += 250) {
        scene_kernel(&scene, GEMM, at, at, at + 150);
        scene_call(&scene, "xpuDrain", at + 5, at + 155);
    }
    expect_first(&scene, "host_bound", "host_sync", 10 * 100);
    scene_end(&scene);
}

static void absurd_durations_are_refused(void **folder)
{
    struct scene scene;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    for (int32_t i = 1; i <= 40; i++) {
        scene.device = scene_add_device(&scene, i);
        scene_activity(&scene, "first", 0, 1);
        scene_activity(&scene, "nine years later", INT64_C(1) << 48, (INT64_C(1) << 48) + 1);
    }
    assert_non_null(strstr(scene_refusal(&scene, "triage", "{}"), "timestamps are broken"));
    scene_end(&scene);
}

static void a_queued_launch_blames_the_stream_and_not_the_victim(void **folder)
{
    struct scene scene;
    const json_t *gaps;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    scene_kernel(&scene, GEMM, 10, 10, 100);
    scene_call(&scene, "cuStreamWaitEvent", 20, 25);
    scene_kernel(&scene, GEMM, 50, 9100, 9200);
    scene_call(&scene, "cudaFree", 60, 9210);
    expect_first(&scene, "dependency_bound", "dependency_wait", 9000);
    gaps = scene_ask(&scene, "idle_gaps", "{}");
    assert_int_equal(count_at(gaps, "causes"), 1);
    assert_string_equal(string_at(gaps, "gaps.0.stream_wait.call"), "cuStreamWaitEvent");
    assert_string_equal(string_at(gaps, "gaps.0.victim.call"), "cudaFree");
    assert_int_equal(int_at(gaps, "gaps.0.victim.blocked_ns"), 9000000);
    scene_end(&scene);
}

/* A copy that runs for 2 ms after 0.5 ms of staging, half a millisecond of it beside a kernel. */
static void copies_count_where_exposed(void **folder)
{
    for (int pinned = 0; pinned < 2; pinned++) {
        struct scene scene;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        scene_kernel(&scene, GEMM, 10, 10, 500);
        scene.like = (struct activity){.kind = ACTIVITY_COPY,
                                       .direction = COPY_HOST_TO_DEVICE,
                                       .bytes = 1 << 26,
                                       .memory = pinned ? MEMORY_PINNED : MEMORY_PAGEABLE};
        scene_call(&scene, "cudaMemcpyAsync", 500, 2400);
        scene_activity(&scene, "Memcpy HtoD", 1000, 3000);
        scene.like = (struct activity){0};
        scene_kernel(&scene, GEMM, 2450, 2500, 3500);
        expect_first(&scene, "transfer_bound", pinned ? "exposed_copy" : "pageable_copy",
                     pinned ? 1500 : 2000);
        scene_end(&scene);
    }
}

static void communication_is_known_by_name_or_operator(void **folder)
{
    static const char *const cases[][2] = {
        {"ncclDevKernel_AllGather_RING_LL", "aten::thing"},
        {"vllm::cross_device_reduce_1stage<half, 8>", "aten::thing"},
        {"two_shot_kernel", "_C_custom_ar::all_reduce"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        scene_kernel(&scene, GEMM, 10, 10, 2000);
        scene_span(&scene, SPAN_OPERATOR, cases[i][1], 20, 40);
        scene_kernel(&scene, cases[i][0], 30, 1000, 5000);
        expect_first(&scene, "communication_bound", "exposed_communication", 3000);
        assert_string_equal(
            string_at(scene_ask(&scene, "top_kernels", "{'group_by': 'family'}"), "rows.0.family"),
            "communication");
        scene_end(&scene);
    }
}

/* A full device: 8 ms of the named kernel, then 2 ms of a healthy one. */
static void busy_plant(struct scene *scene, const char *folder, const char *name, uint32_t blocks)
{
    scene_begin(scene, folder, PROFILE_IMPORTED);
    scene->like.shape = writer_shape(
        scene->writer, &(struct launch_shape){.grid = {blocks, 1, 1}, .block = {256, 1, 1}});
    scene_kernel(scene, name, 5, 10, 8010);
    scene->like.shape = 0;
    scene_kernel(scene, "flash_fwd_kernel", 20, 8010, 10010);
}

static void kernels_with_a_fault_are_found(void **folder)
{
    static const struct {
        const char *name;
        uint32_t blocks;
        const char *cause;
        int64_t recoverable;
    } cases[] = {
        {"my_stencil", 528, "dominant_kernel", 8000},
        {"ampere_sgemm_128x64_nn", 528, "fp32_without_tensor_cores", 7500},
        {"sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_ffma_aligna4", 528,
         "fp32_without_tensor_cores", 7500},
        {"void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_nt_align1>(Params)",
         528, "unaligned_gemm", 7000},
        {"my_stencil", 33, "small_grid", 6000},
        {GEMM, 528, NULL, 0},
        {"cutlass_80_tensorop_s1688gemm_128x128_32x3_tn_align4", 528, NULL, 0},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;

        busy_plant(&scene, *folder, cases[i].name, cases[i].blocks);
        if (cases[i].cause)
            expect_first(&scene, "gpu_bound", cases[i].cause, cases[i].recoverable);
        else
            expect_nothing(&scene);
        scene_end(&scene);
    }
}

static void a_stall_takes_its_share_of_the_kernel(void **folder)
{
    struct scene scene;

    busy_plant(&scene, *folder, "chase", 528);
    for (int i = 0; i < 2; i++)
        writer_add_stall_total(
            scene.writer,
            &(struct stall_total){scene.device, writer_cstring(scene.writer, "chase"),
                                  writer_cstring(scene.writer, i ? "selected" : "long_scoreboard"),
                                  i ? 250 : 750, 0});
    expect_first(&scene, "gpu_bound", "dominant_stall", 6000);
    assert_int_equal(count_at(scene_ask(&scene, "triage", "{}"), "findings"), 1);
    scene_end(&scene);
}

static void clocks_count_only_while_busy(void **folder)
{
    /* Half speed for the last 5 of 10 busy milliseconds; or only after them. */
    for (int64_t slowed = 5010; slowed <= 10010; slowed += 5000) {
        struct scene scene;

        busy_plant(&scene, *folder, GEMM, 528);
        for (int i = 0; i < 2; i++)
            writer_add_counter(scene.writer,
                               &(struct counter_sample){i * slowed * 1000, scene.device,
                                                        writer_cstring(scene.writer, "sm_clock"),
                                                        writer_cstring(scene.writer, "MHz"),
                                                        i ? 990 : 1980});
        if (slowed == 5010)
            expect_first(&scene, "gpu_bound", "low_clocks", 2500);
        else
            expect_nothing(&scene);
        scene_end(&scene);
    }
}

static void devices_are_judged_apart_and_together(void **folder)
{
    struct scene scene;
    const json_t *result;

    scene_begin(&scene, *folder, PROFILE_IMPORTED);
    scene.device = scene_add_device(&scene, 3);
    scene_kernel(&scene, GEMM, 5, 10, 1010);
    scene_kernel(&scene, GEMM, 3010, 3010, 4010);
    scene.device = 1;
    scene_kernel(&scene, GEMM, 15, 20, 4020);
    result = scene_ask(&scene, "gpu_busy_verdict", "{}");
    assert_string_equal(string_at(result, "verdict"), "mixed");
    assert_true(json_is_false(value_at(result, "devices_agree")));
    assert_string_equal(string_at(result, "devices.0.verdict"), "gpu_bound");
    assert_string_equal(string_at(result, "devices.1.verdict"), "host_bound");
    assert_int_equal(int_at(result, "devices.1.leading_idle_ns"), 10000);
    assert_string_equal(string_at(scene_ask(&scene, "triage", "{'device': 3}"), "verdict"),
                        "host_bound");
    assert_non_null(strstr(scene_refusal(&scene, "triage", "{'device': 2}"), "device 0, device 3"));
    scene_end(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(named_pauses_get_their_cause),
        scratch_test(another_thread_counts_only_if_it_holds_all),
        scratch_test(a_dispatcher_waits_for_the_main_thread),
        scratch_test(many_short_gaps_outweigh_a_long_one),
        scratch_test(syncs_own_the_refill),
        scratch_test(an_unknown_call_that_ends_with_the_work_is_a_sync),
        scratch_test(absurd_durations_are_refused),
        scratch_test(a_queued_launch_blames_the_stream_and_not_the_victim),
        scratch_test(copies_count_where_exposed),
        scratch_test(communication_is_known_by_name_or_operator),
        scratch_test(kernels_with_a_fault_are_found),
        scratch_test(a_stall_takes_its_share_of_the_kernel),
        scratch_test(clocks_count_only_while_busy),
        scratch_test(devices_are_judged_apart_and_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
