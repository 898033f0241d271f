/*
 * Commits a recording of everything in slices, so that a killed recorder loses little. A slice ends
 * before the earliest launch whose work has not been seen, so nothing can still arrive for it. A
 * device's coverage runs from the end of its last slice's work to the end of this one's: gaps never
 * straddle slices, and sums over slices are exact.
 */
#include "profiler/collector/assembly.h"
#include "util/clock.h"
#include "util/number.h"

#define SLICE_NS (750 * MILLISECOND)
#define CLOCK_SKEW_NS (2 * MILLISECOND)
/* How long to wait for a launch's work, or for a stopped process. A copy of no bytes has none. */
#define KERNEL_PATIENCE_NS (30 * SECOND)
#define COPY_PATIENCE_NS SECOND
/* How long spans are repeated in later slices, to explain a gap that is still open. */
#define LONG_SPAN_NS MILLISECOND
#define LONG_SPAN_MEMORY_NS (30 * SECOND)
#define SHORT_SPAN_MEMORY_NS (100 * MILLISECOND)

static int64_t settled_time(const struct assembler *assembler)
{
    int64_t now_ns = assembler->now_ns, cut_ns = now_ns;

    for (size_t i = 0; i < assembler->sources.count; i++) {
        const struct source *source = assembler->sources.items[i];

        if (source && !source->gone_ns && now_ns - source->settled_ns < KERNEL_PATIENCE_NS)
            cut_ns = min_i64(cut_ns, source->settled_ns);
    }
    for (size_t i = 0; i < assembler->calls.count; i++) {
        const struct pending_call *call = &assembler->calls.items[i];
        int64_t patience_ns =
            call->work == WIRE_WORK_MEMORY ? COPY_PATIENCE_NS : KERNEL_PATIENCE_NS;

        if (call->work != WIRE_WORK_NONE && !call->answered && !call->source->gone_ns &&
            now_ns - call->span.end_ns < patience_ns)
            cut_ns = min_i64(cut_ns, call->span.start_ns);
    }
    return cut_ns - CLOCK_SKEW_NS;
}

static void activity_commit(struct assembler *assembler, struct pending_activity *pending)
{
    struct job_device *device = source_device(assembler, pending->source, pending->ordinal);
    struct activity *activity = &pending->activity;

    if (!device)
        return;
    if (activity->start_ns < assembler->committed_ns &&
        activity->start_ns < device->covered_until_ns)
        writer_add_caveat(assembler->writer, "records_late", 1,
                          "Some GPU work was reported after its stretch of time had been stored, "
                          "so busy time may be too low. Kernel totals include it.");
    activity->device = device->id;
    writer_add_activity(assembler->writer, activity);
    assembler->totals.activities++;
    if (activity->end_ns == activity->start_ns)
        return;
    if (!device->coverage.device)
        device->coverage =
            (struct coverage){activity->start_ns, 0, 0, device->id, COVERAGE_ACTIVITY};
    device->coverage.start_ns = min_i64(device->coverage.start_ns, activity->start_ns);
    device->coverage.end_ns = max_i64(device->coverage.end_ns, activity->end_ns);
}

static void activities_commit(struct assembler *assembler, int64_t cut_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < assembler->activities.count; i++) {
        struct pending_activity *pending = &assembler->activities.items[i];
        struct pending_call *call = launch_of(assembler, pending);

        if (pending->activity.start_ns < cut_ns) {
            activity_commit(assembler, pending);
            continue;
        }
        if (call)
            call->is_needed = true;
        assembler->activities.items[kept++] = *pending;
    }
    assembler->activities.count = kept;
}

/* Returns the earliest time at which a gap that is still open began. */
static int64_t coverage_commit(struct assembler *assembler, int64_t cut_ns)
{
    int64_t horizon_ns = cut_ns;

    for (size_t i = 0; i < assembler->devices.count; i++) {
        struct job_device *device = &assembler->devices.items[i];
        struct coverage *coverage = &device->coverage;

        if (device->covered_until_ns)
            coverage->start_ns = device->covered_until_ns;
        if (coverage->start_ns < coverage->end_ns &&
            coverage->start_ns >= assembler->lossy_until_ns)
            writer_add_coverage(assembler->writer, coverage);
        if (device->sampled)
            writer_add_coverage(assembler->writer,
                                &(struct coverage){assembler->committed_ns,
                                                   max_i64(min_i64(cut_ns, assembler->now_ns),
                                                           assembler->committed_ns),
                                                   0, device->id, COVERAGE_STALLS});
        device->covered_until_ns = max_i64(device->covered_until_ns, coverage->end_ns);
        if (device->covered_until_ns)
            horizon_ns = min_i64(horizon_ns, device->covered_until_ns);
        *coverage = (struct coverage){0};
        device->sampled = false;
    }
    return horizon_ns;
}

static void calls_commit(struct assembler *assembler, int64_t cut_ns, int64_t horizon_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < assembler->calls.count; i++) {
        struct pending_call call = assembler->calls.items[i];
        bool is_long = call.span.end_ns - call.span.start_ns >= LONG_SPAN_NS;
        int64_t memory_ns = is_long ? LONG_SPAN_MEMORY_NS : SHORT_SPAN_MEMORY_NS;

        if (call.span.start_ns < cut_ns) {
            writer_add_span(assembler->writer, &call.span);
            call.span.carried = true;
        }
        if (!call.is_needed &&
            call.span.end_ns < max_i64(horizon_ns - MILLISECOND, cut_ns - memory_ns))
            continue;
        call.is_needed = false;
        assembler->calls.items[kept++] = call;
    }
    assembler->calls.count = kept;
}

static bool has_news(const struct assembler *assembler, int64_t cut_ns)
{
    for (size_t i = 0; i < assembler->activities.count; i++)
        if (assembler->activities.items[i].activity.start_ns < cut_ns)
            return true;
    for (size_t i = 0; i < assembler->calls.count; i++)
        if (!assembler->calls.items[i].span.carried &&
            assembler->calls.items[i].span.start_ns < cut_ns)
            return true;
    return assembler->stalls.count;
}

/* The usual cost of so many records, as far as the GPU was idle enough to have paid it. */
static struct window_cost cost_estimate(const struct assembler *assembler, int64_t cut_ns)
{
    int64_t calls = 0, activities = 0, first_ns = INT64_MAX, last_ns = 0, busy_ns = 0, length_ns;

    for (size_t i = 0; i < assembler->calls.count; i++) {
        const struct span *call = &assembler->calls.items[i].span;

        calls += !call->carried && call->start_ns < cut_ns;
    }
    for (size_t i = 0; i < assembler->activities.count; i++) {
        const struct activity *activity = &assembler->activities.items[i].activity;

        if (activity->start_ns >= cut_ns)
            continue;
        activities++;
        busy_ns = min_i64(busy_ns + activity->end_ns - activity->start_ns, INT64_MAX / 2);
        first_ns = min_i64(first_ns, activity->start_ns);
        last_ns = max_i64(last_ns, activity->end_ns);
    }
    length_ns = activities ? last_ns - first_ns : 0;
    return (struct window_cost){
        .slowdown_ns = min_i64(slowdown_usual(calls, activities), max_i64(length_ns - busy_ns, 0))};
}

int slice_commit(struct assembler *assembler, bool last, struct error *error)
{
    int64_t cut_ns = INT64_MAX, horizon_ns;
    struct window_cost cost;

    if (!last && assembler->now_ns - assembler->committed_ns < SLICE_NS)
        return 0;
    launches_match(assembler);
    if (!last)
        cut_ns = settled_time(assembler);
    if (cut_ns - assembler->committed_ns < SLICE_NS || !has_news(assembler, cut_ns))
        return 0;
    launches_verify(assembler, false);
    cost = cost_estimate(assembler, cut_ns);
    activities_commit(assembler, cut_ns);
    stalls_commit(assembler);
    horizon_ns = coverage_commit(assembler, cut_ns);
    calls_commit(assembler, cut_ns, horizon_ns);
    for (size_t i = 0; i < assembler->sources.count; i++) {
        struct source *source = assembler->sources.items[i];

        if (source)
            ranges_commit(assembler, source, cut_ns, source->settled_ns,
                          last ? INT64_MAX : max_i64(horizon_ns, cut_ns - LONG_SPAN_MEMORY_NS));
    }
    assembler->committed_ns = min_i64(cut_ns, assembler->now_ns);
    assembler->totals.windows++;
    return writer_commit_window(assembler->writer, &cost, error);
}
