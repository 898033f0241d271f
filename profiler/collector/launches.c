/*
 * Joins activities to the calls that launched them. Some CUPTI versions give a graph's kernels
 * wrong correlation ids after the first window; ids that do not add up are dropped rather than
 * believed.
 */
#include "profiler/collector/assembly.h"
#include "util/clock.h"

/* How far the GPU's clock may run ahead of the host's. */
#define SKEW_NS (2 * MILLISECOND)

static uint64_t call_key(const struct source *source, uint64_t id)
{
    return (uint64_t)source->process << 32 | (uint32_t)id;
}

struct pending_call *launch_of(const struct assembler *assembler,
                               const struct pending_activity *pending)
{
    uint64_t correlation = pending->activity.correlation;
    uint64_t index = map_get(&assembler->call_indexes, call_key(pending->source, correlation));

    return correlation && index ? &assembler->calls.items[index - 1] : NULL;
}

void launches_match(struct assembler *assembler)
{
    map_free(&assembler->call_indexes);
    for (size_t i = 0; i < assembler->calls.count; i++) {
        const struct pending_call *call = &assembler->calls.items[i];

        assembler_check(assembler, map_put(&assembler->call_indexes,
                                           call_key(call->source, call->span.correlation), i + 1));
    }
    for (size_t i = 0; i < assembler->activities.count; i++) {
        struct pending_call *call = launch_of(assembler, &assembler->activities.items[i]);

        if (call)
            call->answered = true;
    }
}

/* `handles` remembers which handle each graph was launched by. */
static bool launch_fits(struct assembler *assembler, const struct pending_activity *pending,
                        const struct pending_call *call, struct map *handles)
{
    uint64_t *handle;

    if (pending->activity.start_ns + SKEW_NS < call->span.start_ns ||
        !pending->graph != !call->graph)
        return false;
    if (!pending->graph)
        return true;
    handle = map_slot(handles, call_key(pending->source, pending->graph));
    if (!assembler_check(assembler, handle))
        return false;
    if (!*handle)
        *handle = call->graph;
    return *handle == call->graph;
}

void launches_verify(struct assembler *assembler, bool drained)
{
    struct map handles = {0}, distrusted = {0};
    uint64_t dropped = 0;

    for (size_t i = 0; i < assembler->activities.count; i++) {
        struct pending_activity *pending = &assembler->activities.items[i];
        const struct pending_call *call = launch_of(assembler, pending);

        if (!call || launch_fits(assembler, pending, call, &handles))
            continue;
        if (pending->graph)
            assembler_check(assembler, map_put(&distrusted, pending->source->process, 1));
        pending->activity.correlation = 0;
        dropped++;
    }
    /* Once the GPU has drained, a replay without kernels means that another has been given them. */
    for (size_t i = 0; drained && assembler->calls.items && i < assembler->calls.count; i++) {
        const struct pending_call *call = &assembler->calls.items[i];

        if (call->work == WIRE_WORK_GRAPH && !call->answered)
            assembler_check(assembler, map_put(&distrusted, call->source->process, 1));
    }
    for (size_t i = 0; distrusted.count && i < assembler->activities.count; i++) {
        struct pending_activity *pending = &assembler->activities.items[i];

        if (pending->graph && pending->activity.correlation &&
            map_get(&distrusted, pending->source->process)) {
            pending->activity.correlation = 0;
            dropped++;
        }
    }
    if (dropped)
        writer_add_caveat(
            assembler->writer, "launches_unmatched", dropped,
            "CUPTI's correlation ids did not fit the recorded launches, so these "
            "activities have times but no caller. CUPTI 13.1 Update 1 fixes a cause.");
    map_free(&handles);
    map_free(&distrusted);
}
