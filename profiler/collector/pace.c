/*
 * Estimates a job's step without markers. Every kernel of a loop comes back once a step at least,
 * so the longest wait for a kernel, counting the edges of the traced time, is a floor for the step.
 * A window that is too short therefore asks for a longer one, until the work is seen to repeat.
 */
#include "profiler/collector/assembly.h"
#include "util/number.h"

#define RARE_SHARE 10 /* one kernel in so many may be rarer than the step */
#define FEW_ACTIVITIES 16

struct sighting {
    uint64_t key;
    int64_t time_ns;
};

static int sighting_compare(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;

    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->time_ns, b->time_ns);
}

static int wait_compare(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

void pace_measure(struct assembler *assembler, int64_t start_ns, int64_t end_ns)
{
    struct window_report *report = &assembler->report;
    ARRAY_OF(struct sighting) seen = {0};
    ARRAY_OF(int64_t) waits = {0};
    double busy_ns = 0;

    for (size_t i = 0; i < assembler->activities.count; i++) {
        const struct pending_activity *pending = &assembler->activities.items[i];
        const struct pending_call *call = launch_of(assembler, pending);
        const struct activity *activity = &pending->activity;
        struct sighting sighting = {(uint64_t)activity->process << 32 | activity->name,
                                    activity->start_ns};

        assembler_check(assembler, array_push(&seen, sighting));
        busy_ns += (double)(activity->end_ns - activity->start_ns);
        if (call)
            report->queue_ns = max_i64(report->queue_ns, activity->start_ns - call->span.end_ns);
    }
    array_sort(&seen, sighting_compare);
    for (size_t i = 0; i < seen.count;) {
        int64_t last_ns = start_ns, longest_ns = 0;

        for (uint64_t key = seen.items[i].key; i < seen.count && seen.items[i].key == key; i++) {
            longest_ns = max_i64(longest_ns, seen.items[i].time_ns - last_ns);
            last_ns = seen.items[i].time_ns;
        }
        assembler_check(assembler, array_push(&waits, max_i64(longest_ns, end_ns - last_ns)));
    }
    array_sort(&waits, wait_compare);
    report->step_ns = waits.count ? waits.items[waits.count / RARE_SHARE] : end_ns - start_ns;
    report->had_work = seen.count >= FEW_ACTIVITIES || busy_ns * 10 > (double)(end_ns - start_ns);
    array_free(&seen);
    array_free(&waits);
}
