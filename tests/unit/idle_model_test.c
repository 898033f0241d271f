/* Holds the interval arithmetic to a model that decides each microsecond by the definitions. */
#include "store/summary/summary.h"
#include "tests/support/scene.h"
#include "tests/support/unit.h"
#include "util/number.h"
#include "util/random.h"

#define SEEDS 24
#define TICKS 12000
#define MAX_EVENTS 400
#define NONE CAUSE_COUNT

struct host_event {
    const char *name;
    enum span_kind kind;
    enum idle_cause cause;
    bool sync;
    int64_t start, end;
};

struct work {
    enum activity_kind kind;
    int64_t start, end;
    int launch; /* an index of a host event, or -1 */
};

struct world {
    struct host_event host[MAX_EVENTS];
    struct work work[MAX_EVENTS];
    int host_count, work_count;
    int running[TICKS]; /* by priority: 3 compute, 2 communication, 1 copy, 0 nothing */
};

struct totals {
    int64_t compute, communication, copy, span, causes[CAUSE_COUNT];
};

static const struct host_event kinds[] = {
    {"Activity Buffer Request", SPAN_OVERHEAD, .cause = CAUSE_PROFILER_OVERHEAD},
    {"enumerate(DataLoader)#next", SPAN_ANNOTATION, .cause = CAUSE_DATA_LOADING},
    {"cuModuleLoadData", SPAN_API, .cause = CAUSE_COMPILATION},
    {"cudaMalloc", SPAN_API, .cause = CAUSE_MEMORY_ALLOCATION},
    {"torch/serialization.py(9): save", SPAN_PYTHON, .cause = CAUSE_IO},
    {"<built-in function collect>", SPAN_PYTHON, .cause = CAUSE_GARBAGE_COLLECTION},
    {"<built-in function sleep>", SPAN_PYTHON, .cause = CAUSE_HOST_WAIT},
    {"cudaStreamSynchronize", SPAN_API, NONE, .sync = true},
    {"cudaDeviceSynchronize", SPAN_API, NONE, .sync = true},
    {"aten::thing", SPAN_OPERATOR, .cause = NONE},
    {"phase", SPAN_ANNOTATION, .cause = NONE},
};

static void launch_add(struct world *world, struct random *random, int64_t start, int64_t end)
{
    static const enum activity_kind choices[] = {ACTIVITY_KERNEL, ACTIVITY_KERNEL, ACTIVITY_MEMSET,
                                                 ACTIVITY_COPY, ACTIVITY_COMMUNICATION};
    bool recorded = random_below(random, 8);
    int64_t at = start + 1 + random_below(random, random_below(random, 4) ? 30 : 600);

    if (recorded)
        world->host[world->host_count++] =
            (struct host_event){"cudaLaunchKernel", SPAN_API, NONE, false, start, end};
    /* Starts are distinct, so one activity ends each gap. */
    for (int i = 0; i < world->work_count; i++) {
        if (world->work[i].start == at) {
            at++;
            i = -1;
        }
    }
    world->work[world->work_count++] =
        (struct work){choices[random_below(random, COUNT_OF(choices))], at,
                      at + random_below(random, 120), recorded ? world->host_count - 1 : -1};
}

static void world_fill(struct world *world, struct random *random, int64_t now, int64_t limit,
                       int depth)
{
    while (world->host_count < MAX_EVENTS && world->work_count < MAX_EVENTS) {
        struct host_event event = kinds[random_below(random, COUNT_OF(kinds))];
        bool launch = random_below(random, 2);

        event.start = now + 1 + random_below(random, random_below(random, 6) ? 20 : 400);
        now = event.end = event.start + 1 + random_below(random, launch ? 12 : 500 >> depth);
        if (now >= limit)
            return;
        if (launch) {
            launch_add(world, random, event.start, event.end);
            continue;
        }
        world->host[world->host_count++] = event;
        if (event.kind != SPAN_API && depth < 2)
            world_fill(world, random, event.start, event.end, depth + 1);
    }
}

static void world_paint(struct world *world)
{
    for (const struct work *work = world->work; work < world->work + world->work_count; work++) {
        int rank = work->kind == ACTIVITY_COPY ? 1 : work->kind == ACTIVITY_COMMUNICATION ? 2 : 3;

        for (int64_t tick = work->start; tick < work->end; tick++)
            world->running[tick] = rank > world->running[tick] ? rank : world->running[tick];
    }
}

static const struct host_event *launch_at(const struct world *world, int64_t tick)
{
    for (const struct work *work = world->work; work < world->work + world->work_count; work++) {
        if (work->start == tick && work->end > tick)
            return work->launch < 0 ? NULL : &world->host[work->launch];
    }
    return NULL;
}

static const struct host_event *sync_draining(const struct world *world, int64_t idle_from,
                                              const struct host_event *launch)
{
    const struct host_event *last = NULL;

    for (const struct host_event *event = world->host; event < world->host + world->host_count;
         event++) {
        if (event->sync && event->start <= idle_from + 20 &&
            (!launch || event->start <= launch->start))
            last = event;
    }
    return last && last->end >= idle_from - 20 ? last : NULL;
}

static enum idle_cause cause_at(const struct world *world, int64_t tick, int64_t gap,
                                const struct host_event *launch, const struct host_event *sync)
{
    enum idle_cause cause =
        sync && sync->start <= tick && tick < sync->end + 100 ? CAUSE_HOST_SYNC : NONE;
    bool covered = false;

    if (launch && tick >= launch->end)
        return CAUSE_DEPENDENCY_WAIT;
    for (const struct host_event *event = world->host; event < world->host + world->host_count;
         event++) {
        if (event->start <= tick && tick < event->end) {
            covered = true;
            cause = event->cause < cause ? event->cause : cause;
        }
    }
    if (cause != NONE)
        return cause;
    if (gap < 200)
        return launch ? CAUSE_LAUNCH_OVERHEAD : CAUSE_UNKNOWN;
    return covered ? CAUSE_HOST_COMPUTE : CAUSE_UNKNOWN;
}

static struct totals model(const struct world *world, int64_t from, int64_t to)
{
    const struct host_event *sync = NULL, *launch = NULL;
    int64_t first = 0, last = TICKS, gap_start = 0, gap_end = 0;
    struct totals totals = {0};

    while (!world->running[first])
        first++;
    while (!world->running[last - 1])
        last--;
    for (int64_t tick = first; tick < last; tick++) {
        int running = world->running[tick];

        if (!running && tick >= gap_end) {
            for (gap_start = gap_end = tick; !world->running[gap_end];)
                gap_end++;
            launch = launch_at(world, gap_end);
            sync = sync_draining(world, tick, launch) ? sync_draining(world, tick, launch) : sync;
        }
        if (tick < from || tick >= to)
            continue;
        totals.span++;
        totals.compute += running == 3;
        totals.communication += running == 2;
        totals.copy += running == 1;
        if (!running)
            totals.causes[cause_at(world, tick, gap_end - gap_start, launch, sync)]++;
    }
    return totals;
}

/* Writes the events in a shuffled order. A span at 0 fixes time zero. */
static void world_write(const struct world *world, struct scene *scene, uint64_t order_seed)
{
    int order[2 * MAX_EVENTS] = {0}, count = world->host_count + world->work_count;
    struct random random = {order_seed};

    for (int i = 0; i < count; i++) {
        int64_t other = random_below(&random, i + 1);

        order[i] = order[other];
        order[other] = i;
    }
    scene_span(scene, SPAN_OPERATOR, "start", 0, 1);
    for (int i = 0; i < count; i++) {
        if (order[i] >= world->host_count) {
            const struct work *work = &world->work[order[i] - world->host_count];

            scene->like =
                (struct activity){.kind = work->kind, .correlation = (uint64_t)work->launch + 1};
            scene_activity(scene, work->kind == ACTIVITY_COPY ? "copy" : "work", work->start,
                           work->end);
        } else {
            const struct host_event *event = &world->host[order[i]];

            scene->correlation = (uint64_t)order[i];
            if (event->kind == SPAN_API)
                scene_call(scene, event->name, event->start, event->end);
            else
                scene_span(scene, event->kind, event->name, event->start, event->end);
        }
    }
}

static void range_check(const struct world *world, struct scene *scene, int64_t from, int64_t to,
                        int64_t seen[CAUSE_COUNT])
{
    const char *format = to == INT64_MAX ? "{}" : "{'start_ms': %.3f, 'end_ms': %.3f}";
    const json_t *verdict =
        scene_ask(scene, "gpu_busy_verdict", format, (double)from / 1e3, (double)to / 1e3);
    const json_t *idle =
        scene_ask(scene, "idle_gaps", format, (double)from / 1e3, (double)to / 1e3);
    struct totals expected = model(world, from, to);
    int64_t sum = 0;

    assert_int_equal(int_at(verdict, "devices.0.active_span_ns"), expected.span * 1000);
    assert_int_equal(int_at(verdict, "devices.0.compute_ns"), expected.compute * 1000);
    assert_int_equal(int_at(verdict, "devices.0.exposed_communication_ns"),
                     expected.communication * 1000);
    assert_int_equal(int_at(verdict, "devices.0.exposed_copy_ns"), expected.copy * 1000);
    assert_int_equal(int_at(verdict, "devices.0.idle_after_launch_ns"),
                     expected.causes[CAUSE_DEPENDENCY_WAIT] * 1000);
    assert_true(number_at(verdict, "devices.0.busy_pct_of_active") <= 100);
    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        const json_t *row = row_with(idle, "causes", "cause", idle_cause_name(cause));

        assert_int_equal(row ? int_at(row, "idle_ns") : 0, expected.causes[cause] * 1000);
        sum += expected.causes[cause] * 1000;
        seen[cause] += expected.causes[cause];
    }
    assert_int_equal(int_at(idle, "idle_ns"), sum);
    assert_int_equal(int_at(verdict, "devices.0.busy_ns") + sum, expected.span * 1000);
}

static struct world *world_new(uint64_t seed)
{
    struct world *world = calloc(1, sizeof(*world));

    if (!world)
        abort();
    world_fill(world, &(struct random){seed}, 1, TICKS - 1000, 0);
    world_paint(world);
    return world;
}

static void every_tick_matches_the_model(void **folder)
{
    int64_t seen[CAUSE_COUNT] = {0};

    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = world_new(seed);
        struct random random = {seed};
        int64_t from = 3000 + random_below(&random, 4000);
        struct scene scene;

        scene_begin(&scene, *folder, PROFILE_IMPORTED);
        world_write(world, &scene, seed);
        range_check(world, &scene, 0, INT64_MAX, seen);
        range_check(world, &scene, from, from + 1 + random_below(&random, 3000), seen);
        scene_end(&scene);
        free(world);
    }
    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
        assert_true(seen[cause] > 0 || cause == CAUSE_PAGEABLE_COPY);
}

static void order_and_time_shift_change_nothing(void **folder)
{
    static const char *const tools[] = {"triage",         "gpu_busy_verdict", "idle_gaps",
                                        "step_breakdown", "top_kernels",      "kernel_attribution"};

    for (uint64_t seed = 1; seed <= SEEDS / 4; seed++) {
        struct world *world = world_new(seed);
        struct scene scenes[2];

        for (int i = 0; i < 2; i++) {
            scene_begin(&scenes[i], *folder, PROFILE_IMPORTED);
            scenes[i].shift_ns = i * INT64_C(987654321987654321);
            world_write(world, &scenes[i], seed + 100 * (uint64_t)i);
        }
        for (size_t tool = 0; tool < COUNT_OF(tools); tool++) {
            char *texts[2];

            for (int i = 0; i < 2; i++) {
                json_t *result = (json_t *)scene_ask(&scenes[i], tools[tool], "{}");

                json_object_del(result, "profile");
                json_object_del(result, "evidence_id");
                for (size_t k = 0; k < json_array_size(json_object_get(result, "findings")); k++)
                    json_object_del(json_array_get(json_object_get(result, "findings"), k), "next");
                texts[i] = json_dumps(result, 0);
            }
            assert_string_equal(texts[0], texts[1]);
            free(texts[0]);
            free(texts[1]);
        }
        scene_end(&scenes[0]);
        scene_end(&scenes[1]);
        free(world);
    }
}

/* Spans that cross, work before its launch, ids that recur, and coverage that ignores the work. */
static void disorder_write(struct scene *scene, struct random *random, enum profile_mode mode)
{
    static const char *const names[] = {"step 1",
                                        "step[DECODE bs=2]",
                                        "cudaMemcpy",
                                        "cudaStreamSynchronize",
                                        "ncclKernel",
                                        "",
                                        "autograd::engine::evaluate_function: X",
                                        "dataloader",
                                        "aten::mm",
                                        "gc"};

    scene_add_device(scene, 1);
    scene_add_thread(scene);
    for (int64_t window = 0; window < (mode == PROFILE_IMPORTED ? 1 : 4); window++) {
        for (int64_t count = random_below(random, 120); count--;) {
            int64_t start = 5000 * window + random_below(random, 4000);
            int64_t end = start + random_below(random, random_below(random, 4) ? 60 : 1500);
            const char *name = names[random_below(random, COUNT_OF(names))];

            scene->thread = 1 + (uint32_t)random_below(random, 2);
            scene->device = 1 + (uint32_t)random_below(random, 2);
            scene->correlation = (uint64_t)random_below(random, 40);
            scene->like.kind = (uint8_t)random_below(random, ACTIVITY_GRAPH + 1);
            scene->like.memory = (uint8_t)random_below(random, MEMORY_MANAGED + 1);
            if (count % 3 == 0)
                scene_activity(scene, name, start, end);
            else if (count % 3 == 1)
                scene_call(scene, name, start, end);
            else
                scene_span(scene, (enum span_kind)random_below(random, SPAN_SYSTEM + 1), name,
                           start, end);
        }
        if (mode != PROFILE_IMPORTED)
            scene_window(scene, 5000 * window + random_below(random, 2000),
                         5000 * window + 2000 + random_below(random, 3000),
                         random_below(random, 500));
    }
}

static void causes_add_up_even_in_disorder(void **folder)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const char *scope = seed % 2 ? "{}" : "{'start_ms': 1.2, 'end_ms': 11.3}";
        struct random random = {seed};
        const json_t *devices, *steps;
        struct scene scene;
        int64_t idle_ns = 0;

        scene_begin(&scene, *folder, (enum profile_mode)(seed % 3));
        disorder_write(&scene, &random, (enum profile_mode)(seed % 3));
        devices = value_at(scene_ask(&scene, "gpu_busy_verdict", "%s", scope), "devices");
        for (size_t i = 0; i < json_array_size(devices); i++) {
            const json_t *device = json_array_get(devices, i);
            int64_t own_ns = int_at(device, "active_span_ns") - int_at(device, "busy_ns");

            assert_int_equal(int_at(device, "idle_before_launch_ns") +
                                 int_at(device, "idle_after_launch_ns"),
                             own_ns);
            assert_true(number_at(device, "busy_pct_of_active") <= 100 &&
                        number_at(device, "busy_pct_of_trace") <= 100);
            idle_ns += int_at(device, "busy_ns") ? own_ns : 0;
        }
        if (idle_ns)
            assert_int_equal(int_at(scene_ask(&scene, "idle_gaps", "%s", scope), "idle_ns"),
                             idle_ns);
        scene_ask(&scene, "kernel_attribution", "%s", scope);
        steps = scene_ask(&scene, "step_breakdown", "%s", scope);
        if (count_at(steps, "steps"))
            scene_ask(&scene, "triage", "{'step': %lld}", (long long)int_at(steps, "steps.0.step"));
        scene_end(&scene);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_tick_matches_the_model),
        scratch_test(order_and_time_shift_change_nothing),
        scratch_test(causes_add_up_even_in_disorder),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
