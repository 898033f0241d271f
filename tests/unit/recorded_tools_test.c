/* Tools that read detail, on a duty-cycled recording that is split into several files. */
#include "mcp/tool.h"
#include "store/profile.h"
#include "store/writer.h"
#include "tests/support/unit.h"
#include "util/clock.h"

#define WINDOWS 6
#define KERNELS 4

/* A window opens each second. Two ranks run four 1 ms kernels in it, each followed by an
 * all-reduce. Rank 1 comes to the first one 400 us late, as after a slower attach. */
static void window_write(struct writer *writer, int64_t start_ns, uint32_t rank, uint32_t id)
{
    writer_add_coverage(writer, &(struct coverage){start_ns, start_ns + 8 * MILLISECOND, id, id,
                                                   COVERAGE_ACTIVITY});
    for (int64_t i = 0; i < KERNELS; i++) {
        int64_t at = start_ns + i * 2 * MILLISECOND, late = rank && !i ? 400 * MICROSECOND : 0;
        struct activity activity = {at, at + MILLISECOND, .process = id, .device = id,
                                    .name = writer_cstring(writer, "gemm")};

        writer_add_activity(writer, &activity);
        activity.start_ns = activity.end_ns + late;
        activity.end_ns += 500 * MICROSECOND;
        activity.name = writer_cstring(writer, "ncclDevKernel_AllReduce");
        writer_add_activity(writer, &activity);
    }
}

static int recording_setup(void **state)
{
    static const char ballast[16384]; /* makes each window outgrow its file */
    struct writer_options options = {.name = "job",
                                     .format = "cuda",
                                     .source = "job",
                                     .mode = PROFILE_DUTY_CYCLED,
                                     .segment_bytes = 1};
    struct store *store = scratch_setup(state) == 0 ? store_open(*state, NULL) : NULL;
    struct writer *writer = store ? writer_open(store, &options, NULL) : NULL;
    int status = writer ? 0 : -1;

    for (int32_t rank = 0; writer && rank < 2; rank++) {
        writer_add_process(writer, &(struct process){.pid = 10 + rank, .rank = rank});
        writer_add_device(writer, &(struct device){.number = rank, .rank = rank});
    }
    for (int64_t window = 0; status == 0 && window < WINDOWS; window++) {
        window_write(writer, window * SECOND, 0, 1);
        window_write(writer, window * SECOND, 1, 2);
        writer_code(writer, (uint64_t)window + 1, ballast, sizeof(ballast));
        status = writer_commit_window(writer, NULL, NULL);
    }
    if (status == 0)
        status = writer_finish(writer, NULL);
    writer_close(writer);
    store_close(store);
    return status;
}

static json_t *call(const char *folder, const char *tool, const char *text)
{
    json_t *arguments = json_loads(text, 0, NULL), *result;
    struct error error = {0};

    json_object_set_new(arguments, "profile", json_string("job"));
    result = tool_invoke(tool_find(tool), arguments, &(struct tool_context){.store_folder = folder},
                         &error);
    assert_ok(result ? 0 : -1, &error);
    json_decref(arguments);
    return result;
}

static json_t *cell(const json_t *result, const char *list, size_t row, const char *key)
{
    return json_object_get(json_array_get(json_object_get(result, list), row), key);
}

static void sql_sees_every_segment(void **state)
{
    struct store *store = store_open(*state, NULL);
    struct profile *profile = profile_open(store, "job", NULL);
    json_t *result = call(*state, "query_sql",
                          "{\"sql\": \"SELECT count(*) AS n, (SELECT count(*) FROM devices) AS d,"
                          " (SELECT sum(observed_ns) FROM device_time) AS observed_ns"
                          " FROM activities WHERE name = 'gemm'\"}");

    assert_true(profile_segment_count(profile) > 1);
    assert_int_equal(json_integer_value(cell(result, "rows", 0, "n")), 2 * WINDOWS * KERNELS);
    assert_int_equal(json_integer_value(cell(result, "rows", 0, "d")), 2);
    assert_int_equal(json_integer_value(cell(result, "rows", 0, "observed_ns")),
                     MILLISECOND * 2 * WINDOWS * 8);
    json_decref(result);
    profile_close(profile);
    store_close(store);
}

/* Of a 100 s run, the first 2 s are idle and closely observed; short windows see the rest busy. */
static void a_closely_observed_warm_up_does_not_decide_the_verdict(void **state)
{
    struct store *store = store_open(*state, NULL);
    struct writer *writer = writer_open(
        store,
        &(struct writer_options){
            .name = "job", .format = "cuda", .source = "job", .mode = PROFILE_DUTY_CYCLED},
        NULL);
    json_t *result;

    writer_add_process(writer, &(struct process){.rank = RANK_NONE});
    writer_add_device(writer, &(struct device){.rank = RANK_NONE});
    for (int64_t at = 0; at < 100 * SECOND; at += 2 * SECOND) {
        int64_t end = at + (at ? 20 : 1900) * MILLISECOND;

        writer_add_coverage(writer, &(struct coverage){at, end, 0, 1, COVERAGE_ACTIVITY});
        if (at)
            writer_add_activity(writer, &(struct activity){at, end, .process = 1, .device = 1,
                                                           .name = writer_cstring(writer, "gemm")});
        assert_int_equal(writer_commit_window(writer, NULL, NULL), 0);
    }
    assert_int_equal(writer_finish(writer, NULL), 0);
    writer_close(writer);
    store_close(store);
    result = call(*state, "gpu_busy_verdict", "{}");
    assert_string_equal(json_string_value(json_object_get(result, "verdict")), "gpu_bound");
    assert_string_equal(json_string_value(json_object_get(result, "observed_verdict")),
                        "host_bound");
    assert_true(json_is_true(json_object_get(result, "devices_agree")));
    json_decref(result);
}

static void time_between_windows_is_no_gap(void **state)
{
    json_t *result = call(*state, "timeline", "{\"rank\": 0, \"start_ms\": 6, \"end_ms\": 1001}");

    assert_int_equal(json_integer_value(cell(result, "events", 0, "gap_before_ns")), 500000);
    assert_int_equal(json_integer_value(cell(result, "events", 2, "start_ns")), SECOND);
    assert_null(cell(result, "events", 2, "gap_before_ns"));
    assert_int_equal(json_integer_value(json_object_get(result, "observed_ns")), 3 * MILLISECOND);
    json_decref(result);
}

static void a_late_start_in_each_window_makes_no_straggler(void **state)
{
    json_t *result = call(*state, "communication", "{}");

    assert_int_equal(json_integer_value(json_object_get(result, "matched_activities")),
                     2 * WINDOWS * KERNELS);
    assert_true(json_is_null(json_object_get(result, "straggler")));
    json_decref(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sql_sees_every_segment),
        cmocka_unit_test(time_between_windows_is_no_gap),
        cmocka_unit_test(a_late_start_in_each_window_makes_no_straggler),
        cmocka_unit_test_setup_teardown(a_closely_observed_warm_up_does_not_decide_the_verdict,
                                        scratch_setup, scratch_teardown),
    };

    return cmocka_run_group_tests(tests, recording_setup, scratch_teardown);
}
