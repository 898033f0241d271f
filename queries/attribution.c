#include "queries/attribution.h"

#include "queries/kernels.h"
#include "queries/places.h"
#include "queries/roofline.h"
#include "util/number.h"

#define SHOWN_FRAMES 9
#define SHOWN_TOTALS 6

/* What tells rows apart. The labels of the path follow it in a key. */
struct row_key {
    uint32_t kernel;
    uint32_t operator_name, attributes; /* with BY_OPERATOR */
    uint32_t forward, source;           /* labels */
    uint32_t backward;
};

struct row {
    uint32_t key;
    int64_t device, launches, gpu_ns;
};

struct total {
    uint32_t label;
    int64_t launches, gpu_ns;
};

struct attribution {
    enum attribution_grouping grouping;
    bool full_paths, trimmed, matched;
    struct places places;
    struct place place, forward;
    ARRAY_OF(uint32_t) key;
    struct intern keys;
    ARRAY_OF(struct row) rows;
    ARRAY_OF(struct total) totals; /* by the innermost frame's label - 1 */
    struct operators operators;
    int64_t total_ns, attributed_ns, unlaunched_ns;
};

static const unsigned grouping_roles[] = {
    [BY_STACK] = ~0U,
    [BY_OPERATOR] = 1U << PLACE_OPERATOR,
    [BY_MODULE] = 1U << PLACE_MODULE,
    [BY_RANGE] = 1U << PLACE_STEP | 1U << PLACE_RANGE,
};

static uint32_t label_of(const struct place_frame *frame)
{
    return frame ? frame->label : 0;
}

/* Leaves the row's path in all->place. */
static struct row_key row_describe(struct attribution *all, const struct launch_row *launch)
{
    struct row_key key = {.kernel = (uint32_t)launch->name};
    const struct place_frame *inner;

    /* A backward kernel runs in no module: its forward operator did. */
    place_load(&all->places, launch->forward, 0, &all->forward);
    key.backward = all->grouping == BY_MODULE && launch->forward;
    place_load(&all->places, key.backward ? launch->forward : launch->path,
               key.backward ? 0 : launch->stack, &all->place);
    if (all->grouping <= BY_OPERATOR)
        key.forward = label_of(place_innermost(&all->forward, 1U << PLACE_OPERATOR));
    if (all->grouping == BY_STACK)
        key.source = label_of(place_source(&all->forward));
    place_keep(&all->place, grouping_roles[all->grouping]);
    inner = place_innermost(&all->place, 1U << PLACE_OPERATOR);
    if (all->grouping == BY_OPERATOR && inner) {
        key.operator_name = inner->name;
        key.attributes = inner->attributes;
    }
    if (!all->full_paths)
        all->trimmed |= place_trim(&all->place, SHOWN_FRAMES);
    return key;
}

static bool total_add(struct attribution *all, uint32_t label, const struct launch_row *launch)
{
    while (all->totals.count < label) {
        if (!array_push(&all->totals, (struct total){.label = (uint32_t)all->totals.count + 1}))
            return false;
    }
    if (label) {
        all->totals.items[label - 1].launches += launch->count;
        all->totals.items[label - 1].gpu_ns += launch->gpu_ns;
    }
    return true;
}

static bool row_add(struct attribution *all, const struct launch_row *launch)
{
    const size_t head = sizeof(struct row_key) / sizeof(uint32_t);
    struct row_key key = row_describe(all, launch);
    size_t count = all->place.count;
    uint32_t id;

    all->matched = true;
    all->total_ns += launch->gpu_ns;
    all->unlaunched_ns += launch->path ? 0 : launch->gpu_ns;
    if (!count)
        return true;
    if (!array_reserve(&all->key, head + count) || !all->key.items)
        return false;
    memcpy(all->key.items, &key, sizeof(key));
    for (size_t i = 0; i < count; i++)
        all->key.items[head + i] = all->place.items[i].label;
    id = intern_add(&all->keys, all->key.items, (head + count) * sizeof(uint32_t));
    if (!id || (id > all->rows.count &&
                !array_push(&all->rows, (struct row){.key = id, .device = launch->device})))
        return false;
    all->rows.items[id - 1].launches += launch->count;
    all->rows.items[id - 1].gpu_ns += launch->gpu_ns;
    all->attributed_ns += launch->gpu_ns;
    return all->grouping == BY_STACK || total_add(all, all->place.items[count - 1].label, launch);
}

static int row_compare(const void *left, const void *right, void *context)
{
    const struct attribution *all = context;
    const struct row *a = left, *b = right;
    const uint32_t *first = (const uint32_t *)intern_bytes(&all->keys, a->key);
    const uint32_t *second = (const uint32_t *)intern_bytes(&all->keys, b->key);
    int order = COMPARE(b->gpu_ns, a->gpu_ns);

    order = order ? order
                  : strcmp(query_string(all->places.query, *first),
                           query_string(all->places.query, *second));
    return order ? order : COMPARE(a->key, b->key);
}

static void label_set(struct attribution *all, json_t *object, const char *name, uint32_t label)
{
    if (label)
        query_set(all->places.query, object, name,
                  json_string(intern_bytes(&all->places.labels, label)));
}

static void row_make(struct query *query, json_t *object, size_t index, void *context)
{
    struct attribution *all = context;
    const struct row *row = &all->rows.items[index];
    const struct row_key *key = (const struct row_key *)intern_bytes(&all->keys, row->key);
    const uint32_t *labels = (const uint32_t *)(key + 1);
    json_t *path;

    query_set_kernel(query, object, key->kernel);
    path = query_child(query, object, "path", json_array());
    for (size_t i = 0; i < (intern_size(&all->keys, row->key) - sizeof(*key)) / sizeof(*labels);
         i++)
        query_append(query, path, json_string(intern_bytes(&all->places.labels, labels[i])));
    query_set_int(query, object, "launches", row->launches);
    query_set_int(query, object, "gpu_ns", row->gpu_ns);
    query_set_percent(query, object, "share_pct", row->gpu_ns, all->total_ns);
    if (key->backward)
        query_set(query, object, "backward", json_true());
    label_set(all, object, "forward_operator", key->forward);
    label_set(all, object, "forward_source", key->source);
    if (key->attributes)
        operator_report(query, &all->operators, object, row->device, key->operator_name,
                        key->attributes);
}

static int total_compare(const void *left, const void *right)
{
    const struct total *a = left, *b = right;

    return a->gpu_ns != b->gpu_ns ? COMPARE(b->gpu_ns, a->gpu_ns) : COMPARE(a->label, b->label);
}

static void totals_set(struct query *query, struct attribution *all)
{
    json_t *totals;

    if (all->grouping == BY_STACK || !all->attributed_ns || query->scope.cursor)
        return;
    totals = query_child(query, query->result, "largest_over_all_kernels", json_array());
    array_sort(&all->totals, total_compare);
    for (size_t i = 0; i < all->totals.count && i < SHOWN_TOTALS && all->totals.items[i].gpu_ns;
         i++) {
        json_t *row = query_child(query, totals, NULL, json_object());

        label_set(all, row, "name", all->totals.items[i].label);
        query_set_int(query, row, "launches", all->totals.items[i].launches);
        query_set_int(query, row, "gpu_ns", all->totals.items[i].gpu_ns);
        query_set_percent(query, row, "share_pct", all->totals.items[i].gpu_ns, all->total_ns);
    }
}

static void nothing_explain(struct query *query, const struct attribution *all)
{
    static const char *const lacking[] = {
        [BY_STACK] = "No kernel here has a launch record, so none can be tied to host code. "
                     "Capture host and GPU "
                     "together with `stallscope record -- COMMAND`, or add ProfilerActivity.CPU to "
                     "torch.profiler.",
        [BY_OPERATOR] =
            "No kernel here was launched inside a framework's operator. Use group_by stack or "
            "range, "
            "or capture operators with torch.profiler (record_shapes=True adds shapes and rates).",
        [BY_MODULE] =
            "No kernel here was launched inside a recorded nn.Module. Capture modules with "
            "torch.profiler.profile(with_stack=True), or use group_by operator.",
        [BY_RANGE] = "No kernel here was launched inside a named range. Mark phases with NVTX or "
                     "torch.profiler.record_function, or use group_by stack.",
    };

    query_set(
        query, query->result, "missing",
        json_string(
            !all->total_ns
                ? "No kernel ran in this scope. Pass `kernel` to attribute a copy or a memset."
                : lacking[all->unlaunched_ns == all->total_ns ? BY_STACK : all->grouping]));
}

static void rows_collect(struct query *query, struct attribution *all)
{
    for (size_t i = 0; i < query->summary.launches.count && !query->failed; i++) {
        const struct launch_row *launch = &query->summary.launches.items[i];

        /* Copies and memsets count only when asked for by name. */
        if (query->scope.kernel ? query_has_kernel(query, launch->name)
                                : is_kernel(launch->kind) || launch->kind == ACTIVITY_GRAPH)
            query_allocated(query, row_add(all, launch));
    }
    if (all->rows.count)
        qsort_r(all->rows.items, all->rows.count, sizeof(struct row), row_compare, all);
    if (all->grouping == BY_OPERATOR)
        operators_load(query, &all->operators);
}

static void graphs_caveat(struct query *query)
{
    int64_t replayed = 0, all = 0;

    for (size_t i = 0; i < query->summary.kernels.count; i++) {
        const struct kernel_row *row = &query->summary.kernels.items[i];

        if (query_has_kernel(query, row->name)) {
            replayed += row->in_graph;
            all += row->count;
        }
    }
    if (replayed)
        query_caveat(query, "graph_replays",
                     "%lld of %lld activities ran in graph replays. Their path is that of the "
                     "graph's launch, not of the code that was captured.",
                     (long long)replayed, (long long)all);
}

json_t *kernel_attribution(struct profile *profile, const struct scope *scope,
                           enum attribution_grouping grouping, bool full_paths, struct error *error)
{
    struct query query;
    struct attribution all = {
        .grouping = grouping, .full_paths = full_paths, .places = {.query = &query}};

    if (query_begin(&query, profile, scope,
                    SUMMARY_PART(DEVICES) | SUMMARY_PART(KERNELS) | SUMMARY_PART(PATHS) |
                        SUMMARY_PART(LAUNCHES),
                    error) < 0)
        return query_finish(&query);
    rows_collect(&query, &all);
    if (query_require_activity(&query) && !all.rows.count) {
        if (scope->kernel && !all.matched)
            kernel_refuse(&query);
        nothing_explain(&query, &all);
    }
    query_set_percent(&query, query.result, "attributed_pct", all.attributed_ns, all.total_ns);
    query_set_int(&query, query.result, "kernel_time_ns", all.total_ns);
    query_printf(&query, query.result, "share_of",
                 "kernel_time_ns, the summed durations of %s kernels",
                 scope->kernel ? "the matching" : "all");
    if (all.attributed_ns && all.unlaunched_ns)
        query_caveat(&query, "no_launch_records",
                     "%.1f%% of this time has no launch record, and so is in no row.",
                     percent((double)all.unlaunched_ns, (double)all.total_ns));
    if (all.trimmed)
        query_caveat(&query, "paths_shortened",
                     "Paths leave out plumbing and outer frames; pass full_paths for all of them.");
    graphs_caveat(&query);
    totals_set(&query, &all);
    query_page(&query, "rows", all.rows.count, row_make, &all);
    places_free(&all.places);
    array_free(&all.place);
    array_free(&all.forward);
    array_free(&all.key);
    intern_free(&all.keys);
    array_free(&all.rows);
    array_free(&all.totals);
    operators_free(&all.operators);
    return query_finish(&query);
}
