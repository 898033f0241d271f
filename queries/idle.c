#include "queries/idle.h"

#include "queries/verdict.h"
#include "store/profile.h"
#include "util/hash.h"
#include "util/number.h"

#define SHOWN_FRAMES 5
#define EXPLAINED_CAUSES 3
#define CULPRITS_PER_CAUSE 2

static int cause_compare(const void *left, const void *right)
{
    const struct cause_total *a = left, *b = right;

    return a->idle_ns != b->idle_ns ? COMPARE(b->idle_ns, a->idle_ns) : COMPARE(a->cause, b->cause);
}

int64_t causes_rank(const struct query *query, struct cause_total totals[CAUSE_COUNT])
{
    int64_t sum = 0;

    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
        totals[cause] = (struct cause_total){.cause = cause};
    for (size_t i = 0; i < query->summary.idle.count; i++) {
        const struct idle_row *row = &query->summary.idle.items[i];
        struct cause_total *total = &totals[(uint64_t)row->cause % CAUSE_COUNT];

        total->idle_ns += row->idle_ns;
        total->gaps += row->gaps;
        sum += row->idle_ns;
    }
    qsort(totals, CAUSE_COUNT, sizeof(*totals), cause_compare);
    return sum;
}

/* Whether a row's stack is that of the span itself, rather than of the launch after it. */
static bool stack_is_own(const struct query *query, int64_t path)
{
    const struct path_row *row = summary_find(&query->summary, TABLE_PATHS, &path);

    return row && row->kind == SPAN_API;
}

uint32_t culprit_load(struct places *places, int64_t path, int64_t stack, struct place *out)
{
    const struct place_frame *source;
    uint32_t label;

    place_load(places, path, stack_is_own(places->query, path) ? stack : 0, out);
    source = place_source(out);
    label = source ? source->label : 0;
    place_trim(out, SHOWN_FRAMES);
    return label;
}

size_t culprits_rank(struct places *places, enum idle_cause cause, struct culprit *out,
                     size_t limit)
{
    struct query *query = places->query;
    ARRAY_OF(struct culprit) all = {0};
    struct place place = {0};
    struct map positions = {0};
    size_t found = 0;

    for (size_t i = 0; i < query->summary.idle.count && !query->failed; i++) {
        const struct idle_row *row = &query->summary.idle.items[i];
        uint64_t key, at;

        if (row->cause != cause)
            continue;
        key = culprit_load(places, row->path, row->stack, &place);
        for (size_t frame = 0; frame < place.count; frame++)
            key = hash_combine(key, place.items[frame].label);
        at = map_get(&positions, key);
        if (!at || !all.items) {
            query_allocated(query, array_push(&all, (struct culprit){row->idle_ns, row}) &&
                                       map_put(&positions, key, all.count));
            continue;
        }
        all.items[at - 1].idle_ns += row->idle_ns;
        if (row->idle_ns > all.items[at - 1].row->idle_ns)
            all.items[at - 1].row = row;
    }
    for (; found < limit && found < all.count; found++) {
        struct culprit *largest = all.items;

        for (size_t i = 1; i < all.count; i++)
            largest = all.items[i].idle_ns > largest->idle_ns ? &all.items[i] : largest;
        out[found] = *largest;
        largest->idle_ns = -1;
    }
    array_free(&all);
    array_free(&place);
    map_free(&positions);
    return found;
}

void idle_caveats(struct query *query)
{
    const struct profile_info *info = profile_info(query->profile);
    bool python = false;

    for (size_t i = 0; i < query->summary.paths.count; i++)
        python |= query->summary.paths.items[i].kind == SPAN_PYTHON;
    for (size_t i = 0; i < info->caveats.count; i++)
        python &= !strstr(info->caveats.items[i].code, "stack");
    if (python)
        query_caveat(
            query, "stack_recording",
            "Python stack recording was on. It slows the host, so the job idles less without it.");
}

struct listing {
    struct places places;
    struct place place;
    ARRAY_OF(const struct gap_row *) gaps;
};

static void host_set(struct listing *listing, json_t *object, int64_t path, int64_t stack)
{
    uint32_t source = culprit_load(&listing->places, path, stack, &listing->place);

    place_set(&listing->places, object, "host", &listing->place);
    if (source)
        query_set(listing->places.query, object, "source",
                  json_string(intern_bytes(&listing->places.labels, source)));
}

static void causes_set(struct query *query, struct listing *listing,
                       const struct cause_total *totals, int64_t idle_ns, enum idle_cause only)
{
    json_t *causes = query_child(query, query->result, "causes", json_array());

    for (size_t i = 0; i < CAUSE_COUNT && totals[i].idle_ns; i++) {
        json_t *row = query_child(query, causes, NULL, json_object()), *largest = NULL;
        struct culprit culprits[2 * CULPRITS_PER_CAUSE];
        size_t count;

        query_set(query, row, "cause", json_string(idle_cause_name(totals[i].cause)));
        query_set_int(query, row, "idle_ns", totals[i].idle_ns);
        query_set_percent(query, row, "pct_of_idle", totals[i].idle_ns, idle_ns);
        query_set_int(query, row, "gaps", totals[i].gaps);
        if (query->scope.cursor ||
            (only == CAUSE_COUNT ? i >= EXPLAINED_CAUSES || totals[i].idle_ns < idle_ns / 10
                                 : totals[i].cause != only))
            continue;
        query_printf(query, row, "meaning", "The GPU was idle while %s.",
                     cause_meaning(totals[i].cause));
        count = culprits_rank(&listing->places, totals[i].cause, culprits,
                              only == CAUSE_COUNT ? CULPRITS_PER_CAUSE : COUNT_OF(culprits));
        for (size_t k = 0; k < count && (!k || culprits[k].idle_ns >= totals[i].idle_ns / 20);
             k++) {
            json_t *culprit;

            /* Leave room for the gaps. */
            if (!culprits[k].row->path || query_size(query) > QUERY_RESULT_BYTES / 2)
                continue;
            largest = largest ? largest : query_child(query, row, "largest", json_array());
            culprit = query_child(query, largest, NULL, json_object());
            host_set(listing, culprit, culprits[k].row->path, culprits[k].row->stack);
            query_set_int(query, culprit, "idle_ns", culprits[k].idle_ns);
        }
    }
}

static void thread_set(struct query *query, json_t *row, int64_t id)
{
    const struct thread *thread;

    if ((size_t)id - 1 >= query->dictionary->threads.count)
        return;
    thread = &query->dictionary->threads.items[id - 1];
    query_set(query, row, "thread",
              thread->name ? shortened(query_string(query, thread->name), 40)
                           : json_sprintf("%lld", (long long)thread->tid));
}

static void ending_set(struct query *query, struct listing *listing, json_t *row,
                       const struct gap_row *gap)
{
    json_t *next = query_child(query, row, "ended_by", json_object());
    const struct place_frame *from;

    query_set(query, next, "activity", short_name(query_string(query, gap->next), 60));
    query_set(query, next, "launch",
              json_string(!gap->launch                          ? "not recorded"
                          : gap->cause == CAUSE_DEPENDENCY_WAIT ? "queued"
                                                                : "late"));
    if (!gap->launch || gap->launch == gap->path)
        return;
    /* The stack is the launch's unless the span behind the gap is a call with one of its own. */
    place_load(&listing->places, gap->launch, stack_is_own(query, gap->path) ? 0 : gap->stack,
               &listing->place);
    from = place_source(&listing->place);
    from = from ? from : place_innermost(&listing->place, 1U << PLACE_OPERATOR | 1U << PLACE_RANGE);
    if (from)
        query_set(query, next, "from", json_string(place_label(&listing->places, from)));
}

static void gap_row_make(struct query *query, json_t *row, size_t index, void *context)
{
    struct listing *listing = context;
    const struct gap_row *gap = listing->gaps.items[index];

    query_set_int(query, row, "start_ns", gap->start_ns);
    query_set_int(query, row, "duration_ns", gap->end_ns - gap->start_ns);
    query_set(query, row, "cause", json_string(idle_cause_name((enum idle_cause)gap->cause)));
    query_set_int(query, row, "cause_ns", gap->cause_ns);
    query_set_device(query, row, gap->device);
    host_set(listing, row, gap->path, gap->stack);
    thread_set(query, row, gap->thread);
    if (gap->next)
        ending_set(query, listing, row, gap);
    if (gap->wait)
        query_pack(query, row, "{s{so sI}}", "stream_wait", "call",
                   shortened(query_string(query, gap->wait), 60), "stream",
                   (json_int_t)gap->stream);
    if (gap->victim)
        query_pack(query, row, "{s{so sI}}", "victim", "call",
                   shortened(query_string(query, gap->victim), 60), "blocked_ns",
                   (json_int_t)gap->victim_ns);
}

static int gap_compare(const void *left, const void *right)
{
    const struct gap_row *a = *(const struct gap_row *const *)left,
                         *b = *(const struct gap_row *const *)right;
    int order = COMPARE(b->end_ns - b->start_ns, a->end_ns - a->start_ns);

    order = order ? order : COMPARE(a->start_ns, b->start_ns);
    return order ? order : COMPARE(a->device, b->device);
}

static void totals_set(struct query *query, const struct device_row *total, int64_t idle_ns)
{
    query_set_int(query, query->result, "idle_ns", idle_ns);
    query_set_int(query, query->result, "active_span_ns", total->observed_ns);
    query_set_percent(query, query->result, "idle_pct_of_active", idle_ns, total->observed_ns);
    query_set_int(query, query->result, "gap_count", total->gaps);
    query_pack(query, query->result, "{s{sI sI sI}}", "short_gaps", "under_ns",
               (json_int_t)SHORT_GAP_NS, "count", (json_int_t)total->short_gaps, "idle_ns",
               (json_int_t)total->short_gap_ns);
}

json_t *idle_gaps(struct profile *profile, const struct scope *scope, enum idle_cause only,
                  struct error *error)
{
    struct query query;
    struct listing listing = {.places = {.query = &query}};
    struct cause_total totals[CAUSE_COUNT];
    struct device_row total;
    int64_t idle_ns;

    if (query_begin(&query, profile, scope, IDLE_PARTS, error) < 0)
        return query_finish(&query);
    devices_drop_unused(&query);
    total = device_total(&query, 0);
    idle_ns = causes_rank(&query, totals);
    if (!idle_ns)
        query_require_activity(&query);
    totals_set(&query, &total, idle_ns);
    causes_set(&query, &listing, totals, idle_ns, only);
    for (size_t i = 0; i < query.summary.gaps.count; i++) {
        if (only == CAUSE_COUNT || query.summary.gaps.items[i].cause == only)
            query_allocated(&query, array_push(&listing.gaps, &query.summary.gaps.items[i]));
    }
    array_sort(&listing.gaps, gap_compare);
    caveat_unlaunched(&query, &total);
    idle_caveats(&query);
    if ((int64_t)query.summary.gaps.count < total.gaps)
        query_printf(&query, query.result, "gaps_listed",
                     "Only the longest gaps can be listed; the causes count all. A time range "
                     "lists its own longest.");
    query_page(&query, "gaps", listing.gaps.count, gap_row_make, &listing);
    places_free(&listing.places);
    array_free(&listing.place);
    array_free(&listing.gaps);
    return query_finish(&query);
}
