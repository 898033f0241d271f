/* What the Chrome JSON importer keeps of each kind of event. */
#include "tests/support/unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "profiler/import/import.h"
#include "store/profile.h"
#include "util/text.h"

static struct error error;

static const char *const activity_kinds[] = {"kernel", "copy", "memset", "communication"};
static const char *const span_kinds[] = {"api",   "operator", "annotation", "step",
                                         "frame", "python",   "overhead"};

static const char *name_of(const struct timeline *timeline, string_id id)
{
    return intern_bytes(&timeline->dictionary->strings, id);
}

static void list_activity(struct text *out, const struct timeline *timeline,
                          const struct activity *each)
{
    const struct dictionary *dictionary = timeline->dictionary;

    text_printf(out, "%s %s %" PRId64 "-%" PRId64 " gpu%d/%" PRId64, activity_kinds[each->kind],
                name_of(timeline, each->name), each->start_ns, each->end_ns,
                dictionary->devices.items[each->device - 1].number, each->stream);
    if (each->launch)
        text_printf(out, " by %s", name_of(timeline, timeline->spans.items[each->launch - 1].name));
    if (each->shape)
        text_printf(out, " grid=%u regs=%u", dictionary->shapes.items[each->shape - 1].grid[0],
                    dictionary->shapes.items[each->shape - 1].registers);
    if (each->bytes)
        text_printf(out, " bytes=%" PRIu64 " direction=%d memory=%d", each->bytes, each->direction,
                    each->memory);
    text_printf(out, "%s%s\n", each->in_graph ? " in graph" : "",
                name_of(timeline, each->attributes));
}

static void list_span(struct text *out, const struct timeline *timeline, const struct span *each)
{
    const struct dictionary *dictionary = timeline->dictionary;

    text_printf(out, "%s %s %" PRId64 "-%" PRId64 " t%" PRId64 "%s", span_kinds[each->kind],
                name_of(timeline, each->name), each->start_ns, each->end_ns,
                dictionary->threads.items[each->thread - 1].tid,
                name_of(timeline, each->attributes));
    if (each->kind == SPAN_OPERATOR && each->correlation)
        text_printf(out, " #%" PRIu64, each->correlation - 1);
    for (uint32_t at = each->stack; at; at = dictionary->frames.items[at - 1].caller) {
        const struct frame *frame = &dictionary->frames.items[at - 1];

        text_printf(out, " <%s@%s:%u", name_of(timeline, frame->name),
                    name_of(timeline, frame->file), frame->line);
    }
    text_printf(out, "\n");
}

static void list_profile(struct text *out, struct profile *profile)
{
    const struct profile_info *info = profile_info(profile);
    struct timeline timeline = {0};

    assert_ok(profile_load_timeline(profile, WINDOW_ALL, INT64_MIN, INT64_MAX, &timeline, &error),
              &error);
    for (size_t i = 0; i < timeline.spans.count; i++)
        list_span(out, &timeline, &timeline.spans.items[i]);
    for (size_t i = 0; i < timeline.activities.count; i++)
        list_activity(out, &timeline, &timeline.activities.items[i]);
    for (size_t i = 0; i < timeline.memory_events.count; i++)
        text_printf(out, "memory %" PRId64 " device=%u %" PRId64 " of %" PRId64 "\n",
                    timeline.memory_events.items[i].time_ns, timeline.memory_events.items[i].device,
                    timeline.memory_events.items[i].bytes,
                    timeline.memory_events.items[i].allocated_bytes);
    for (size_t i = 0; i < timeline.dictionary->devices.count; i++) {
        const struct device *device = &timeline.dictionary->devices.items[i];

        if (device->name)
            text_printf(out, "device %d: %s by %s, %d SMs, rank %d\n", device->number,
                        name_of(&timeline, device->name), name_of(&timeline, device->vendor),
                        device->multiprocessors, device->rank);
    }
    for (size_t i = 0; i < info->properties.count; i++)
        text_printf(out, "%s=%s\n", info->properties.items[i].key, info->properties.items[i].value);
    for (size_t i = 0; i < info->caveats.count; i++)
        text_printf(out, "! %s %" PRIu64 "\n", info->caveats.items[i].code,
                    info->caveats.items[i].count);
    text_printf(out, "wall %" PRId64 " from %" PRId64 "\n", info->trace_wall_ns,
                info->wall_origin_ns);
    profile_free_timeline(&timeline);
}

/* Imports `json`, in which ' stands for ", and compares a listing of the profile. */
static void expect_listing(const char *folder, const char *json, const char *expected)
{
    char *path = text_format("%s/trace.json", folder);
    struct import_request request = {.paths = (const char *[]){path}, .path_count = 1};
    struct import_result result = {0};
    struct store *store = store_open(folder, &error);
    FILE *file = fopen(path, "w");
    struct profile *profile;
    struct text listing = {0};

    assert_non_null(file);
    for (; *json; json++)
        assert_int_not_equal(fputc(*json == '\'' ? '"' : *json, file), EOF);
    assert_int_equal(fclose(file), 0);
    assert_ok(import_trace(store, &request, &result, &error), &error);
    profile = profile_open(store, result.name, &error);
    assert_ok(!profile, &error);
    list_profile(&listing, profile);
    assert_string_equal(text_string(&listing), expected);
    text_free(&listing);
    profile_close(profile);
    import_result_free(&result);
    store_close(store);
    free(path);
}

#define X(cat, name, pid, tid, ts, dur, args)                                                      \
    "{'ph':'X','cat':'" cat "','name':'" name "','pid':" #pid ",'tid':" #tid ",'ts':" #ts          \
    ",'dur':" #dur ",'args':{" args "}},"
#define NAME(what, pid, tid, name)                                                                 \
    "{'ph':'M','name':'" what "_name','pid':" #pid ",'tid':" #tid ",'args':{'name':'" name "'}},"

/* clang-format off */

static void todays_kineto(void **state)
{
    expect_listing(*state,
        "{'traceEvents':["
        X("Trace", "PyTorch Profiler (0)", "Spans", "PyTorch Profiler", 1, 900, "")
        X("user_annotation", "ProfilerStep#3", 9, 9, 100, 50, "")
        X("python_function", "train.py(4): step", 9, 9, 101, 40, "")
        X("cpu_op", "aten::conv2d", 9, 9, 102, 10, "'Concrete Inputs':['', '[2, 2]'],"
          "'Input type':['float'],'Input Dims':[[8, 3], []],'Sequence number':0,'Fwd thread id':0")
        X("cpu_op", "AddBackward0", 9, 11, 120, 5,
          "'Concrete Inputs':['1'],'Sequence number':7,'Fwd thread id':1,'flops':12")
        X("cuda_driver", "cuLaunchKernel", 9, 9, 103, 1.5, "'correlation':5")
        X("cuda_runtime", "cudaGraphLaunch", 9, 9, 130, 1, "'correlation':6")
        X("overhead", "Activity Buffer Request", -1, 0, 140, 2, "")
        X("kernel", "conv", 0, 7, 110.001, 2.002,
          "'device':0,'stream':7,'correlation':5,'grid':[64,1,1],'registers per thread':32")
        X("kernel", "ncclKernel", 0, 8, 132, 1, "'device':0,'stream':8,'correlation':6,"
          "'dtype':'Float','Collective name':'allreduce','In msg nelems':4,'Out msg nelems':8,"
          "'Group size':2,'Process Group Name':'0','Process Group Ranks':'[0, 1]','Seq':3")
        X("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 0, 7, 133, 1, "'bytes':64,'correlation':6")
        X("gpu_user_annotation", "ProfilerStep#3", 0, 7, 110, 24, "")
        X("cuda_sync", "Stream Sync", 0, 7, 135, 25, "")
        "{'ph':'i','name':'[memory]','ts':104,'args':{'Device Type':1,'Device Id':0,'Bytes':512,"
        "'Total Allocated':2048}},"
        "{'ph':'i','name':'[memory]','ts':105,'args':{'Device Type':0,'Device Id':-1,'Bytes':-4}},"
        "{'ph':'f','id':5,'ts':110,'cat':'ac2g'},{'ph':'i','name':'Record Window End','ts':999}],"
        "'baseTimeNanoseconds':1700000000000000000,'with_stack':1,'record_shapes':true,"
        "'deviceProperties':[{'id':0,'name':'NVIDIA H200','numSms':132}],"
        "'distributedInfo':{'rank':3,'world_size':8}}",

        "step ProfilerStep#3 0-50000 t9\n"
        "python train.py(4): step 1000-41000 t9\n"
        "operator aten::conv2d 2000-12000 t9{\"input_dims\":[[8,3],[]],\"input_types\":[\"float\"],"
        "\"concrete_inputs\":[\"\",\"[2, 2]\"]} #0\n"
        "api cuLaunchKernel 3000-4500 t9\n"
        "operator AddBackward0 20000-25000 t11{\"flops\":12,\"backward\":true} #7\n"
        "api cudaGraphLaunch 30000-31000 t9\n"
        "overhead Activity Buffer Request 40000-42000 t0\n"
        "kernel conv 10001-12003 gpu0/7 by cuLaunchKernel grid=64 regs=32\n"
        "communication ncclKernel 32000-33000 gpu0/8 by cudaGraphLaunch in graph"
        "{\"collective\":\"allreduce\",\"elements_in\":4,\"elements_out\":8,\"dtype\":\"Float\","
        "\"group_size\":2,\"group_name\":\"0\",\"group_ranks\":\"[0, 1]\",\"sequence\":3}\n"
        "copy Memcpy HtoD (Pageable -> Device) 33000-34000 gpu0/7 by cudaGraphLaunch"
        " bytes=64 direction=1 memory=1 in graph\n"
        "memory 4000 device=1 512 of 2048\n"
        "memory 5000 device=0 -4 of 0\n"
        "device 0: NVIDIA H200 by NVIDIA, 132 SMs, rank 3\n"
        "record_shapes=1\nwith_stack=1\nworld_size=8\n"
        "wall 60000 from 1700000000000100000\n");
}

static void kineto_of_2021(void **state)
{
    expect_listing(*state,
        "{'computeProperties':[{'id':0,'name':'Tesla V100','multiProcessorCount':80}],'traceEvents':["
        X("Operator", "ProfilerStep#5", 24, "24", 1621401187223197, 90, "")
        X("Operator", "Optimizer.step#SGD.step", 24, "24", 1621401187223198, 50, "")
        X("Operator", "aten::add", 24, "24", 1621401187223199, 9,
          "'Call stack':'a/b.py(40): inner;main.py(7): <module>'")
        X("Runtime", "cudaMemsetAsync", 24, 24, 1621401187223200, 2, "'correlation':311")
        X("Memset", "Memset (Device)", 0, "stream 7", 1621401187223207.001, 0, "'correlation':311")
        X("Kernel", "lost", 0, "stream 7", 0, 1621401187223207, "")
        "{}]}",

        "step ProfilerStep#5 0-90000 t24\n"
        "annotation Optimizer.step#SGD.step 1000-51000 t24\n"
        "operator aten::add 2000-11000 t24 <inner@a/b.py:40 <<module>@main.py:7\n"
        "api cudaMemsetAsync 3000-5000 t24\n"
        "memset Memset (Device) 10001-10001 gpu0/7 by cudaMemsetAsync\n"
        "device 0: Tesla V100 by NVIDIA, 80 SMs, rank -1\n"
        "! invalid_times 1\n"
        "wall 90000 from 1621401187223197000\n");
}

static void rocm_puts_sizes_on_the_call(void **state)
{
    expect_listing(*state,
        "{'deviceProperties':[{'id':0,'name':'AMD Instinct','numSms':304}],'traceEvents':["
        X("cuda_runtime", "hipMemcpyWithStream", 9, 9, 0, 2, "'stream':'0x0','size':'2560','correlation':1")
        X("cuda_runtime", "hipLaunchKernel", 9, 9, 3, 1, "'grid':[3,1,1],'correlation':2")
        X("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 9, 3, 1, 1, "'device':9,'correlation':1")
        X("kernel", "add", 9, 3, 5, 1, "'device':9,'correlation':2")
        "{}]}",

        "api hipMemcpyWithStream 0-2000 t9\n"
        "api hipLaunchKernel 3000-4000 t9\n"
        "copy Memcpy DtoD (Device -> Device) 1000-2000 gpu9/3 by hipMemcpyWithStream"
        " bytes=2560 direction=3 memory=3\n"
        "kernel add 5000-6000 gpu9/3 by hipLaunchKernel grid=3 regs=0\n"
        "device 9: AMD Instinct by AMD, 304 SMs, rank -1\n"
        "wall 6000 from 0\n");
}

static void jax_names_its_tracks(void **state)
{
    expect_listing(*state,
        "{'displayTimeUnit':'ns','traceEvents':["
        X("", "fusion", 2, 13, 20, 5, "'correlation_id':'4','hlo_op':'dot.1',"
          "'kernel_details':'regs:16 static_shared:0 dynamic_shared:0 grid:12,1,1 block:128,1,1'")
        X("", "MemcpyD2H", 2, 14, 30, 1,
          "'memcpy_details':'kind_src:device kind_dst:pinned size:4 dest:0 async:1'")
        X("", "jit_step(1)", 2, 99, 20, 11, "")
        X("", "train", 701, 5, 10, 30, "'step_num':'2'")
        X("", "$api.py:12 jit", 701, 5, 11, 9, "")
        X("", "fusion", 701, 5, 12, 1, "'correlation_id':'4'")
        NAME("process", 2, 0, "host-a /device:GPU:1") NAME("process", 701, 0, "/host:CPU")
        NAME("thread", 2, 13, "Stream #13(Compute)") NAME("thread", 2, 14, "Stream #14(MemcpyD2H)")
        NAME("thread", 2, 99, "XLA Modules")
        "{}]}",

        "step train 0-30000 t5\n"
        "python $api.py:12 jit 1000-10000 t5\n"
        "api fusion 2000-3000 t5\n"
        "kernel fusion 10000-15000 gpu1/13 by fusion grid=12 regs=16{\"hlo_op\":\"dot.1\"}\n"
        "copy MemcpyD2H 20000-21000 gpu1/14 bytes=4 direction=2 memory=2\n"
        "! events_ignored 1\n"
        "wall 30000 from 0\n");
}

static void begin_and_end_in_a_bare_array(void **state)
{
    expect_listing(*state,
        "[{'ph':'E','pid':1,'tid':1,'ts':1},{'ph':'B','name':'open','pid':1,'tid':1,'ts':2},"
        "{'ph':'B','name':'outer','pid':1,'tid':1,'ts':3},{'ph':'B','name':'inner','pid':1,'tid':1,'ts':4},"
        "{'ph':'B','name':'k','cat':'cuda','pid':'Device 2','tid':'Stream 7','ts':5},"
        "{'ph':'E','pid':1,'tid':1,'ts':6},{'ph':'E','pid':1,'tid':1,'ts':7},"
        "{'ph':'E','pid':'Device 2','tid':'Stream 7','ts':9,'args':{'grid':[5]}},"
        "{'ph':'B','name':'never ends','pid':'Device 2','tid':'Stream 7','ts':10}]",

        "annotation open 0-8000 t1\n"
        "annotation outer 1000-5000 t1\n"
        "annotation inner 2000-4000 t1\n"
        "kernel k 3000-7000 gpu2/7 grid=5 regs=0\n"
        "! unfinished_spans 1\n! unmatched_events 1\n! unmatched_events 1\n"
        "wall 8000 from 0\n");
}

static void nothing_is_dropped_silently(void **state)
{
    expect_listing(*state,
        "{'WARNING':['Exceeded max GPU buffer count'],'traceEvents':["
        X("kernel", "good", 0, 7, 10, 1, "")
        X("kernel", "backwards", 0, 7, 12, -1, "")
        X("kernel", "endless", 0, 7, 12, 1e30, "")
        X("kernel", "no time", 0, 7, N/A, 1, "")
        X("next_years_annotation", "not work", 0, 7, 10, 5, "")
        NAME("process", 0, 0, "GPU 0") NAME("thread", 0, 7, "stream 7")
        "7,{'name':'no phase'},{'ph':'C','ts':1},{'ph':'b','ts':1},{'ph':'P','ts':1},{'ph':'i','ts':11}]}",

        "kernel good 0-1000 gpu0/7\n"
        "! tracer_warning 1\n! invalid_times 1\n! unreadable_events 4\n! events_ignored 1\n"
        "! events_ignored 1\n! events_ignored 1\n! events_ignored 1\n! events_ignored 1\n"
        "! json_repaired 1\n"
        "wall 5000 from 0\n");
}

#define LAUNCH(pid, ts, id) X("cuda_runtime", "cudaLaunchKernel", pid, pid, ts, 1, "'correlation':" #id)
#define KERNEL(ts, id) X("kernel", "k", 0, 7, ts, 1, "'correlation':" #id)

static void lost_records_and_skewed_clocks_are_named(void **state)
{
    expect_listing(*state,
        "[" LAUNCH(1, 50, 1) LAUNCH(1, 52, 2) X("cuda_runtime", "cudaStreamBeginCapture", 1, 1, 54, 1, "")
        LAUNCH(1, 56, 3) X("cuda_runtime", "cudaStreamEndCapture", 1, 1, 58, 1, "") LAUNCH(1, 60, 4)
        LAUNCH(1, 62, 5) KERNEL(10, 1) KERNEL(70, 4) "{}]",

        "api cudaLaunchKernel 40000-41000 t1\napi cudaLaunchKernel 42000-43000 t1\n"
        "api cudaStreamBeginCapture 44000-45000 t1\napi cudaLaunchKernel 46000-47000 t1\n"
        "api cudaStreamEndCapture 48000-49000 t1\napi cudaLaunchKernel 50000-51000 t1\n"
        "api cudaLaunchKernel 52000-53000 t1\n"
        "kernel k 0-1000 gpu0/7 by cudaLaunchKernel\nkernel k 60000-61000 gpu0/7 by cudaLaunchKernel\n"
        "! lost_gpu_records 1\n! clock_skew 1\n"
        "wall 61000 from 0\n");
}

static void an_id_of_two_processes_names_no_launch(void **state)
{
    expect_listing(*state,
        "[" LAUNCH(1, 1, 1) LAUNCH(2, 2, 1) LAUNCH(2, 4, 2) KERNEL(6, 1) KERNEL(8, 2) "{}]",

        "api cudaLaunchKernel 0-1000 t1\napi cudaLaunchKernel 1000-2000 t2\n"
        "api cudaLaunchKernel 3000-4000 t2\n"
        "kernel k 5000-6000 gpu0/7\nkernel k 7000-8000 gpu0/7 by cudaLaunchKernel\n"
        "! ambiguous_launches 1\n"
        "wall 8000 from 0\n");
}

/* clang-format on */

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_setup, scratch_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(todays_kineto),
        TEST(kineto_of_2021),
        TEST(rocm_puts_sizes_on_the_call),
        TEST(jax_names_its_tracks),
        TEST(begin_and_end_in_a_bare_array),
        TEST(nothing_is_dropped_silently),
        TEST(lost_records_and_skewed_clocks_are_named),
        TEST(an_id_of_two_processes_names_no_launch),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
