#include "queries/timeline.h"

#include "queries/verdict.h"
#include "store/profile.h"
#include "util/clock.h"
#include "util/number.h"

#define NAME_BYTES 64
#define ENOUGH_EVENTS 100
#define WIDENING 4

static const char *const activity_kinds[] = {"kernel",        "copy",         "memset",
                                             "communication", "render_stage", "graph"};
static const char *const span_kinds[] = {"api",   "operator", "annotation", "step",
                                         "frame", "python",   "overhead",   "system"};

/* One of the two. */
struct event {
    int64_t start_ns, end_ns;
    const struct activity *activity;
    const struct span *span;
};

struct listing {
    struct query query;
    enum timeline_side side;
    int64_t shortest_ns;
    struct timeline timeline;
    ARRAY_OF(struct event) events;
};

static const struct span *span_of(const struct listing *listing, uint32_t id)
{
    return id - 1 < listing->timeline.spans.count ? &listing->timeline.spans.items[id - 1] : NULL;
}

static struct thread thread_of(const struct query *query, const struct span *span)
{
    return span->thread - 1 < query->dictionary->threads.count
               ? query->dictionary->threads.items[span->thread - 1]
               : (struct thread){0};
}

static int32_t rank_of(const struct query *query, const struct span *span)
{
    uint32_t process = thread_of(query, span).process;

    return process - 1 < query->dictionary->processes.count
               ? query->dictionary->processes.items[process - 1].rank
               : RANK_NONE;
}

/* An activity belongs to the step that launched it. */
static bool step_owns(const struct listing *listing, const struct step_row *step,
                      const struct event *event)
{
    const struct span *launch;

    if (event->span)
        return thread_of(&listing->query, event->span).process == step->process &&
               event->start_ns < step->end_ns && event->end_ns > step->start_ns;
    if (event->activity->device != step->device || event->activity->process != step->process)
        return false;
    launch = span_of(listing, event->activity->launch);
    return launch ? launch->start_ns >= step->start_ns && launch->start_ns < step->end_ns
                  : event->start_ns >= step->gpu_start_ns && event->start_ns < step->gpu_end_ns;
}

static void event_offer(struct listing *listing, struct interval range, struct event event)
{
    struct query *query = &listing->query;
    bool owned = query->scope.step == SCOPE_ANY;

    if (event.start_ns >= range.end_ns ||
        (event.end_ns <= range.start_ns && event.start_ns < range.start_ns) ||
        event.end_ns - event.start_ns < listing->shortest_ns)
        return;
    for (size_t i = 0; i < query->summary.steps.count && !owned; i++)
        owned = step_owns(listing, &query->summary.steps.items[i], &event);
    if (owned)
        query_allocated(query, array_push(&listing->events, event));
}

/* Loads the detail from `from_ns` to the range's end, and keeps the events in the range. */
static void events_load(struct listing *listing, int64_t from_ns, struct interval range)
{
    struct query *query = &listing->query;
    const struct timeline *timeline = &listing->timeline;

    profile_free_timeline(&listing->timeline);
    listing->timeline = (struct timeline){0};
    listing->events.count = 0;
    if (!query_ok(query, profile_load_timeline(query->profile, WINDOW_ALL, from_ns, range.end_ns,
                                               &listing->timeline, query->error)))
        return;
    for (size_t i = 0; listing->side != TIMELINE_HOST && i < timeline->activities.count; i++) {
        const struct activity *each = &timeline->activities.items[i];

        if (query_has_device(query, each->device) && query_has_kernel(query, each->name))
            event_offer(listing, range, (struct event){each->start_ns, each->end_ns, each, NULL});
    }
    for (size_t i = 0; listing->side != TIMELINE_GPU && i < timeline->spans.count; i++) {
        const struct span *each = &timeline->spans.items[i];

        if (query->scope.rank == SCOPE_ANY || rank_of(query, each) == query->scope.rank)
            event_offer(listing, range, (struct event){each->start_ns, each->end_ns, NULL, each});
    }
}

static int event_compare(const void *left, const void *right)
{
    const struct event *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (!a->span != !b->span)
        return a->span ? -1 : 1;
    if (a->span && a->end_ns != b->end_ns)
        return COMPARE(b->end_ns, a->end_ns);
    return a->span ? COMPARE(a->span, b->span) : COMPARE(a->activity, b->activity);
}

/* A span that crosses windows is repeated in each. */
static void repeats_drop(struct listing *listing)
{
    struct event *events = listing->events.items;
    size_t kept = 0;

    for (size_t i = 0; i < listing->events.count; i++) {
        const struct span *span = events[i].span;
        bool repeat = false;

        for (size_t at = kept; span && at-- && events[at].start_ns == span->start_ns;)
            repeat |= events[at].span && (span->carried || events[at].span->carried) &&
                      events[at].span->thread == span->thread &&
                      events[at].span->name == span->name;
        if (!repeat)
            events[kept++] = events[i];
    }
    listing->events.count = kept;
}

static bool device_observed(const struct timeline *timeline, uint32_t device, struct interval time)
{
    for (bool moved = true; moved && time.start_ns < time.end_ns;) {
        moved = false;
        for (size_t i = 0; i < timeline->coverage.count; i++) {
            const struct coverage *piece = &timeline->coverage.items[i];

            if (piece->device == device && piece->kind == COVERAGE_ACTIVITY &&
                piece->start_ns <= time.start_ns && piece->end_ns > time.start_ns) {
                time.start_ns = piece->end_ns;
                moved = true;
            }
        }
    }
    return timeline->mode == PROFILE_IMPORTED || time.start_ns >= time.end_ns;
}

/* When an activity joined its queue. A copy's call may block until the copy is done. */
static int64_t queued_at(const struct activity *activity, const struct span *launch)
{
    if (activity->kind == ACTIVITY_COPY && launch->end_ns >= activity->end_ns)
        return launch->start_ns;
    return min_i64(launch->end_ns, activity->start_ns);
}

/* Sets what depends on the work before an activity: the device's gap and the stream's queue. */
static void predecessors_describe(struct listing *listing, json_t *row, const struct activity *own)
{
    const struct timeline *timeline = &listing->timeline;
    const struct span *launch = span_of(listing, own->launch);
    int64_t busy_until_ns = INT64_MIN, ahead = 0;

    for (size_t i = 0; i < timeline->activities.count; i++) {
        const struct activity *other = &timeline->activities.items[i];

        if (other->device != own->device || other->start_ns > own->start_ns ||
            (other->start_ns == own->start_ns && other >= own))
            continue;
        if (other->end_ns > other->start_ns)
            busy_until_ns = max_i64(busy_until_ns, other->end_ns);
        ahead += launch && other->stream == own->stream && other->process == own->process &&
                 other->end_ns > queued_at(own, launch);
    }
    if (busy_until_ns != INT64_MIN && own->end_ns > own->start_ns &&
        device_observed(timeline, own->device, (struct interval){busy_until_ns, own->start_ns}))
        query_set_int(&listing->query, row, "gap_before_ns",
                      max_i64(0, own->start_ns - busy_until_ns));
    if (!launch)
        return;
    query_set_int(&listing->query, row, "launch_delay_ns",
                  max_i64(0, own->start_ns - launch->end_ns));
    if (device_observed(timeline, own->device,
                        (struct interval){queued_at(own, launch), own->start_ns}))
        query_set_int(&listing->query, row, "queue_depth", ahead);
}

static void activity_describe(struct listing *listing, json_t *row, const struct activity *activity)
{
    struct query *query = &listing->query;
    const struct span *origin = span_of(listing, activity->launch);
    const char *name = query_string(query, activity->name);

    query_pack(query, row, "{ss so ss}", "kind",
               activity_kinds[activity->kind % COUNT_OF(activity_kinds)], "name",
               short_name(name, NAME_BYTES), "kernel_id", kernel_id(name).text);
    if (query->dictionary->devices.count > 1)
        query_set_device(query, row, activity->device);
    query_set_int(query, row, "stream", activity->stream);
    predecessors_describe(listing, row, activity);
    while (origin && origin->kind == SPAN_API && span_of(listing, origin->parent))
        origin = span_of(listing, origin->parent);
    if (origin)
        query_set(query, row, "launched_by", shortened(query_string(query, origin->name), 40));
}

static void span_describe(struct listing *listing, json_t *row, const struct span *span)
{
    struct query *query = &listing->query;
    int64_t depth = 0;

    for (const struct span *outer = span; (outer = span_of(listing, outer->parent));)
        depth++;
    query_pack(query, row, "{ss so}", "kind", span_kinds[span->kind % COUNT_OF(span_kinds)], "name",
               shortened(query_string(query, span->name), NAME_BYTES));
    if (rank_of(query, span) != RANK_NONE)
        query_set_int(query, row, "rank", rank_of(query, span));
    query_set_int(query, row, "thread", thread_of(query, span).tid);
    query_set_int(query, row, "depth", depth);
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    struct listing *listing = context;
    const struct event *event = &listing->events.items[index];

    query_set_int(query, row, "start_ns", event->start_ns);
    query_set_int(query, row, "duration_ns", event->end_ns - event->start_ns);
    if (event->activity)
        activity_describe(listing, row, event->activity);
    else
        span_describe(listing, row, event->span);
}

static void events_report(struct listing *listing)
{
    struct query *query = &listing->query;
    struct device_row total = device_total(query, 0);
    struct interval range = query->range;
    int64_t earliest_ns = range.start_ns;

    query_set_int(query, query->result, "start_ns", max_i64(range.start_ns, 0));
    query_set_int(query, query->result, "end_ns", range.end_ns);
    query_set_int(query, query->result, "observed_ns", total.observed_ns);
    query_set_int(query, query->result, "busy_ns", busy_total(&total.busy));
    events_load(listing, earliest_ns, range);
    /* A queue's depth needs what ran since the launch, and a gap what ended before the start. */
    for (size_t i = 0; i < listing->events.count; i++) {
        const struct activity *activity = listing->events.items[i].activity;
        const struct span *launch = activity ? span_of(listing, activity->launch) : NULL;

        if (activity)
            earliest_ns = min_i64(earliest_ns, min_i64(activity->start_ns - 1,
                                                       launch ? launch->start_ns : INT64_MAX));
    }
    if (earliest_ns < range.start_ns)
        events_load(listing, earliest_ns, range);
    array_sort(&listing->events, event_compare);
    repeats_drop(listing);
    if (!listing->events.count && listing->side != TIMELINE_HOST && !total.observed_ns)
        query_require_activity(query);
    else if (!listing->events.count)
        query_printf(query, query->result, "missing",
                     "No event in this range passes the filters. show=both adds host spans.");
    query_page(query, "events", listing->events.count, row_make, listing);
}

static json_t *listing_finish(struct listing *listing)
{
    profile_free_timeline(&listing->timeline);
    array_free(&listing->events);
    return query_finish(&listing->query);
}

/* Closes an open scope: from the first GPU activity, as far as it takes to hold enough events. */
static int scope_close(struct listing probe, struct profile *profile, struct scope *scope,
                       struct error *error)
{
    int64_t last_ns = profile_info(profile)->trace_wall_ns + 1, first_ns = INT64_MAX;
    struct scope whole = *scope;
    struct query *query = &probe.query;
    json_t *nothing;

    whole.start_ns = INT64_MIN;
    query_begin(query, profile, &whole, SUMMARY_PART(DEVICES), error);
    for (size_t i = 0; i < query->summary.devices.count; i++)
        if (query->summary.devices.items[i].activities)
            first_ns = min_i64(first_ns, query->summary.devices.items[i].start_ns);
    if (scope->start_ns == INT64_MIN)
        scope->start_ns = first_ns == INT64_MAX ? 0 : first_ns;
    scope->start_ns = max_i64(scope->start_ns, 0);
    for (int64_t width = MILLISECOND; !query->failed; width *= WIDENING) {
        scope->end_ns = scope->start_ns + clamp_i64(last_ns - scope->start_ns, 1, width);
        events_load(&probe, scope->start_ns, (struct interval){scope->start_ns, scope->end_ns});
        if (scope->end_ns >= last_ns || probe.events.count >= ENOUGH_EVENTS ||
            width > INT64_MAX / WIDENING)
            break;
    }
    nothing = listing_finish(&probe);
    json_decref(nothing);
    return nothing ? 0 : -1;
}

json_t *timeline_list(struct profile *profile, const struct scope *scope, enum timeline_side side,
                      int64_t shortest_ns, struct error *error)
{
    struct listing listing = {.side = side, .shortest_ns = shortest_ns};
    bool open = scope->end_ns == INT64_MAX && scope->step == SCOPE_ANY;
    struct scope closed = *scope;

    if (open && scope_close(listing, profile, &closed, error) < 0)
        return NULL;
    if (query_begin(&listing.query, profile, &closed, SUMMARY_PART(DEVICES), error) == 0) {
        if (open && closed.end_ns <= profile_info(profile)->trace_wall_ns)
            query_caveat(&listing.query, "range_chosen",
                         "With no end_ms, this stops at %.3f ms; the profile runs to %.3f ms.",
                         (double)closed.end_ns / 1e6,
                         (double)profile_info(profile)->trace_wall_ns / 1e6);
        events_report(&listing);
    }
    return listing_finish(&listing);
}
