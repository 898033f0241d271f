#include "store/draft.h"

#include "store/profile.h"

bool draft_is_empty(const struct draft *draft)
{
    const struct timeline *timeline = &draft->timeline;

    return !timeline->activities.count && !timeline->spans.count && !timeline->coverage.count &&
           !timeline->counters.count && !timeline->memory_events.count &&
           !draft->stall_totals.count && !draft->stall_samples.count &&
           !draft->kernel_metrics.count;
}

struct time_range draft_range(const struct draft *draft)
{
    const struct timeline *timeline = &draft->timeline;
    struct time_range range = TIME_RANGE_EMPTY;

    for (size_t i = 0; i < timeline->activities.count; i++)
        time_range_cover(&range, timeline->activities.items[i].start_ns,
                         timeline->activities.items[i].end_ns);
    for (size_t i = 0; i < timeline->spans.count; i++)
        if (!timeline->spans.items[i].carried)
            time_range_cover(&range, timeline->spans.items[i].start_ns,
                             timeline->spans.items[i].end_ns);
    for (size_t i = 0; i < timeline->coverage.count; i++)
        time_range_cover(&range, timeline->coverage.items[i].start_ns,
                         timeline->coverage.items[i].end_ns);
    for (size_t i = 0; i < timeline->counters.count; i++)
        time_range_cover(&range, timeline->counters.items[i].time_ns,
                         timeline->counters.items[i].time_ns);
    for (size_t i = 0; i < timeline->memory_events.count; i++)
        time_range_cover(&range, timeline->memory_events.items[i].time_ns,
                         timeline->memory_events.items[i].time_ns);
    return range;
}

bool time_shift(int64_t *time_ns, int64_t change_ns)
{
    return !__builtin_add_overflow(*time_ns, change_ns, time_ns) && *time_ns > TIME_LOWEST &&
           *time_ns < TIME_HIGHEST;
}

bool draft_shift(struct draft *draft, const struct source_file *from, int64_t change_ns)
{
    struct timeline *timeline = &draft->timeline;
    bool fits = true;

    for (size_t i = from->first_activity; i < timeline->activities.count; i++)
        fits = fits && time_shift(&timeline->activities.items[i].start_ns, change_ns) &&
               time_shift(&timeline->activities.items[i].end_ns, change_ns);
    for (size_t i = from->first_span; i < timeline->spans.count; i++)
        fits = fits && time_shift(&timeline->spans.items[i].start_ns, change_ns) &&
               time_shift(&timeline->spans.items[i].end_ns, change_ns);
    for (size_t i = from->first_coverage; i < timeline->coverage.count; i++)
        fits = fits && time_shift(&timeline->coverage.items[i].start_ns, change_ns) &&
               time_shift(&timeline->coverage.items[i].end_ns, change_ns);
    for (size_t i = from->first_counter; i < timeline->counters.count; i++)
        fits = fits && time_shift(&timeline->counters.items[i].time_ns, change_ns);
    for (size_t i = from->first_memory_event; i < timeline->memory_events.count; i++)
        fits = fits && time_shift(&timeline->memory_events.items[i].time_ns, change_ns);
    return fits;
}

bool draft_durations_fit(const struct draft *draft)
{
    const struct timeline *timeline = &draft->timeline;
    int64_t total = 0;
    bool fits = true;

    for (size_t i = 0; i < timeline->activities.count; i++)
        fits = fits && time_shift(&total, timeline->activities.items[i].end_ns -
                                              timeline->activities.items[i].start_ns);
    for (size_t i = 0; i < timeline->spans.count; i++)
        fits = fits && time_shift(&total, timeline->spans.items[i].end_ns -
                                              timeline->spans.items[i].start_ns);
    return fits;
}

void draft_clear(struct draft *draft)
{
    profile_free_timeline(&draft->timeline);
    array_free(&draft->stall_totals);
    array_free(&draft->stall_samples);
    array_free(&draft->kernel_metrics);
    intern_free(&draft->total_keys);
    intern_free(&draft->sample_keys);
}
