#include "queries/verdict.h"

#include <math.h>

#include "queries/estimate.h"
#include "store/profile.h"
#include "util/map.h"
#include "util/number.h"
#include "util/text.h"

#define BOUND_SHARE 0.30
#define GPU_BOUND_SHARE 0.90
#define MIN_WINDOWS 3
#define UNEVEN_SHARE 0.05

/* The parts of a span that can name a verdict have that verdict's value; busy time follows. */
#define PART_BUSY VERDICT_GPU_BOUND
#define PART_COUNT (PART_BUSY + 1)

struct judgement {
    struct device_row total;
    /* The total, or if sampled, the same span split as the weighted windows split the run. */
    struct device_row typical;
    enum verdict verdict, observed, estimated; /* given; of `total`; of `typical` */
    /* Other verdicts that sampling error, or the slowdown from tracing, leaves open, as bits. */
    unsigned by_sampling, by_tracing;
    size_t windows;
    struct estimate busy;
    int64_t slowdown_ns; /* summed over devices, like the total */
};

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"communication_bound", "transfer_bound",   "host_bound",
                                        "dependency_bound",    "gpu_bound",        "mixed",
                                        "no_gpu_activity",     "insufficient_data"};

    return names[verdict];
}

static int64_t part_of(const struct device_row *row, int part)
{
    const int64_t parts[PART_COUNT] = {row->busy.exposed_communication_ns,
                                       row->busy.exposed_copy_ns, row->idle_before_launch_ns,
                                       row->idle_after_launch_ns, busy_total(&row->busy)};

    return parts[part];
}

static int largest_loss(const struct device_row *row)
{
    int largest = 0;

    for (int part = 1; part < PART_BUSY; part++)
        largest = part_of(row, part) > part_of(row, largest) ? part : largest;
    return largest;
}

static enum verdict verdict_of(const struct device_row *row)
{
    int largest = largest_loss(row);

    if (!part_of(row, PART_BUSY))
        return VERDICT_NO_GPU_ACTIVITY;
    if ((double)part_of(row, largest) / (double)row->observed_ns > BOUND_SHARE)
        return largest;
    return (double)part_of(row, PART_BUSY) / (double)row->observed_ns >= GPU_BOUND_SHARE
               ? VERDICT_GPU_BOUND
               : VERDICT_MIXED;
}

/*
 * By id - 1, for the caller to free: the devices that a sum is over. A job may open a device that
 * it never uses, which says nothing about what limits it.
 */
static bool *devices_summed(struct query *query, int64_t device)
{
    size_t count = query->dictionary->devices.count;
    bool *summed = calloc(count + 1, sizeof(*summed)), any = false;

    query_allocated(query, summed);
    if (!summed)
        return NULL;
    for (size_t i = 0; i < query->summary.devices.count; i++) {
        const struct device_row *row = &query->summary.devices.items[i];

        if (device ? row->device == device : busy_total(&row->busy) > 0)
            any = summed[row->device - 1] = true;
    }
    if (!any && !device)
        memset(summed, true, count);
    return summed;
}

void devices_drop_unused(struct query *query)
{
    bool *summed = devices_summed(query, 0);

    if (summed)
        query_ok(query, summary_keep_devices(&query->summary, summed,
                                             query->dictionary->devices.count, query->error));
    free(summed);
}

/* Merges the rows that a sum is over: each window's apart, or all into one. */
static void rows_merge(struct query *query, int64_t device, bool by_window, struct summary *into)
{
    bool *summed = devices_summed(query, device);

    for (size_t i = 0; summed && i < query->summary.devices.count; i++) {
        struct device_row row = query->summary.devices.items[i];

        if (!summed[row.device - 1] || (by_window && !row.observed_ns))
            continue;
        row.window = by_window ? row.window : 0;
        row.device = device;
        query_allocated(query, summary_merge(into, TABLE_DEVICES, &row));
    }
    free(summed);
}

struct device_row device_total(struct query *query, int64_t device)
{
    struct device_row total = {.device = device};
    struct summary merged = {0};

    rows_merge(query, device, false, &merged);
    if (merged.devices.count)
        total = merged.devices.items[0];
    summary_free(&merged);
    return total;
}

static int window_compare(const void *id, const void *window)
{
    return COMPARE(*(const int64_t *)id, ((const struct profile_window *)window)->id);
}

/* Tracing delays every device alike, so a row has it in proportion to its observed time. */
static double slowdown_in(const struct query *query, const struct device_row *row)
{
    const struct profile_info *info = profile_info(query->profile);
    const struct profile_window *window = bsearch(
        &row->window, info->windows.items, info->windows.count, sizeof(*window), window_compare);
    int64_t covered = 0;

    for (size_t i = 0; window && i < window->coverage_count; i++) {
        if (window->coverage[i].kind == COVERAGE_ACTIVITY)
            covered = max_i64(covered, window->coverage[i].end_ns - window->coverage[i].start_ns);
    }
    return covered ? (double)row->observed_ns *
                         (double)clamp_i64(window->cost.slowdown_ns, 0, covered) / (double)covered
                   : 0;
}

/* The verdict had tracing added its time to the idle parts first. */
static enum verdict verdict_untraced(struct device_row row, int64_t slowdown_ns)
{
    int64_t idle = row.idle_before_launch_ns + row.idle_after_launch_ns;
    int64_t removed = min_i64(slowdown_ns, idle);
    int64_t before =
        idle ? (int64_t)((double)removed * (double)row.idle_before_launch_ns / (double)idle) : 0;

    row.idle_before_launch_ns -= before;
    row.idle_after_launch_ns -= removed - before;
    row.observed_ns -= removed;
    return verdict_of(&row);
}

static unsigned verdicts_within(const struct estimate parts[PART_COUNT])
{
    unsigned open = 0;
    double surest = 0;

    for (int part = 0; part < PART_BUSY; part++)
        surest = parts[part].low > surest ? parts[part].low : surest;
    for (int part = 0; part < PART_BUSY; part++) {
        /* Few windows cannot rule out anything, but a job that barely copies will not start to. */
        if ((part == VERDICT_HOST_BOUND || parts[part].value > BOUND_SHARE / 3) &&
            parts[part].high > BOUND_SHARE && parts[part].high >= surest)
            open |= 1U << part;
    }
    if (surest <= BOUND_SHARE && parts[PART_BUSY].high >= GPU_BOUND_SHARE)
        open |= 1U << VERDICT_GPU_BOUND;
    if (surest <= BOUND_SHARE && parts[PART_BUSY].low < GPU_BOUND_SHARE)
        open |= 1U << VERDICT_MIXED;
    return open;
}

static int row_compare(const void *a, const void *b)
{
    return COMPARE(((const struct device_row *)a)->window, ((const struct device_row *)b)->window);
}

static struct interval run_of(const struct query *query)
{
    int64_t wall = profile_info(query->profile)->trace_wall_ns;

    return (struct interval){clamp_i64(query->range.start_ns, 0, wall),
                             clamp_i64(query->range.end_ns, 0, wall)};
}

/* A step is observed whole, so nothing about it is estimated. */
static bool is_sampled(const struct query *query)
{
    return query->mode == PROFILE_DUTY_CYCLED && query->scope.step == SCOPE_ANY;
}

/* Windows differ in length and spacing, so a phase can fill more of them than it does of the run.
 */
static struct device_row row_weighted(int64_t span_ns, const struct estimate parts[PART_COUNT])
{
    struct device_row row = {.observed_ns = span_ns};
    int64_t ns[PART_COUNT];

    for (int part = 0; part < PART_COUNT; part++)
        ns[part] = (int64_t)ceil(parts[part].value * (double)span_ns);
    row.busy.exposed_communication_ns = ns[VERDICT_COMMUNICATION_BOUND];
    row.busy.exposed_copy_ns = ns[VERDICT_TRANSFER_BOUND];
    row.busy.compute_ns = max_i64(ns[PART_BUSY] - busy_total(&row.busy), 0);
    row.idle_before_launch_ns = ns[VERDICT_HOST_BOUND];
    row.idle_after_launch_ns = ns[VERDICT_DEPENDENCY_BOUND];
    return row;
}

static void sampling_judge(struct query *query, struct summary *windows, struct judgement *out)
{
    size_t count = windows->devices.count;
    struct window_sample *samples = calloc(count, sizeof(*samples));
    struct estimate parts[PART_COUNT];

    query_allocated(query, samples);
    if (!samples)
        return;
    array_sort(&windows->devices, row_compare);
    for (size_t i = 0; i < count; i++) {
        const struct device_row *row = &windows->devices.items[i];

        samples[i].at = (struct interval){row->start_ns, row->end_ns};
        samples[i].observed_ns = (double)min_i64(row->observed_ns, row->end_ns - row->start_ns);
    }
    windows_weigh(samples, count, run_of(query));
    for (int part = 0; part < PART_COUNT; part++) {
        for (size_t i = 0; i < count; i++)
            samples[i].share = (double)part_of(&windows->devices.items[i], part) /
                               (double)windows->devices.items[i].observed_ns;
        parts[part] = windows_estimate(samples, count);
    }
    out->busy = parts[PART_BUSY];
    out->typical = row_weighted(out->total.observed_ns, parts);
    out->verdict = out->estimated = verdict_of(&out->typical);
    out->by_sampling = verdicts_within(parts) & ~(1U << out->estimated);
    free(samples);
}

static struct judgement judge(struct query *query, int64_t device)
{
    struct judgement out = {.total = device_total(query, device)};
    struct summary windows = {0};
    double slowdown = 0;

    out.typical = out.total;
    out.verdict = out.observed = out.estimated = verdict_of(&out.total);
    if (query->mode == PROFILE_IMPORTED)
        return out;
    rows_merge(query, device, true, &windows);
    out.windows = windows.devices.count;
    for (size_t i = 0; i < out.windows; i++)
        slowdown += slowdown_in(query, &windows.devices.items[i]);
    out.slowdown_ns = (int64_t)slowdown;
    if (is_sampled(query) && out.windows)
        sampling_judge(query, &windows, &out);
    out.by_tracing = 1U << verdict_untraced(out.typical, out.slowdown_ns) & ~(1U << out.estimated);
    summary_free(&windows);
    if (out.observed == VERDICT_NO_GPU_ACTIVITY) {
        out.by_sampling = 0;
        if (out.total.activities)
            out.verdict = VERDICT_INSUFFICIENT_DATA;
    } else if ((out.by_sampling && out.windows < MIN_WINDOWS) ||
               (out.estimated < VERDICT_GPU_BOUND && out.by_tracing == 1U << VERDICT_GPU_BOUND)) {
        out.verdict = VERDICT_INSUFFICIENT_DATA;
    }
    return out;
}

static void verdict_set(struct query *query, json_t *object, const struct judgement *judgement)
{
    unsigned open = judgement->by_sampling | judgement->by_tracing;
    json_t *others;

    query_set(query, object, "verdict", json_string(verdict_name(judgement->verdict)));
    if (judgement->verdict != judgement->observed)
        query_set(query, object, "observed_verdict",
                  json_string(verdict_name(judgement->observed)));
    if (!open)
        return;
    others = query_child(query, object, "could_also_be", json_array());
    for (enum verdict verdict = 0; verdict <= VERDICT_MIXED; verdict++) {
        if (open >> verdict & 1)
            query_append(query, others, json_string(verdict_name(verdict)));
    }
}

static void estimate_set(struct query *query, json_t *object, const struct judgement *judgement)
{
    /* Rounding must not narrow the interval. */
    const struct estimate *busy = &judgement->busy;

    if (is_sampled(query) && judgement->windows)
        query_pack(query, object, "{s{sf sf sf sI s[ff]}}", "whole_run_estimate", "busy_pct",
                   rounded(100 * busy->value, 1), "low_95_pct", floor(1000 * busy->low) / 10,
                   "high_95_pct", fmin(ceil(1000 * busy->high) / 10, 100), "windows",
                   (json_int_t)judgement->windows, "window_range_pct",
                   rounded(100 * busy->least, 1), rounded(100 * busy->most, 1));
}

static bool windows_are_uneven(const struct judgement *judgement)
{
    int64_t apart_ns =
        part_of(&judgement->typical, PART_BUSY) - part_of(&judgement->total, PART_BUSY);

    return judgement->estimated != judgement->observed ||
           fabs((double)apart_ns) > UNEVEN_SHARE * (double)judgement->total.observed_ns;
}

static void recording_report(struct query *query, const struct judgement *judgement)
{
    const struct profile_info *info = profile_info(query->profile);
    int64_t pause_ns = 0, slowdown_ns = 0;

    for (size_t i = 0; i < info->windows.count; i++) {
        pause_ns += info->windows.items[i].cost.pause_ns;
        slowdown_ns += info->windows.items[i].cost.slowdown_ns;
    }
    query_pack(query, query->result, "{s{ss sI sI sI sf}}", "recording", "mode",
               query->mode == PROFILE_DUTY_CYCLED ? "duty_cycled" : "continuous", "windows",
               (json_int_t)info->windows.count, "pause_ns", (json_int_t)pause_ns,
               "estimated_slowdown_ns", (json_int_t)slowdown_ns, "estimated_overhead_pct_of_run",
               percent((double)(pause_ns + slowdown_ns), (double)info->trace_wall_ns));
    if (windows_are_uneven(judgement))
        query_caveat(query, "uneven_windows",
                     "One phase, such as a warm-up, has more of the observed time than of the run. "
                     "The verdict and whole_run_estimate correct for that; other figures do not. "
                     "Choose a phase with start_ms and end_ms.");
    if (judgement->by_sampling)
        query_caveat(query, "few_windows",
                     "With %zu windows, sampling error alone could change the verdict: see "
                     "could_also_be. Record for longer, raise --overhead, or use --full.",
                     judgement->windows);
    if (judgement->by_tracing)
        query_caveat(query, "tracing_slowdown",
                     "Tracing added an estimated %.1f%% of the observed time, mostly as idle. "
                     "Without it the verdict would be %s.",
                     percent((double)judgement->slowdown_ns, (double)judgement->total.observed_ns),
                     verdict_name(__builtin_ctz(judgement->by_tracing)));
    else if (judgement->slowdown_ns > judgement->total.observed_ns / 20)
        query_caveat(query, "tracing_slowdown",
                     "Tracing added an estimated %.1f%% of the observed time, so the job is busier "
                     "untraced than it looks. The interval does not include this.",
                     percent((double)judgement->slowdown_ns, (double)judgement->total.observed_ns));
}

void caveat_unlaunched(struct query *query, const struct device_row *total)
{
    if (total->unlaunched)
        query_caveat(query, "no_launch_records",
                     "%lld of %lld activities have no launch record. The %s of idle time before "
                     "them counts as the host's, though they may have been queued already.",
                     (long long)total->unlaunched, (long long)total->activities,
                     duration_text(total->unlaunched_idle_ns).text);
}

static void summary_set(struct query *query, const struct judgement *judgement)
{
    static const char *const because[PART_BUSY] = {
        "communication that no compute overlaps", "copies that no compute overlaps",
        "idle, waiting for the host to launch work", "idle with its next work already launched"};
    const struct device_row *total = &judgement->total;
    struct text text = {0};
    int largest = largest_loss(total);

    text_printf(&text, "The GPU is busy for %.1f%% of %s of %s.",
                percent((double)part_of(total, PART_BUSY), (double)total->observed_ns),
                duration_text(total->observed_ns).text,
                query->mode == PROFILE_DUTY_CYCLED ? "observed device time" : "active device time");
    if (judgement->observed != VERDICT_GPU_BOUND ||
        part_of(total, largest) > total->observed_ns / 10)
        text_printf(&text, " %.1f%% of that time is %s.",
                    percent((double)part_of(total, largest), (double)total->observed_ns),
                    because[largest]);
    if (windows_are_uneven(judgement))
        text_printf(&text, " Over the whole run it is busy for an estimated %.1f%%.",
                    100 * judgement->busy.value);
    query_set(query, query->result, "summary",
              text.failed ? NULL : json_string(text_string(&text)));
    text_free(&text);
}

static bool devices_agree(struct query *query, enum verdict verdict)
{
    for (int64_t id = 1; id <= (int64_t)query->dictionary->devices.count; id++) {
        struct device_row total =
            query_has_device(query, id) ? device_total(query, id) : (struct device_row){0};

        if (total.observed_ns && judge(query, id).estimated != verdict)
            return false;
    }
    return true;
}

/* Stall samples and a kernel profiler's metrics show that kernels ran, but not when. */
static bool has_kernels_untimed(struct query *query)
{
    const struct profile_info *info = profile_info(query->profile);

    for (size_t i = 0; i < info->windows.count; i++) {
        if (info->windows.items[i].activity_count || info->windows.items[i].span_count)
            return false;
    }
    return query_table_has_rows(query, "stall_total") ||
           query_table_has_rows(query, "kernel_metric");
}

/* A recorded process started CUDA, and was not watched throughout. */
static bool may_have_missed_work(const struct query *query)
{
    return query->mode != PROFILE_IMPORTED && query->dictionary->processes.count &&
           (query->mode == PROFILE_DUTY_CYCLED || profile_info(query->profile)->caveats.count);
}

enum verdict verdict_report(struct query *query)
{
    struct judgement all = judge(query, 0);
    const struct device_row *total = &all.total;
    bool active = query_require_activity(query);

    /* Activities that ran only outside the observed time say that there is work, and no more. */
    if (active && all.observed == VERDICT_NO_GPU_ACTIVITY)
        all.verdict = VERDICT_INSUFFICIENT_DATA;
    else if (!active &&
             (may_have_missed_work(query) || (!total->observed_ns && has_kernels_untimed(query))))
        all.verdict = all.observed = VERDICT_INSUFFICIENT_DATA;
    verdict_set(query, query->result, &all);
    query_set(query, query->result, "devices_agree",
              json_boolean(devices_agree(query, all.estimated)));
    if (busy_total(&total->busy)) {
        json_t *split;

        summary_set(query, &all);
        split = query_child(query, query->result, "pct_of_active", json_object());
        query_set_percent(query, split, "compute", total->busy.compute_ns, total->observed_ns);
        query_set_percent(query, split, "exposed_communication",
                          total->busy.exposed_communication_ns, total->observed_ns);
        query_set_percent(query, split, "exposed_copy", total->busy.exposed_copy_ns,
                          total->observed_ns);
        query_set_percent(query, split, "idle_before_launch", total->idle_before_launch_ns,
                          total->observed_ns);
        query_set_percent(query, split, "idle_after_launch", total->idle_after_launch_ns,
                          total->observed_ns);
    }
    estimate_set(query, query->result, &all);
    caveat_unlaunched(query, total);
    if (query->mode != PROFILE_IMPORTED)
        recording_report(query, &all);
    return all.verdict;
}

static void device_row_make(struct query *query, json_t *row, size_t index, void *ids)
{
    int64_t id = ((const int64_t *)ids)[index];
    const struct device *device = query_device(query, id);
    struct judgement judgement = judge(query, id);
    const struct device_row *total = &judgement.total;
    struct interval run = run_of(query);
    int64_t busy = busy_total(&total->busy), wall = run.end_ns - run.start_ns;

    query_set_device(query, row, id);
    if (device->name)
        query_set(query, row, "name", shortened(query_string(query, device->name), 60));
    verdict_set(query, row, &judgement);
    query_set_int(query, row, "activities", total->activities);
    query_set_int(query, row, "busy_ns", busy);
    query_set_int(query, row, "active_span_ns", total->observed_ns);
    query_set_int(query, row, "trace_wall_ns", wall);
    query_set_int(query, row, "observed_ns", total->observed_ns);
    query_set_percent(query, row, "busy_pct_of_active", busy, total->observed_ns);
    /* Time between windows is unknown, so a sampled trace is only its observed time. */
    query_set_percent(query, row, "busy_pct_of_trace", busy,
                      query->mode == PROFILE_DUTY_CYCLED ? total->observed_ns
                                                         : max_i64(wall, total->observed_ns));
    if (query->mode != PROFILE_DUTY_CYCLED && total->observed_ns)
        query_set_int(query, row, "leading_idle_ns", max_i64(total->start_ns - run.start_ns, 0));
    query_set_int(query, row, "compute_ns", total->busy.compute_ns);
    query_set_int(query, row, "exposed_communication_ns", total->busy.exposed_communication_ns);
    query_set_int(query, row, "exposed_copy_ns", total->busy.exposed_copy_ns);
    query_set_int(query, row, "idle_before_launch_ns", total->idle_before_launch_ns);
    query_set_int(query, row, "idle_after_launch_ns", total->idle_after_launch_ns);
    estimate_set(query, row, &judgement);
}

static int device_compare(const void *left, const void *right, void *query)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    const struct device *first = query_device(query, a), *second = query_device(query, b);

    if (first->number != second->number)
        return COMPARE(first->number, second->number);
    return first->rank != second->rank ? COMPARE(first->rank, second->rank) : COMPARE(a, b);
}

json_t *gpu_busy_verdict(struct profile *profile, const struct scope *scope, struct error *error)
{
    ARRAY_OF(int64_t) ids = {0};
    struct map seen = {0};
    struct query query;

    if (query_begin(&query, profile, scope, SUMMARY_PART(DEVICES), error) < 0)
        return query_finish(&query);
    for (size_t i = 0; i < query.summary.devices.count; i++) {
        int64_t id = query.summary.devices.items[i].device;

        if (!map_get(&seen, (uint64_t)id))
            query_allocated(&query, map_put(&seen, (uint64_t)id, 1) && array_push(&ids, id));
    }
    if (ids.count)
        qsort_r(ids.items, ids.count, sizeof(*ids.items), device_compare, &query);
    verdict_report(&query);
    query_page(&query, "devices", ids.count, device_row_make, ids.items);
    array_free(&ids);
    map_free(&seen);
    return query_finish(&query);
}
