#include "queries/communication/communication.h"

#include "queries/communication/collectives.h"
#include "queries/verdict.h"
#include "store/profile.h"
#include "util/hash.h"
#include "util/map.h"
#include "util/number.h"

#define MOST_RANKS_LISTED 8
#define MATCHED_FOR_EACH_LONELY 3
/* A straggler costs each other rank this share of its time, and causes most of all waiting. */
#define STRAGGLER_PERCENT_OF_TIME 2
#define STRAGGLER_PERCENT_OF_WAITING 60

struct member {
    int64_t device;
    struct device_row time;
    int64_t collectives, wait_ns, caused_ns, times_last;
};

/* Collectives of one operation, size and group size. */
struct kind {
    const struct collective *example;
    int64_t count, matched, total_ns, exposed_ns, wait_ns, transfer_ns;
};

struct report {
    struct query query;
    struct collectives found;
    ARRAY_OF(struct member) members; /* by device id - 1, until they are sorted */
    ARRAY_OF(struct kind) kinds;
};

static void kind_add(struct report *report, struct map *positions, const struct collective *one)
{
    int64_t duration_ns = one->row->end_ns - one->row->start_ns;
    uint64_t key = hash_combine(hash_combine((uintptr_t)one->operation, (uint64_t)one->bytes),
                                (uint64_t)one->group_size);
    uint64_t *position = map_slot(positions, one->bytes ? key : key + (uint64_t)one->row->name);
    struct kind *kind;

    if (!query_allocated(
            &report->query,
            position && (*position || array_push(&report->kinds, (struct kind){.example = one}))))
        return;
    *position = *position ? *position : report->kinds.count;
    kind = &report->kinds.items[*position - 1];
    kind->count++;
    kind->matched += one->matched;
    kind->total_ns += duration_ns;
    kind->exposed_ns += one->row->exposed_ns;
    kind->wait_ns += one->wait_ns;
    kind->transfer_ns += one->matched ? one->transfer_ns : 0;
}

static int kind_compare(const void *left, const void *right)
{
    const struct kind *a = left, *b = right;

    return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
                                      : COMPARE(a->example->row, b->example->row);
}

static int member_compare(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    if (!a->time.activities != !b->time.activities)
        return a->time.activities ? -1 : 1;
    return a->caused_ns != b->caused_ns ? COMPARE(b->caused_ns, a->caused_ns)
                                        : COMPARE(a->device, b->device);
}

static void totals_make(struct report *report)
{
    struct query *query = &report->query;
    struct map positions = {0};

    for (int64_t id = 1; id <= (int64_t)query->dictionary->devices.count; id++)
        query_allocated(query, array_push(&report->members,
                                          (struct member){id, .time = device_total(query, id)}));
    for (size_t i = 0; i < report->found.all.count && !query->failed; i++) {
        const struct collective *one = &report->found.all.items[i];
        struct member *member = &report->members.items[one->row->device - 1];

        member->collectives++;
        member->wait_ns += one->wait_ns;
        member->caused_ns += one->caused_ns;
        member->times_last += one->last;
        kind_add(report, &positions, one);
    }
    map_free(&positions);
    array_sort(&report->members, member_compare);
    while (report->members.count &&
           !report->members.items[report->members.count - 1].time.activities)
        report->members.count--;
    array_sort(&report->kinds, kind_compare);
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    const struct kind *kind = &((struct report *)context)->kinds.items[index];
    const struct collective *example = kind->example;
    const struct operation *operation = example->operation;
    double ranks = (double)example->group_size;
    /* A matched collective shows how long the data took; any other includes waiting. */
    double ns = kind->matched ? (double)kind->transfer_ns / (double)kind->matched
                              : (double)kind->total_ns / (double)kind->count;

    query_pack(query, row, "{ss}", "operation", operation->name);
    if (example->bytes)
        query_set_int(query, row, "bytes", example->bytes);
    else
        query_set_kernel(query, row, example->row->name);
    if (example->group_size)
        query_set_int(query, row, "group_size", example->group_size);
    query_set_int(query, row, "count", kind->count);
    query_set_int(query, row, "total_ns", kind->total_ns);
    query_set_int(query, row, "exposed_ns", kind->exposed_ns);
    if (kind->matched)
        query_set_int(query, row, "wait_ns", kind->wait_ns);
    if (!example->bytes || ns <= 0 || !operation->trips)
        return;
    query_set(query, row, "gb_per_s", json_real(rounded((double)example->bytes / ns, 3)));
    if (ranks > 1)
        query_set(query, row, "bus_gb_per_s",
                  json_real(rounded((double)example->bytes / ns * operation->trips *
                                        (operation->shared ? (ranks - 1) / ranks : 1),
                                    3)));
}

static void members_report(struct report *report)
{
    struct query *query = &report->query;
    json_t *list = query_child(query, query->result, "ranks", json_array());

    for (size_t i = 0; i < report->members.count && i < MOST_RANKS_LISTED; i++) {
        const struct member *member = &report->members.items[i];
        json_t *row = query_child(query, list, NULL, json_object());

        query_set_device(query, row, member->device);
        query_set_int(query, row, "compute_ns", member->time.busy.compute_ns);
        query_set_int(query, row, "idle_ns",
                      member->time.observed_ns - busy_total(&member->time.busy));
        query_set_int(query, row, "communication_ns", member->time.communication_ns);
        query_set_int(query, row, "exposed_ns", member->time.busy.exposed_communication_ns);
        if (!report->found.judged)
            continue;
        query_set_int(query, row, "waited_ns", member->wait_ns);
        query_set_int(query, row, "caused_wait_ns", member->caused_ns);
        query_set_int(query, row, "times_last", member->times_last);
    }
    if (report->members.count > MOST_RANKS_LISTED)
        query_caveat(query, "more_ranks",
                     "ranks lists %d of %zu, those that caused the most waiting first. "
                     "gpu_busy_verdict lists all.",
                     MOST_RANKS_LISTED, report->members.count);
}

/* Why no straggler can be named, or NULL if the first member is one. */
static const char *straggler_doubt(const struct report *report)
{
    const struct collectives *found = &report->found;
    const struct member *suspect = &report->members.items[0];
    int64_t caused_ns = 0;

    for (size_t i = 0; i < report->members.count; i++)
        caused_ns += report->members.items[i].caused_ns;
    if (found->devices < 2)
        return "Unknown: it takes two or more ranks. Import the folder that holds every rank's "
               "trace, and leave out rank and device.";
    if (found->lonely * MATCHED_FOR_EACH_LONELY > found->matched)
        return "Unknown: many collectives have no partner of the same kind and size that ends at "
               "the same time on the other ranks. The traces may be sampled, cover different "
               "times, or hold several groups that they do not name.";
    if (found->judged < 2)
        return "Unknown: too few collectives match. The traces may cover different times.";
    if (percent((double)suspect->caused_ns, (double)suspect->time.observed_ns) <
        STRAGGLER_PERCENT_OF_TIME)
        return "None of the ranks present: they reach their collectives at about the same time.";
    if (percent((double)suspect->caused_ns, (double)caused_ns) < STRAGGLER_PERCENT_OF_WAITING)
        return "No single rank: several take turns to be late. See caused_wait_ns.";
    return NULL;
}

static void straggler_report(struct report *report)
{
    struct query *query = &report->query;
    const struct member *suspect = &report->members.items[0];
    const struct device *device = query_device(query, suspect->device);
    const char *doubt = straggler_doubt(report);
    const char *selector = device->rank == RANK_NONE ? "device" : "rank";
    int number = device->rank == RANK_NONE ? device->number : device->rank;

    if (doubt) {
        query_pack(query, query->result, "{sn ss}", "straggler", "straggler_note", doubt);
        return;
    }
    query_set_device(query, query_child(query, query->result, "straggler", json_object()),
                     suspect->device);
    query_printf(query, query->result, "straggler_note",
                 "The other ranks present wait for %s %d: it arrived last at %lld of %lld "
                 "collectives, and cost "
                 "each of them %s. Its own collectives look short because it waits least. To see "
                 "why it is late, call triage with %s=%d.",
                 selector, number, (long long)suspect->times_last, (long long)report->found.judged,
                 duration_text(suspect->caused_ns).text, selector, number);
}

static void ranks_count(struct report *report)
{
    struct query *query = &report->query;
    const char *declared = profile_property(query->profile, "world_size");
    int64_t world = declared ? strtoll(declared, NULL, 10) : 0;
    struct map ranks = {0};

    /* A process that drives several GPUs has no ranks, and each device stands for one. */
    for (size_t i = 0; i < report->members.count; i++) {
        int64_t id = report->members.items[i].device, rank = query_device(query, id)->rank;

        query_allocated(query, map_put(&ranks, (uint64_t)(rank == RANK_NONE ? -id : rank), 1));
    }
    for (size_t i = 0; i < report->kinds.count; i++)
        world = max_i64(world, report->kinds.items[i].example->group_size);
    query_set_int(query, query->result, "ranks_present", (int64_t)ranks.count);
    if (world > 0)
        query_set_int(query, query->result, "world_size", world);
    if (world > (int64_t)ranks.count && report->kinds.count)
        query_caveat(query, "ranks_missing",
                     "Only %zu of the job's %lld ranks are here. A rank that is absent may be the "
                     "one that all wait for.",
                     ranks.count, (long long)world);
    map_free(&ranks);
}

static void caveats_add(struct report *report)
{
    struct query *query = &report->query;
    const struct collectives *found = &report->found;
    bool unsized = false, unmatched = false;
    int64_t all_ns = 0;

    for (size_t i = 0; i < report->kinds.count; i++) {
        all_ns += report->kinds.items[i].total_ns;
        unsized |= !report->kinds.items[i].example->bytes;
        unmatched |= report->kinds.items[i].example->bytes && !report->kinds.items[i].matched;
    }
    if (unsized)
        query_caveat(query, "sizes_unknown",
                     "Rows without bytes have no bandwidth: their sizes were not recorded. Recent "
                     "PyTorch traces have them.");
    if (unmatched)
        query_caveat(query, "bandwidth_includes_waiting",
                     "In rows without wait_ns, time spent waiting for other ranks cannot be told "
                     "apart, so the bandwidth is a lower bound.");
    if (found->clock_shift_ns)
        query_caveat(query, "clocks_aligned",
                     "The ranks' clocks differ by up to %s, so collectives were paired by their "
                     "order. That is wrong if the traces cover different iterations.",
                     duration_text(found->clock_shift_ns).text);
    if (found->profiler_ns * 100 > all_ns)
        query_caveat(query, "profiler_wait_excluded",
                     "%s of waiting is charged to no rank: it follows a profiler's pause, or is at "
                     "a rank's first collective here, which absorbs the profiler's start.",
                     duration_text(found->profiler_ns).text);
}

static void communication_report(struct report *report)
{
    struct query *query = &report->query;
    struct device_row total = device_total(query, 0);
    int64_t exposed_ns = total.busy.exposed_communication_ns;

    collectives_match(query, &report->found);
    totals_make(report);
    ranks_count(report);
    query_set_int(query, query->result, "observed_ns", total.observed_ns);
    query_set_int(query, query->result, "communication_ns", total.communication_ns);
    if (query->failed || !report->kinds.count || !report->members.count) {
        query_printf(query, query->result, "missing",
                     "No communication ran on a GPU here. Collectives on the CPU, such as Gloo's, "
                     "show in idle_gaps.");
        return;
    }
    query_set_int(query, query->result, "exposed_communication_ns", exposed_ns);
    query_set_percent(query, query->result, "exposed_pct_of_observed", exposed_ns,
                      total.observed_ns);
    query_set_percent(query, query->result, "overlap_pct_of_communication",
                      total.communication_ns - exposed_ns, total.communication_ns);
    query_set_int(query, query->result, "activities", (int64_t)report->found.all.count);
    if (report->found.devices > 1)
        query_set_int(query, query->result, "matched_activities", report->found.matched);
    straggler_report(report);
    members_report(report);
    caveats_add(report);
}

json_t *communication(struct profile *profile, const struct scope *scope, struct error *error)
{
    struct report report = {0};
    struct query *query = &report.query;

    if (query_begin(query, profile, scope,
                    SUMMARY_PART(DEVICES) | SUMMARY_PART(COLLECTIVES) | SUMMARY_PART(STEPS),
                    error) == 0) {
        if (query_require_activity(query))
            communication_report(&report);
        query_page(query, "rows", report.kinds.count, row_make, &report);
    }
    array_free(&report.found.all);
    array_free(&report.members);
    array_free(&report.kinds);
    return query_finish(query);
}
