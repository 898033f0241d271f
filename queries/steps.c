#include "queries/steps.h"

#include "store/summary/names.h"
#include "util/map.h"
#include "util/number.h"

#define WARM_UP_RATIO 1.25

int64_t step_idle_ns(const struct step_row *step)
{
    int64_t total = 0;

    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
        total += step->idle_ns[cause];
    return total;
}

int64_t step_gpu_ns(const struct step_row *step)
{
    return busy_total(&step->busy) + step_idle_ns(step);
}

static int64_t step_host_ns(const struct step_row *step)
{
    return step->end_ns - step->start_ns;
}

static int value_compare(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int64_t percentile_of(int64_t *values, size_t count, int percentile)
{
    size_t rank = (count * (size_t)percentile + 99) / 100;

    if (!count)
        return 0;
    qsort(values, count, sizeof(*values), value_compare);
    return values[rank ? rank - 1 : 0];
}

/* A device's span begins at its first activity, so the first step may lack the wait for its input.
 */
static bool lacks_its_wait(const struct query *query, const struct step_row *step, int64_t usual_ns)
{
    int64_t lacking_ns = usual_ns - step_gpu_ns(step);

    return query->mode != PROFILE_DUTY_CYCLED && step->source != STEPS_SERVING &&
           lacking_ns > usual_ns / 5 && step->gpu_start_ns - step->start_ns > lacking_ns / 2;
}

/* Leading steps are warm-up while they are slower than nine in ten of the later half, by far. */
static void warm_up_mark(const struct query *query, int64_t device, uint8_t *states,
                         int64_t *values)
{
    const struct step_row *steps = query->summary.steps.items;
    size_t count = 0, marked = 0, half;
    int64_t median;
    double limit;

    for (size_t i = 0; i < query->summary.steps.count; i++) {
        if (steps[i].device == device && states[i] == STEP_COUNTED)
            values[count++] = step_gpu_ns(&steps[i]);
    }
    half = count / 2;
    limit = WARM_UP_RATIO *
            (double)percentile_of(values + half, count - half, count - half >= 10 ? 90 : 50);
    median = percentile_of(values + half, count - half, 50);
    for (size_t i = 0; i < query->summary.steps.count && marked < half; i++) {
        /* A server's first batch is long because it is a prefill, unless it compiles. */
        bool serving = steps[i].source == STEPS_SERVING &&
                       steps[i].idle_ns[CAUSE_COMPILATION] < step_gpu_ns(&steps[i]) / 4;

        if (steps[i].device != device || states[i] != STEP_COUNTED)
            continue;
        if (!marked && lacks_its_wait(query, &steps[i], median))
            states[i] = STEP_PARTIAL;
        if (serving || (double)step_gpu_ns(&steps[i]) <= limit)
            break;
        states[i] = STEP_WARM_UP;
        marked++;
    }
}

uint8_t *steps_classify(struct query *query, bool include_warm_up)
{
    size_t count = query->summary.steps.count;
    uint8_t *states = calloc(count + 1, 1);
    int64_t *values = calloc(count + 1, sizeof(*values));

    if (!query_allocated(query, states && values)) {
        free(states);
        free(values);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        states[i] = query->summary.steps.items[i].whole ? STEP_COUNTED : STEP_PARTIAL;
    /* A range that starts later has no warm-up of its own. */
    for (size_t id = 1;
         !include_warm_up && query->scope.start_ns <= 0 && id <= query->dictionary->devices.count;
         id++)
        warm_up_mark(query, (int64_t)id, states, values);
    free(values);
    return states;
}

/* The counted steps' values; the caller frees them. */
static int64_t *values_of(struct query *query, const uint8_t *states,
                          int64_t (*measure)(const struct step_row *), size_t *count)
{
    int64_t *values = calloc(query->summary.steps.count + 1, sizeof(*values));

    *count = 0;
    for (size_t i = 0; query_allocated(query, values) && i < query->summary.steps.count; i++) {
        if (states[i] == STEP_COUNTED)
            values[(*count)++] = measure(&query->summary.steps.items[i]);
    }
    return values;
}

struct spread {
    size_t count;
    int64_t least, median, most;
};

static struct spread spread_set(struct query *query, json_t *parent, const char *key,
                                const uint8_t *states, int64_t (*measure)(const struct step_row *))
{
    struct spread spread = {0};
    int64_t *values = values_of(query, states, measure, &spread.count);
    json_t *object = key ? query_child(query, parent, key, json_object()) : NULL;

    spread.least = percentile_of(values, spread.count, 0);
    spread.median = percentile_of(values, spread.count, 50);
    spread.most = percentile_of(values, spread.count, 100);
    if (key) {
        query_set_int(query, object, "min", spread.least);
        query_set_int(query, object, "p50", spread.median);
        query_set_int(query, object, "p90", percentile_of(values, spread.count, 90));
        query_set_int(query, object, "p99", percentile_of(values, spread.count, 99));
        query_set_int(query, object, "max", spread.most);
    }
    free(values);
    return spread;
}

/* A step that runs on several devices is one step. */
static int64_t steps_in_state(const struct query *query, const uint8_t *states,
                              enum step_state state)
{
    struct map seen = {0};
    int64_t count = 0;

    for (size_t i = 0; i < query->summary.steps.count; i++) {
        int64_t number = query->summary.steps.items[i].number;

        if (states[i] != state || map_get(&seen, (uint64_t)number) ||
            !map_put(&seen, (uint64_t)number, 1))
            continue;
        count++;
    }
    map_free(&seen);
    return count;
}

void steps_summarise(struct query *query, const uint8_t *states, const char *key)
{
    struct spread gpu = spread_set(query, NULL, NULL, states, step_gpu_ns);

    if (gpu.count)
        query_pack(query, query->result, "{s{sI sI sI}}", key, "counted",
                   (json_int_t)steps_in_state(query, states, STEP_COUNTED), "median_gpu_ns",
                   (json_int_t)gpu.median, "median_host_ns",
                   (json_int_t)spread_set(query, NULL, NULL, states, step_host_ns).median);
}

static enum idle_cause main_cause(const struct step_row *step)
{
    enum idle_cause main = 0;

    for (enum idle_cause cause = 1; cause < CAUSE_COUNT; cause++)
        main = step->idle_ns[cause] > step->idle_ns[main] ? cause : main;
    return main;
}

static void split_set(struct query *query, json_t *row, const struct step_row *step,
                      int64_t divisor)
{
    query_set_int(query, row, "gpu_ns", step_gpu_ns(step) / divisor);
    query_set_int(query, row, "compute_ns", step->busy.compute_ns / divisor);
    query_set_int(query, row, "exposed_communication_ns",
                  step->busy.exposed_communication_ns / divisor);
    query_set_int(query, row, "exposed_copy_ns", step->busy.exposed_copy_ns / divisor);
    query_set_int(query, row, "idle_ns", step_idle_ns(step) / divisor);
    if (step_idle_ns(step) > step_gpu_ns(step) / 20)
        query_set(query, row, "main_idle_cause", json_string(idle_cause_name(main_cause(step))));
    query_set_int(query, row, "activities", step->activities / divisor);
}

static void figures_set(struct query *query, const uint8_t *states)
{
    struct spread gpu = spread_set(query, query->result, "gpu_ns", states, step_gpu_ns);
    struct spread host = spread_set(query, query->result, "host_ns", states, step_host_ns);
    struct step_row sum = {0};

    for (size_t i = 0; i < query->summary.steps.count; i++) {
        const struct step_row *step = &query->summary.steps.items[i];

        if (states[i] != STEP_COUNTED)
            continue;
        sum.activities += step->activities;
        sum.busy.compute_ns += step->busy.compute_ns;
        sum.busy.exposed_communication_ns += step->busy.exposed_communication_ns;
        sum.busy.exposed_copy_ns += step->busy.exposed_copy_ns;
        for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
            sum.idle_ns[cause] += step->idle_ns[cause];
    }
    split_set(query, query_child(query, query->result, "mean", json_object()), &sum,
              max_i64((int64_t)gpu.count, 1));
    if (host.most / 2 > host.least && gpu.most - gpu.least < gpu.median / 8)
        query_caveat(
            query, "host_runs_ahead",
            "Steps take from %s to %s on the host but about %s each on the GPU. The host runs "
            "ahead and then waits, so a long host step is not a slow step.",
            duration_text(host.least).text, duration_text(host.most).text,
            duration_text(gpu.median).text);
}

static void step_row_make(struct query *query, json_t *row, size_t index, void *states)
{
    const struct step_row *step = &query->summary.steps.items[index];
    enum step_state state = ((const uint8_t *)states)[index];
    struct batch batch;

    query_set_int(query, row, "step", step->number);
    query_set_device(query, row, step->device);
    if (state != STEP_COUNTED)
        query_set(query, row, "set_aside",
                  json_string(state == STEP_PARTIAL ? "partial" : "warm_up"));
    if (step->source == STEPS_SERVING && batch_parse(query_string(query, step->name), &batch))
        query_pack(query, row, "{ss sI}", "phase", batch.phase, "batch_size",
                   (json_int_t)batch.requests);
    query_set_int(query, row, "host_start_ns", step->start_ns);
    query_set_int(query, row, "host_ns", step_host_ns(step));
    query_set_int(query, row, "gpu_start_ns", step->gpu_start_ns);
    split_set(query, row, step, 1);
}

static void source_set(struct query *query)
{
    static const char *const sources[] = {
        [STEPS_NAMED] = "step_name",       [STEPS_SERVING] = "serving_batches",
        [STEPS_MARKED] = "step_markers",   [STEPS_FRAMES] = "frames",
        [STEPS_RANGES] = "repeated_range", [STEPS_DETECTED] = "detected"};
    const struct step_row *step = query->summary.steps.items;
    struct text folded = {0};

    query_set(query, query->result, "steps_from",
              json_string(sources[(size_t)step->source % COUNT_OF(sources)]));
    if (step->source == STEPS_DETECTED) {
        query_caveat(
            query, "steps_detected",
            "Nothing marks steps, so these are repeats of one sequence of launches. They may be "
            "layers or inner loops; mark steps with NVTX or profiler.step() to be sure.");
        return;
    }
    name_fold(&folded, query_string(query, step->name));
    query_set(query, query->result, "step_name", shortened(text_string(&folded), 80));
    text_free(&folded);
}

static void breakdown_report(struct query *query, uint8_t *states)
{
    int64_t counted = steps_in_state(query, states, STEP_COUNTED);

    source_set(query);
    query_set_int(query, query->result, "steps_counted", counted);
    query_set_int(query, query->result, "steps_partial",
                  steps_in_state(query, states, STEP_PARTIAL));
    query_set_int(query, query->result, "steps_warm_up",
                  steps_in_state(query, states, STEP_WARM_UP));
    if (!counted) {
        query_set(
            query, query->result, "missing",
            json_string(
                "No step was observed whole, so there are no figures over steps. Widen the "
                "range, or record longer windows with `stallscope record --full -- COMMAND`."));
    } else if (!query->scope.cursor) {
        figures_set(query, states);
        serving_report(query, states);
        outliers_report(query, states);
    }
}

json_t *step_breakdown(struct profile *profile, const struct scope *scope, bool include_warm_up,
                       struct error *error)
{
    struct query query;
    uint8_t *states;

    if (query_begin(&query, profile, scope,
                    SUMMARY_PART(DEVICES) | SUMMARY_PART(STEPS) | SUMMARY_PART(STEP_KERNELS),
                    error) < 0)
        return query_finish(&query);
    states = steps_classify(&query, include_warm_up);
    if (states && query.summary.steps.count)
        breakdown_report(&query, states);
    else if (query_require_activity(&query))
        query_set(
            &query, query.result, "missing",
            json_string(
                scope->step_name
                    ? "No span whose name contains step_name launched GPU work here. "
                      "kernel_attribution with group_by range lists the ranges."
                    : "No steps were found here: nothing marks them, and no sequence of launches "
                      "repeats. "
                      "Name a range with step_name, or mark steps with NVTX or profiler.step()."));
    query_page(&query, "steps", states ? query.summary.steps.count : 0, step_row_make, states);
    free(states);
    return query_finish(&query);
}
