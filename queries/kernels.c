#include "queries/kernels.h"

#include "util/map.h"
#include "util/number.h"

static int kernel_compare(const void *left, const void *right, void *query)
{
    const struct kernel_row *a = left, *b = right;

    if (a->total_ns != b->total_ns)
        return COMPARE(b->total_ns, a->total_ns);
    return strcmp(query_string(query, a->name), query_string(query, b->name));
}

int64_t kernels_rank(struct query *query, struct summary *out)
{
    struct map communication = {0};
    int64_t total = 0;

    for (size_t i = 0; i < query->summary.kernels.count; i++) {
        struct kernel_row row = query->summary.kernels.items[i];
        uint64_t name = (uint64_t)row.name;

        if (!is_kernel(row.kind))
            continue;
        if (row.kind == ACTIVITY_COMMUNICATION)
            query_allocated(query, map_put(&communication, name,
                                           map_get(&communication, name) + (uint64_t)row.total_ns));
        row.device = 0;
        row.kind = ACTIVITY_KERNEL;
        total += row.total_ns;
        query_allocated(query, summary_merge(out, TABLE_KERNELS, &row));
    }
    for (size_t i = 0; i < out->kernels.count; i++) {
        struct kernel_row *row = &out->kernels.items[i];

        if (map_get(&communication, (uint64_t)row->name) > (uint64_t)row->total_ns / 2)
            row->kind = ACTIVITY_COMMUNICATION;
    }
    if (out->kernels.count)
        qsort_r(out->kernels.items, out->kernels.count, sizeof(struct kernel_row), kernel_compare,
                query);
    map_free(&communication);
    return total;
}

enum kernel_family kernel_row_family(const struct query *query, const struct kernel_row *row)
{
    return row->kind == ACTIVITY_COMMUNICATION ? FAMILY_COMMUNICATION
                                               : kernel_family(query_string(query, row->name));
}

void kernel_refuse(struct query *query)
{
    json_t *wanted = shortened(query->scope.kernel, KERNEL_NAME_BYTES);

    query_ok(query, error_set(query->error, ERROR_NOT_FOUND,
                              "no kernel in scope matches \"%s\"; pass a kernel_id, or part of a "
                              "name, from a result without the kernel argument",
                              wanted ? json_string_value(wanted) : ""));
    json_decref(wanted);
}

struct family {
    enum kernel_family family;
    int64_t kernels, count, total_ns;
    int64_t largest; /* a name */
};

struct ranking {
    struct summary ranked;
    struct family families[FAMILY_COUNT];
    int64_t total_ns;
};

static void shape_set(struct query *query, json_t *row, int64_t id)
{
    const struct launch_shape *shape;

    if ((size_t)id - 1 >= query->dictionary->shapes.count)
        return;
    shape = &query->dictionary->shapes.items[id - 1];
    query_pack(query, row, "{s{s[III] s[III] sI sI}}", "one_launch", "grid",
               (json_int_t)shape->grid[0], (json_int_t)shape->grid[1], (json_int_t)shape->grid[2],
               "block", (json_int_t)shape->block[0], (json_int_t)shape->block[1],
               (json_int_t)shape->block[2], "registers", (json_int_t)shape->registers,
               "shared_bytes", (json_int_t)shape->shared_bytes);
}

static void kernel_row_make(struct query *query, json_t *row, size_t index, void *context)
{
    const struct ranking *ranking = context;
    const struct kernel_row *kernel = &ranking->ranked.kernels.items[index];
    const char *name = query_string(query, kernel->name);

    query_set_kernel(query, row, kernel->name);
    query_set(query, row, "family",
              json_string(kernel_family_name(kernel_row_family(query, kernel))));
    query_set_int(query, row, "count", kernel->count);
    query_set_int(query, row, "total_ns", kernel->total_ns);
    query_set_percent(query, row, "share_pct", kernel->total_ns, ranking->total_ns);
    query_set_int(query, row, "mean_ns", kernel->total_ns / max_i64(kernel->count, 1));
    query_set_int(query, row, "min_ns", kernel->min_ns);
    query_set_int(query, row, "max_ns", kernel->max_ns);
    if (!query->scope.kernel || ranking->ranked.kernels.count > 1)
        return;
    shape_set(query, row, kernel->shape);
    if (strlen(name) > KERNEL_NAME_BYTES)
        query_set(query, row, "full_name", shortened(name, 3000));
}

static void family_row_make(struct query *query, json_t *row, size_t index, void *context)
{
    const struct ranking *ranking = context;
    const struct family *family = &ranking->families[index];

    query_set(query, row, "family", json_string(kernel_family_name(family->family)));
    query_set_int(query, row, "count", family->count);
    query_set_int(query, row, "total_ns", family->total_ns);
    query_set_percent(query, row, "share_pct", family->total_ns, ranking->total_ns);
    query_set_int(query, row, "distinct_kernels", family->kernels);
    query_set_kernel(query, query_child(query, row, "largest", json_object()), family->largest);
}

static int family_compare(const void *left, const void *right)
{
    const struct family *a = left, *b = right;

    if (a->total_ns != b->total_ns)
        return COMPARE(b->total_ns, a->total_ns);
    return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->family, b->family);
}

static size_t families_rank(struct query *query, struct ranking *ranking)
{
    size_t count = 0;

    for (size_t i = 0; i < ranking->ranked.kernels.count; i++) {
        const struct kernel_row *row = &ranking->ranked.kernels.items[i];
        enum kernel_family id = kernel_row_family(query, row);
        struct family *family = &ranking->families[id];

        if (!family->kernels++) {
            family->family = id;
            family->largest = row->name;
            count++;
        }
        family->count += row->count;
        family->total_ns += row->total_ns;
    }
    qsort(ranking->families, FAMILY_COUNT, sizeof(struct family), family_compare);
    return count;
}

/* Says what GPU work the rows leave out, where that is much. */
static void other_work_report(struct query *query, int64_t kernel_ns)
{
    int64_t graph_ns = 0, copy_ns = 0;

    for (size_t i = 0; i < query->summary.kernels.count; i++) {
        const struct kernel_row *row = &query->summary.kernels.items[i];

        graph_ns += row->kind == ACTIVITY_GRAPH ? row->total_ns : 0;
        copy_ns += row->kind == ACTIVITY_COPY || row->kind == ACTIVITY_MEMSET ? row->total_ns : 0;
    }
    if (graph_ns)
        query_caveat(query, "whole_graphs",
                     "Another %s is in graph replays whose kernels were not traced. For Nsight "
                     "Systems, profile with --cuda-graph-trace=node.",
                     duration_text(graph_ns).text);
    if (copy_ns > kernel_ns / 4)
        query_caveat(query, "copies_left_out",
                     "Copies and memsets take another %s; see memory_transfers.",
                     duration_text(copy_ns).text);
    if (query->scope.start_ns != INT64_MIN || query->scope.end_ns != INT64_MAX)
        query_caveat(query, "whole_kernels", "A kernel that overlaps the range counts whole.");
}

json_t *top_kernels(struct profile *profile, const struct scope *scope,
                    enum kernel_grouping grouping, struct error *error)
{
    struct ranking ranking = {0};
    struct query query;
    size_t kept = 0;
    int64_t launches = 0;

    if (query_begin(&query, profile, scope, SUMMARY_PART(DEVICES) | SUMMARY_PART(KERNELS), error) <
        0)
        return query_finish(&query);
    ranking.total_ns = kernels_rank(&query, &ranking.ranked);
    for (size_t i = 0; i < ranking.ranked.kernels.count; i++) {
        launches += ranking.ranked.kernels.items[i].count;
        if (query_has_kernel(&query, ranking.ranked.kernels.items[i].name))
            ranking.ranked.kernels.items[kept++] = ranking.ranked.kernels.items[i];
    }
    ranking.ranked.kernels.count = kept;
    if (query_require_activity(&query) && scope->kernel && !kept)
        kernel_refuse(&query);
    query_pack(&query, query.result, "{sI sI ss}", "kernel_time_ns", (json_int_t)ranking.total_ns,
               "kernel_count", (json_int_t)launches, "share_of",
               "kernel_time_ns, the sum of all kernel durations; overlapping kernels each count");
    other_work_report(&query, ranking.total_ns);
    if (grouping == KERNELS_BY_FAMILY)
        query_page(&query, "rows", families_rank(&query, &ranking), family_row_make, &ranking);
    else
        query_page(&query, "rows", kept, kernel_row_make, &ranking);
    summary_free(&ranking.ranked);
    return query_finish(&query);
}
