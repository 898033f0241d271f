/* Commits a duty-cycled window: what it observed, and what it cost. */
#include <inttypes.h>

#include "profiler/collector/assembly.h"
#include "util/clock.h"
#include "util/number.h"

/* The most that tracing can add for a call and for an activity. */
#define MOST_CALL_NS 30000
#define MOST_ACTIVITY_NS 4000

/* One process's work while it was traced. */
struct tally {
    int64_t calls, activities, busy_ns, last_end_ns;
};

static int activity_compare(const void *left, const void *right)
{
    const struct pending_activity *a = left, *b = right;

    return COMPARE(a->activity.start_ns, b->activity.start_ns);
}

static bool source_attached(const struct source *source, const struct wire_window *window)
{
    return source->attached.window == window->window && source->attached.outcome == WIRE_DONE;
}

static bool source_complete(const struct source *source, const struct wire_window *window)
{
    return source_attached(source, window) && source->detached.window == window->window &&
           source->detached.complete;
}

static struct tally source_tally(const struct assembler *assembler, const struct source *source)
{
    struct tally tally = {0};

    for (size_t i = 0; i < assembler->calls.count; i++)
        tally.calls += assembler->calls.items[i].source == source;
    for (size_t i = 0; i < assembler->activities.count; i++) {
        const struct activity *activity = &assembler->activities.items[i].activity;

        if (assembler->activities.items[i].source != source)
            continue;
        tally.activities++;
        tally.busy_ns +=
            max_i64(activity->end_ns - max_i64(activity->start_ns, tally.last_end_ns), 0);
        tally.last_end_ns = max_i64(tally.last_end_ns, activity->end_ns);
    }
    return tally;
}

/*
 * How much longer the window's submissions took than at the job's untraced pace. A job's pace
 * varies by itself, so this is held to what so many calls and activities could have cost.
 */
static int64_t slowdown_estimate(const struct source *source, const struct tally *tally,
                                 int64_t traced_ns)
{
    int64_t idle_ns = max_i64(traced_ns - tally->busy_ns, 0);
    int64_t most_ns =
        min_i64(tally->calls * MOST_CALL_NS, idle_ns) + tally->activities * MOST_ACTIVITY_NS;
    double rate = source->attached.submissions_per_second, lost_ns;

    most_ns = min_i64(most_ns, traced_ns);
    if (!(rate > 0))
        return min_i64(slowdown_usual(tally->calls, tally->activities), most_ns);
    lost_ns = (double)traced_ns - (double)source->detached.submissions / rate * SECOND;
    return lost_ns <= 0 ? 0 : lost_ns >= (double)most_ns ? most_ns : (int64_t)lost_ns;
}

/* Adds a process's cost to the report, if it is the highest: the processes pay at the same time. */
static void source_charge(struct assembler *assembler, const struct source *source,
                          const struct wire_window *window)
{
    struct window_report *report = &assembler->report;
    const struct wire_pause *in = &source->attached.pause, *out = &source->detached.pause;
    int64_t pause_ns = in->held_ns, longest_ns = in->held_ns, slowdown_ns = 0, traced_ns = 0;

    if (source->attached.window != window->window)
        return;
    report->attached |= source->attached.outcome == WIRE_DONE;
    report->dormant &= !(source->attached.submissions_per_second > 0);
    report->gave_up |= source->attached.outcome == WIRE_BUSY;
    if (source_attached(source, window) && source->detached.window == window->window) {
        pause_ns += out->held_ns;
        longest_ns = max_i64(longest_ns, min_i64(out->held_ns, out->end_ns - out->start_ns));
    }
    if (source_complete(source, window)) {
        struct tally tally = source_tally(assembler, source);

        traced_ns = max_i64(max_i64(out->start_ns, tally.last_end_ns) - in->end_ns, 0);
        slowdown_ns = slowdown_estimate(source, &tally, traced_ns);
        /* While the GPU works off its queue, the job loses only what the GPU then idles. */
        pause_ns -=
            max_i64(in->drain_ns + out->drain_ns - 2 * max_i64(traced_ns - tally.busy_ns, 0), 0);
    }
    assembler->totals.longest_pause_ns = max_i64(assembler->totals.longest_pause_ns, longest_ns);
    if (pause_ns + slowdown_ns < report->pause_ns + report->slowdown_ns)
        return;
    report->pause_ns = pause_ns;
    report->slowdown_ns = slowdown_ns;
    report->traced_ns = traced_ns;
}

/* A device is observed only while every process that uses it is traced. */
static void coverage_narrow(struct assembler *assembler, const struct source *source,
                            const struct wire_window *window)
{
    if (source->gone_ns && source->gone_ns < window->start_ns)
        return;
    for (size_t ordinal = 0; ordinal < WIRE_DEVICE_LIMIT; ordinal++) {
        struct coverage *coverage;

        if (!source->devices[ordinal])
            continue;
        coverage = &assembler->devices.items[source->devices[ordinal] - 1].coverage;
        if (!coverage->device)
            *coverage = (struct coverage){window->start_ns, window->end_ns, 0,
                                          assembler->devices.items[source->devices[ordinal] - 1].id,
                                          COVERAGE_ACTIVITY};
        coverage->start_ns = max_i64(coverage->start_ns, source->attached.pause.end_ns);
        coverage->end_ns = source_complete(source, window)
                               ? min_i64(coverage->end_ns, source->detached.traced_until_ns)
                               : 0;
    }
}

static bool is_covered(const struct job_device *device)
{
    return device->coverage.start_ns < device->coverage.end_ns;
}

/* The activities that touch the coverage, and the next one, whose launch explains a last gap. */
static void activities_commit(struct assembler *assembler)
{
    struct map followed = {0};

    for (size_t i = 0; i < assembler->activities.count; i++) {
        struct pending_activity *pending = &assembler->activities.items[i];
        const struct job_device *device =
            source_device(assembler, pending->source, pending->ordinal);
        struct pending_call *call = launch_of(assembler, pending);

        if (!device || !is_covered(device) ||
            pending->activity.end_ns < device->coverage.start_ns || map_get(&followed, device->id))
            continue;
        if (pending->activity.start_ns >= device->coverage.end_ns)
            assembler_check(assembler, map_put(&followed, device->id, 1));
        if (call)
            call->is_needed = true;
        pending->activity.device = device->id;
        writer_add_activity(assembler->writer, &pending->activity);
        assembler->totals.activities++;
    }
    map_free(&followed);
}

static void calls_commit(struct assembler *assembler, const struct wire_window *window)
{
    for (size_t i = 0; i < assembler->calls.count; i++) {
        struct span *span = &assembler->calls.items[i].span;

        span->carried = span->start_ns < window->start_ns || span->start_ns >= window->end_ns;
        if (assembler->calls.items[i].is_needed ||
            (span->end_ns >= window->start_ns - MILLISECOND && span->start_ns < window->end_ns))
            writer_add_span(assembler->writer, span);
    }
}

/* Returns the longest stretch that any device was observed for. */
static int64_t coverage_commit(struct assembler *assembler, int64_t traced_from_ns,
                               int64_t traced_until_ns)
{
    int64_t longest_ns = 0;

    for (size_t i = 0; i < assembler->devices.count; i++) {
        const struct job_device *device = &assembler->devices.items[i];

        if (is_covered(device)) {
            writer_add_coverage(assembler->writer, &device->coverage);
            longest_ns = max_i64(longest_ns, device->coverage.end_ns - device->coverage.start_ns);
        }
        if (device->sampled && traced_from_ns < traced_until_ns)
            writer_add_coverage(assembler->writer,
                                &(struct coverage){traced_from_ns, traced_until_ns, 0, device->id,
                                                   COVERAGE_STALLS});
    }
    return longest_ns;
}

static int cost_commit(struct assembler *assembler, int64_t observed_ns, bool has_records,
                       struct error *error)
{
    const struct window_report *report = &assembler->report;
    double inside =
        report->traced_ns > observed_ns ? (double)observed_ns / (double)report->traced_ns : 1;
    struct window_cost cost = {.slowdown_ns = (int64_t)((double)report->slowdown_ns * inside)};
    int64_t total_ns = report->pause_ns + report->slowdown_ns;

    assembler->totals.cost_ns = min_i64(assembler->totals.cost_ns + total_ns, INT64_MAX / 4);
    assembler->unreported_ns = min_i64(assembler->unreported_ns + total_ns, INT64_MAX / 4);
    writer_set_property(assembler->writer, "longest_pause_ns", "%" PRId64,
                        assembler->totals.longest_pause_ns);
    if (report->gave_up)
        writer_add_caveat(assembler->writer, "window_skipped", 1,
                          "Windows were skipped because a driver call or a kernel did not finish "
                          "in time, so long calls and kernels are under-represented. --full needs "
                          "no pauses.");
    if (!has_records)
        return 0;
    cost.pause_ns = assembler->unreported_ns - cost.slowdown_ns;
    assembler->unreported_ns = 0;
    assembler->totals.windows++;
    return writer_commit_window(assembler->writer, &cost, error);
}

int window_commit(struct assembler *assembler, const struct wire_window *window,
                  struct error *error)
{
    int64_t from_ns = INT64_MAX, until_ns = 0, observed_ns;
    bool has_records = assembler->stalls.count, drained = true;

    if (!window->window || !time_is_sane(window->start_ns) || !time_is_sane(window->end_ns))
        return 0;
    assembler->report = (struct window_report){.sampled = assembler->sampling,
                                               .dormant = !assembler->activities.count};
    assembler->sampling = false;
    array_sort(&assembler->activities, activity_compare);
    for (size_t i = 0; i < assembler->devices.count; i++) {
        assembler->devices.items[i].coverage = (struct coverage){0};
        assembler->devices.items[i].sampled = false;
    }
    for (size_t i = 0; i < assembler->sources.count; i++) {
        const struct source *source = assembler->sources.items[i];

        if (!source)
            continue;
        source_charge(assembler, source, window);
        coverage_narrow(assembler, source, window);
        if (source_complete(source, window)) {
            from_ns =
                min_i64(from_ns, max_i64(source->attached.pause.end_ns, assembler->run.origin_ns));
            until_ns = max_i64(until_ns, source->detached.traced_until_ns);
            /* After a failed attempt to detach, later kernels were run but not kept. */
            drained &=
                source->detached.pause.start_ns - source->detached.traced_until_ns < MILLISECOND;
        }
    }
    launches_match(assembler);
    launches_verify(assembler, drained);
    if (from_ns < until_ns)
        pace_measure(assembler, from_ns, until_ns);
    stalls_commit(assembler);
    observed_ns = coverage_commit(assembler, from_ns, until_ns);
    if (observed_ns) {
        activities_commit(assembler);
        calls_commit(assembler, window);
    }
    for (size_t i = 0; i < assembler->sources.count; i++)
        if (assembler->sources.items[i])
            ranges_commit(assembler, assembler->sources.items[i], observed_ns ? window->end_ns : 0,
                          window->end_ns + MICROSECOND, INT64_MAX);
    assembler->activities.count = assembler->calls.count = 0;
    return cost_commit(assembler, observed_ns, has_records || observed_ns, error);
}
