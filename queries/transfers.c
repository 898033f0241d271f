#include "queries/transfers.h"

#include "queries/verdict.h"
#include "store/summary/names.h"
#include "util/number.h"

/* Under 64 KiB, a copy's time is mostly latency, and its bandwidth says little. */
#define LARGEST_SMALL_CLASS 16
/* Advice is given from this share of the observed time. */
#define NOTABLE_PERCENT 2
#define MOST_LISTED 4

static const char *const directions[] = {"unknown",          "host_to_device", "device_to_host",
                                         "device_to_device", "peer",           "host_to_host"};
static const char *const memories[] = {"unknown", "pageable", "pinned", "device", "managed"};

struct group {
    struct transfer_row sum;
    int64_t sized_ns; /* of the copies whose size is known */
    int64_t unsized, small, small_ns;
};

struct grouping {
    struct group groups[COUNT_OF(directions) * COUNT_OF(memories)];
    int64_t observed_ns;
};

static void group_add(struct grouping *grouping, const struct transfer_row *row)
{
    size_t direction = (size_t)row->direction < COUNT_OF(directions) ? (size_t)row->direction : 0;
    size_t memory = (size_t)row->memory < COUNT_OF(memories) ? (size_t)row->memory : 0;
    struct group *group = &grouping->groups[direction * COUNT_OF(memories) + memory];
    bool small = row->size_class && row->size_class <= LARGEST_SMALL_CLASS;

    group->sum.direction = (int64_t)direction;
    group->sum.memory = (int64_t)memory;
    group->sum.count += row->count;
    if (__builtin_add_overflow(group->sum.bytes, row->bytes, &group->sum.bytes))
        group->sum.bytes = INT64_MAX;
    group->sum.total_ns += row->total_ns;
    group->sum.exposed_ns += row->exposed_ns;
    group->sum.host_ns += row->host_ns;
    group->sized_ns += row->size_class ? row->total_ns : 0;
    group->unsized += row->size_class ? 0 : row->count;
    group->small += small ? row->count : 0;
    group->small_ns += small ? row->total_ns : 0;
}

static int group_compare(const void *left, const void *right)
{
    const struct transfer_row *a = left, *b = right;

    if (a->total_ns != b->total_ns)
        return COMPARE(b->total_ns, a->total_ns);
    return a->count != b->count
               ? COMPARE(b->count, a->count)
               : COMPARE(a->direction * 8 + a->memory, b->direction * 8 + b->memory);
}

static const char *group_advice(const struct group *group, int64_t observed_ns)
{
    const struct transfer_row *sum = &group->sum;

    if (percent((double)sum->exposed_ns, (double)observed_ns) < NOTABLE_PERCENT)
        return NULL;
    if (group->small_ns * 2 > sum->total_ns)
        return sum->direction == COPY_DEVICE_TO_HOST
                   ? "Many small reads, as from .item(): keep values on the GPU and read them once."
                   : "Many small copies: batch them into one.";
    if (sum->memory == MEMORY_PAGEABLE)
        return "Use pinned memory (pin_memory=True, cudaHostAlloc) and copy with "
               "non_blocking=True.";
    if (sum->direction == COPY_DEVICE_TO_DEVICE)
        return "Look for needless clones; kernel_attribution shows who copies.";
    return "These do not overlap compute: prefetch on another stream, or move fewer bytes.";
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    const struct grouping *grouping = context;
    const struct group *group = &grouping->groups[index];
    const struct transfer_row *sum = &group->sum;

    query_pack(query, row, "{ss ss}", "direction", directions[sum->direction], "memory",
               memories[sum->memory]);
    query_set_int(query, row, "count", sum->count);
    if (group->unsized < sum->count) {
        query_set_int(query, row, "small_copies", group->small);
        query_set_int(query, row, "bytes", sum->bytes);
    }
    if (group->sized_ns)
        query_set(query, row, "gb_per_s",
                  json_real(rounded((double)sum->bytes / (double)group->sized_ns, 3)));
    query_set_int(query, row, "total_ns", sum->total_ns);
    query_set_int(query, row, "exposed_ns", sum->exposed_ns);
    query_set_int(query, row, "host_ns", sum->host_ns);
    if (group->unsized)
        query_set_int(query, row, "unknown_sizes", group->unsized);
    query_pack(query, row, "{ss*}", "advice", group_advice(group, grouping->observed_ns));
}

static int memory_compare(const void *left, const void *right)
{
    const struct memory_row *a = left, *b = right;

    return a->peak_allocated_bytes != b->peak_allocated_bytes
               ? COMPARE(b->peak_allocated_bytes, a->peak_allocated_bytes)
               : COMPARE(a->device, b->device);
}

static void framework_memory_report(struct query *query)
{
    json_t *list = NULL;
    size_t devices = 0;

    array_sort(&query->summary.memory, memory_compare);
    for (size_t i = 0; i < query->summary.memory.count; i++) {
        const struct memory_row *memory = &query->summary.memory.items[i];
        json_t *row;

        if (!memory->device || devices++ >= MOST_LISTED)
            continue;
        list = list ? list : query_child(query, query->result, "device_memory", json_array());
        row = query_child(query, list, NULL, json_object());
        query_set_device(query, row, memory->device);
        query_set_int(query, row, "allocations", memory->allocations);
        query_set_int(query, row, "churn_bytes", memory->allocated_bytes);
        query_set_int(query, row, "releases", memory->releases);
        query_set_int(query, row, "peak_allocated_bytes", memory->peak_allocated_bytes);
        query_set_int(query, row, "peak_reserved_bytes", memory->peak_reserved_bytes);
        if (query_device(query, memory->device)->memory_bytes)
            query_set_int(query, row, "capacity_bytes",
                          query_device(query, memory->device)->memory_bytes);
    }
    if (devices > MOST_LISTED)
        query_caveat(
            query, "more_devices",
            "device_memory has the %d highest peaks of %zu; pass device or rank for others.",
            MOST_LISTED, devices);
    if (!devices)
        query_caveat(query, "no_memory_events",
                     "Peak memory and churn are unknown here: no GPU allocations were recorded. "
                     "torch.profiler records them with profile_memory=True.");
}

static bool call_allocates(const struct query *query, const struct call_row *call)
{
    const struct dictionary *dictionary = query->dictionary;

    return span_traits(SPAN_API, query_string(query, call->name)).cause ==
               CAUSE_MEMORY_ALLOCATION &&
           (query->scope.rank == SCOPE_ANY ||
            ((size_t)call->process - 1 < dictionary->processes.count &&
             dictionary->processes.items[call->process - 1].rank == query->scope.rank));
}

static int call_compare(const void *left, const void *right)
{
    const struct call_row *a = left, *b = right;

    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : COMPARE(a->name, b->name);
}

/* Calls such as cudaMalloc, which a caching allocator should have stopped making. */
static void allocator_calls_report(struct query *query)
{
    json_t *list = query_child(query, query->result, "allocator_calls", json_array());
    struct summary merged = {0};

    for (size_t i = 0; i < query->summary.calls.count; i++) {
        struct call_row call = query->summary.calls.items[i];

        if (!call_allocates(query, &call))
            continue;
        call.process = 0;
        query_allocated(query, summary_merge(&merged, TABLE_CALLS, &call));
    }
    array_sort(&merged.calls, call_compare);
    for (size_t i = 0; i < merged.calls.count && i < 2 * MOST_LISTED; i++) {
        const struct call_row *call = &merged.calls.items[i];
        json_t *row = query_child(query, list, NULL, json_object());

        query_set(query, row, "name", shortened(query_string(query, call->name), 48));
        query_set_int(query, row, "count", call->count);
        query_set_int(query, row, "total_ns", call->total_ns);
        query_set_int(query, row, "max_ns", call->max_ns);
    }
    summary_free(&merged);
}

static void transfers_report(struct query *query)
{
    struct device_row total = device_total(query, 0);
    struct grouping grouping = {.observed_ns = total.observed_ns};
    size_t count = 0;

    for (size_t i = 0; i < query->summary.transfers.count; i++)
        group_add(&grouping, &query->summary.transfers.items[i]);
    qsort(grouping.groups, COUNT_OF(grouping.groups), sizeof(*grouping.groups), group_compare);
    while (count < COUNT_OF(grouping.groups) && grouping.groups[count].sum.count)
        count++;
    query_set_int(query, query->result, "observed_ns", total.observed_ns);
    query_set_int(query, query->result, "copy_ns", total.copy_ns);
    query_set_int(query, query->result, "exposed_copy_ns", total.busy.exposed_copy_ns);
    query_set_percent(query, query->result, "exposed_pct_of_observed", total.busy.exposed_copy_ns,
                      total.observed_ns);
    allocator_calls_report(query);
    framework_memory_report(query);
    query_page(query, "rows", count, row_make, &grouping);
}

json_t *memory_transfers(struct profile *profile, const struct scope *scope, struct error *error)
{
    struct query query;

    if (query_begin(&query, profile, scope,
                    SUMMARY_PART(DEVICES) | SUMMARY_PART(TRANSFERS) | SUMMARY_PART(CALLS) |
                        SUMMARY_PART(MEMORY),
                    error) == 0) {
        if (query_require_activity(&query))
            transfers_report(&query);
        else
            query_set(&query, query.result, "rows", json_array());
    }
    return query_finish(&query);
}
