/* Orders a timeline, nests its spans and ties each activity to its launch. */
#include "store/summary/names.h"
#include "store/summary/summary.h"
#include "util/hash.h"
#include "util/map.h"
#include "util/number.h"
#include "util/sort.h"

/* Ties are broken by content, never by ids or position, so the order of arrival is forgotten. */
static int names_compare(const struct intern *strings, string_id a, string_id b)
{
    return a == b ? 0 : strcmp(intern_bytes(strings, a), intern_bytes(strings, b));
}

static int activity_compare(const void *left, const void *right, void *strings)
{
    const struct activity *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->end_ns != b->end_ns)
        return COMPARE(b->end_ns, a->end_ns);
    if (a->correlation != b->correlation)
        return COMPARE(a->correlation, b->correlation);
    return a->stream != b->stream ? COMPARE(a->stream, b->stream)
                                  : names_compare(strings, a->name, b->name);
}

static int span_compare(const void *left, const void *right, void *strings)
{
    /* Of two spans with the same times, the kind that usually encloses the other comes first. */
    static const uint8_t depth[UINT8_MAX + 1] = {
        [SPAN_STEP] = 0,     [SPAN_FRAME] = 1, [SPAN_ANNOTATION] = 2, [SPAN_PYTHON] = 3,
        [SPAN_OPERATOR] = 4, [SPAN_API] = 5,   [SPAN_OVERHEAD] = 6,   [SPAN_SYSTEM] = 7};
    const struct span *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->end_ns != b->end_ns)
        return COMPARE(b->end_ns, a->end_ns);
    if (a->kind != b->kind)
        return COMPARE(depth[a->kind], depth[b->kind]);
    if (a->name != b->name)
        return names_compare(strings, a->name, b->name);
    return a->correlation != b->correlation ? COMPARE(a->correlation, b->correlation)
                                            : COMPARE(a->carried, b->carried);
}

static int counter_compare(const void *a, const void *b)
{
    return COMPARE(((const struct counter_sample *)a)->time_ns,
                   ((const struct counter_sample *)b)->time_ns);
}

static int memory_event_compare(const void *a, const void *b)
{
    return COMPARE(((const struct memory_event *)a)->time_ns,
                   ((const struct memory_event *)b)->time_ns);
}

static void records_sort(void *items, size_t count, size_t size,
                         int (*compare)(const void *, const void *, void *),
                         const struct intern *strings)
{
    sort_runs(items, count, size, compare, (void *)strings);
}

static uint32_t process_of(const struct timeline *timeline, const struct span *span)
{
    const struct dictionary *dictionary = timeline->dictionary;

    return span->thread - 1 < dictionary->threads.count
               ? dictionary->threads.items[span->thread - 1].process
               : 0;
}

static bool spans_nest(struct timeline *timeline)
{
    size_t threads = timeline->dictionary->threads.count;
    uint32_t *innermost = calloc(threads + 1, sizeof(*innermost));
    struct span *spans = timeline->spans.items;

    for (size_t i = 0; innermost && i < timeline->spans.count; i++) {
        uint32_t *top = &innermost[spans[i].thread <= threads ? spans[i].thread : 0];
        uint32_t parent = *top;

        while (parent && (spans[parent - 1].end_ns < spans[i].end_ns ||
                          spans[parent - 1].end_ns <= spans[i].start_ns))
            parent = spans[parent - 1].parent;
        spans[i].parent = parent;
        *top = (uint32_t)i + 1;
    }
    free(innermost);
    return innermost;
}

static uint64_t launch_key(uint32_t process, uint64_t correlation)
{
    return hash_u64(correlation) + process;
}

/*
 * Ids may recur in a timeline that holds several windows. Walking both arrays in order of time
 * gives an activity the latest call before it; clock skew may put its only call after it.
 */
static bool launches_match(struct timeline *timeline)
{
    struct activity *activities = timeline->activities.items;
    const struct span *spans = timeline->spans.items;
    struct map calls = {0};
    size_t next = 0, count = timeline->activities.count;
    bool ok = true;

    for (size_t i = 0; ok && i < timeline->spans.count; i++) {
        uint64_t *call;

        for (; next < count && activities[next].start_ns < spans[i].start_ns; next++)
            activities[next].launch = (uint32_t)map_get(
                &calls, launch_key(activities[next].process, activities[next].correlation));
        if (spans[i].kind != SPAN_API || !spans[i].correlation)
            continue;
        call = map_slot(&calls, launch_key(process_of(timeline, &spans[i]), spans[i].correlation));
        ok = call;
        /* A runtime call keeps an id that the driver call inside it repeats. */
        if (call && !(*call && spans[*call - 1].end_ns >= spans[i].end_ns))
            *call = i + 1;
    }
    for (size_t i = 0; ok && i < count; i++) {
        if (i >= next || !activities[i].launch)
            activities[i].launch = (uint32_t)map_get(
                &calls, launch_key(activities[i].process, activities[i].correlation));
    }
    map_free(&calls);
    return ok;
}

/* Whether the innermost operator or annotation around a launch is a collective. */
static bool launched_as_communication(const struct timeline *timeline, struct name_cache *names,
                                      uint32_t launch)
{
    for (uint32_t at = launch; at; at = timeline->spans.items[at - 1].parent) {
        const struct span *span = &timeline->spans.items[at - 1];

        if (name_cache_span(names, span).role == ROLE_COMMUNICATION)
            return true;
        if (span->kind == SPAN_OPERATOR || span->kind == SPAN_ANNOTATION)
            break;
    }
    return false;
}

static bool kinds_correct(struct timeline *timeline)
{
    struct name_cache names;

    if (!name_cache_init(&names, timeline->dictionary))
        return false;
    for (size_t i = 0; i < timeline->activities.count; i++) {
        struct activity *activity = &timeline->activities.items[i];
        enum kernel_family family;

        if (activity->kind != ACTIVITY_KERNEL)
            continue;
        family = name_cache_family(&names, activity->name);
        if (family == FAMILY_COPY)
            activity->kind = ACTIVITY_COPY;
        else if (family == FAMILY_COMMUNICATION ||
                 (family != FAMILY_GEMM && family != FAMILY_ELEMENTWISE &&
                  launched_as_communication(timeline, &names, activity->launch)))
            activity->kind = ACTIVITY_COMMUNICATION;
    }
    name_cache_free(&names);
    return true;
}

int timeline_join(struct timeline *timeline, struct error *error)
{
    const struct intern *strings = &timeline->dictionary->strings;

    if (timeline->spans.count >= UINT32_MAX || timeline->activities.count >= UINT32_MAX)
        return error_set(error, ERROR_INVALID, "a window holds more than 2^32 events");
    records_sort(timeline->activities.items, timeline->activities.count, sizeof(struct activity),
                 activity_compare, strings);
    records_sort(timeline->spans.items, timeline->spans.count, sizeof(struct span), span_compare,
                 strings);
    array_sort(&timeline->counters, counter_compare);
    array_sort(&timeline->memory_events, memory_event_compare);
    if (!spans_nest(timeline) || !launches_match(timeline) || !kinds_correct(timeline))
        return error_no_memory(error);
    return 0;
}
