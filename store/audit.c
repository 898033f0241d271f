/* Faults of a tracer that show only once launches and activities are joined. */
#include <string.h>

#include "store/draft.h"
#include "util/clock.h"
#include "util/number.h"

/* Old traces round to microseconds, and every tracer's two clocks differ by a few. */
#define SKEW_TOLERANCE_NS (10 * MICROSECOND)

enum call_kind {
    CALL_UNCLASSIFIED,
    CALL_OTHER,
    CALL_LAUNCH,
    CALL_BEGIN_CAPTURE,
    CALL_END_CAPTURE,
};

static enum call_kind classify(const char *name)
{
    if (strstr(name, "StreamBeginCapture"))
        return CALL_BEGIN_CAPTURE;
    if (strstr(name, "StreamEndCapture"))
        return CALL_END_CAPTURE;
    if (strstr(name, "LaunchKernel") || strstr(name, "LaunchCooperativeKernel") ||
        strstr(name, "GraphLaunch"))
        return CALL_LAUNCH;
    return CALL_OTHER;
}

/* A runtime call and the driver call inside it are one launch. */
static void mark_launches(const struct timeline *timeline, bool *answered)
{
    const struct span *spans = timeline->spans.items;

    for (size_t i = 0; i < timeline->activities.count; i++)
        for (uint32_t at = timeline->activities.items[i].launch;
             at && spans[at - 1].kind == SPAN_API; at = spans[at - 1].parent)
            answered[at - 1] = true;
}

/*
 * Launches before the first answered one or after the last are not counted: their work may have
 * run outside the trace, and leaves no hole in a device's active span.
 */
static uint64_t count_lost(const struct timeline *timeline, const bool *answered, uint8_t *kinds)
{
    const struct span *spans = timeline->spans.items;
    uint64_t lost = 0, pending = 0, captures = 0;
    bool began = false;

    for (size_t i = 0; i < timeline->spans.count; i++) {
        const struct span *span = &spans[i];
        uint8_t *kind = &kinds[span->name];

        if (span->kind != SPAN_API)
            continue;
        if (*kind == CALL_UNCLASSIFIED)
            *kind = classify(intern_bytes(&timeline->dictionary->strings, span->name));
        if (answered[i]) {
            lost += began ? pending : 0;
            pending = 0;
            began = true;
        } else if (*kind == CALL_BEGIN_CAPTURE) {
            captures++;
        } else if (*kind == CALL_END_CAPTURE) {
            pending = captures ? pending : 0; /* else the trace began inside the capture */
            captures -= captures > 0;
        } else if (*kind == CALL_LAUNCH && span->correlation && !captures) {
            pending += !span->parent || spans[span->parent - 1].kind != SPAN_API;
        }
    }
    return lost;
}

static void audit_losses(struct writer *writer, const struct timeline *timeline)
{
    bool *answered = calloc(timeline->spans.count + 1, sizeof(*answered));
    uint8_t *kinds = calloc((size_t)intern_count(&timeline->dictionary->strings) + 1, 1);
    uint64_t lost = 0;

    if (answered && kinds) {
        mark_launches(timeline, answered);
        lost = count_lost(timeline, answered, kinds);
    } else {
        error_no_memory(&writer->failure);
    }
    if (lost)
        writer_add_caveat(writer, "lost_gpu_records", lost,
                          "Kernel launches in the middle of the trace have no GPU record. If the "
                          "tracer lost them, their time shows as idle.");
    free(kinds);
    free(answered);
}

static void audit_clocks(struct writer *writer, const struct timeline *timeline)
{
    uint64_t early = 0;
    int64_t worst_ns = 0;

    for (size_t i = 0; i < timeline->activities.count; i++) {
        const struct activity *activity = &timeline->activities.items[i];
        int64_t lead_ns = activity->launch ? timeline->spans.items[activity->launch - 1].start_ns -
                                                 activity->start_ns
                                           : 0;

        early += lead_ns > SKEW_TOLERANCE_NS;
        worst_ns = max_i64(worst_ns, lead_ns);
    }
    if (early)
        writer_add_caveat(writer, "clock_skew", early,
                          "GPU activities start up to %.0f us before their launch, so the host and "
                          "device clocks disagree. Busy time stands; idle causes are less sure.",
                          (double)worst_ns / MICROSECOND);
}

void audit_import(struct writer *writer)
{
    audit_losses(writer, &writer->draft.timeline);
    audit_clocks(writer, &writer->draft.timeline);
}
