/*
 * A collective ends at about the same time on every rank, so that is how it is matched. Counting
 * along each rank's sequence would pair the wrong ones as soon as a trace misses one. The order is
 * used only to find the offset between clocks that disagree.
 */
#include "queries/communication/collectives.h"

#include "queries/operator_work.h"
#include "queries/verdict.h"
#include "store/profile.h"
#include "store/summary/names.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/map.h"
#include "util/number.h"

/* Ends may differ by the larger of this and a quarter of the shorter duration. */
#define END_TOLERANCE (200 * MICROSECOND)
#define MOST_CANDIDATES 65536

/* The first that matches wins. The factors are those of nccl-tests. */
static const struct operation operations[] = {
    {"reduce_scatter", "reduce_scatter|reducescatter", true, 1, true},
    {"all_reduce", "all_reduce|allreduce|cross_device_reduce", true, 2, true},
    {"all_gather", "all_gather|allgather", true, 1, true},
    {"all_to_all", "all_to_all|alltoall|all2all", false, 1, true},
    {"broadcast", "broadcast", true, 1, false},
    {"barrier", "barrier", false, 0, false},
    {"send_recv", "send|recv", false, 1, false},
    {"reduce", "reduce", true, 1, false},
    {"other", NULL, false, 0, false},
};

static const struct operation *operation_find(const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (const struct operation *each = operations; names[i] && each->words; each++)
            if (name_matches(names[i], each->words))
                return each;
    return &operations[COUNT_OF(operations) - 1];
}

static uint64_t member_hash(const json_t *object, const char *key)
{
    char *text = json_dumps(json_object_get(object, key), JSON_ENCODE_ANY);
    uint64_t hash = text ? hash_bytes(text, strlen(text)) : 0;

    free(text);
    return hash;
}

static void collective_describe(const struct query *query, struct collective *collective)
{
    const struct collective_row *row = collective->row;
    json_t *attributes = json_loads(query_string(query, row->attributes), 0, NULL);
    const char *type = json_string_value(json_object_get(attributes, "dtype"));
    const char *names[] = {json_string_value(json_object_get(attributes, "collective")),
                           query_string(query, row->operation), query_string(query, row->name)};
    double in = json_number_value(json_object_get(attributes, "elements_in"));
    double out = json_number_value(json_object_get(attributes, "elements_out"));
    double bytes = (in > out ? in : out) * type_bytes(type ? type : "");

    collective->operation = operation_find(names, COUNT_OF(names));
    collective->bytes = bytes > 0 && bytes < 0x1p53 ? (int64_t)bytes : 0;
    collective->group_size =
        max_i64(0, json_integer_value(json_object_get(attributes, "group_size")));
    collective->group =
        member_hash(attributes, "group_name") ^ member_hash(attributes, "group_ranks");
    collective->signature = hash_combine(
        hash_combine(collective->group, (uint64_t)(collective->operation - operations)),
        collective->operation->equal_sizes ? (uint64_t)collective->bytes : 0);
    json_decref(attributes);
}

static int by_device_and_time(const void *left, const void *right)
{
    const struct collective_row *a = left, *b = right;

    if (a->device != b->device)
        return COMPARE(a->device, b->device);
    return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(a->stream, b->stream);
}

/* Ranks start to profile, and resume after a window opens, at slightly different times. */
static bool follows_start(const struct query *query, const struct collective_row *row,
                          const struct collective_row *previous, size_t *window)
{
    const struct profile_info *info = profile_info(query->profile);
    bool first = !previous || previous->device != row->device;

    if (first)
        *window = 0;
    for (; query->mode == PROFILE_DUTY_CYCLED && *window + 1 < info->windows.count &&
           info->windows.items[*window].end_ns < row->start_ns;
         ++*window)
        first = true;
    return first;
}

static void collectives_read(struct query *query, struct collectives *found)
{
    struct map described = {0}; /* by names and attributes: 1 + an index */
    size_t window = 0;

    array_sort(&query->summary.collectives, by_device_and_time);
    for (size_t i = 0; i < query->summary.collectives.count; i++) {
        const struct collective_row *row = &query->summary.collectives.items[i];
        uint64_t *like = map_slot(
            &described, hash_combine(hash_combine((uint64_t)row->name, (uint64_t)row->operation),
                                     (uint64_t)row->attributes));
        struct collective collective = {.row = row};

        if (!query_allocated(query, like))
            break;
        if (*like)
            collective = found->all.items[*like - 1];
        else
            collective_describe(query, &collective);
        collective.row = row;
        collective.end_ns = row->end_ns;
        collective.first = follows_start(query, row, i ? row - 1 : NULL, &window);
        found->devices += !i || row[-1].device != row->device;
        if (!query_allocated(query, array_push(&found->all, collective)))
            break;
        *like = found->all.count;
    }
    map_free(&described);
}

static int64_t duration_of(const struct collective *collective)
{
    return collective->row->end_ns - collective->row->start_ns;
}

static int by_signature_and_end(const void *left, const void *right)
{
    const struct collective *a = left, *b = right;

    if (a->signature != b->signature)
        return COMPARE(a->signature, b->signature);
    return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->row, b->row);
}

static void waits_settle(struct collectives *found, struct collective **members, size_t count)
{
    struct collective *last = members[0];
    bool judged = true;

    for (size_t i = 0; i < count; i++) {
        if (duration_of(members[i]) < duration_of(last))
            last = members[i];
        judged &= !members[i]->first;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t wait_ns = duration_of(members[i]) - duration_of(last);

        members[i]->matched = true;
        members[i]->transfer_ns = duration_of(last);
        members[i]->wait_ns = judged ? max_i64(0, wait_ns - last->row->overhead_ns) : 0;
        found->profiler_ns += wait_ns - members[i]->wait_ns;
        last->caused_ns += members[i]->wait_ns;
    }
    last->caused_ns /= (int64_t)count - 1;
    last->last = judged && last->caused_ns > 0;
    found->judged += judged;
    found->matched += (int64_t)count;
}

/* How many of the devices here take part in each group, by the group's hash. */
static void groups_count(struct query *query, const struct collectives *found, struct map *sizes)
{
    struct map seen = {0};

    for (size_t i = 0; i < found->all.count && !query->failed; i++) {
        const struct collective *each = &found->all.items[i];
        uint64_t *known = map_slot(&seen, hash_combine(each->group, (uint64_t)each->row->device));

        if (query_allocated(query, known) && !(*known)++)
            query_allocated(query, map_put(sizes, each->group, map_get(sizes, each->group) + 1));
    }
    map_free(&seen);
}

/* Gathers, on other devices, what overlaps all[at] and ends just after it. */
static size_t members_gather(struct collectives *found, size_t at, size_t wanted, size_t *visits,
                             struct collective **members)
{
    struct collective *first = &found->all.items[at];
    size_t count = 1;

    members[0] = first;
    visits[first->row->device] = at + 1;
    for (size_t i = at + 1; i < found->all.count && i - at < MOST_CANDIDATES && count < wanted;
         i++) {
        struct collective *other = &found->all.items[i];
        int64_t later_ns = other->end_ns - first->end_ns;

        if (other->signature != first->signature ||
            later_ns > max_i64(END_TOLERANCE, duration_of(first) / 4))
            break;
        if (other->matched || visits[other->row->device] == at + 1 ||
            later_ns >= duration_of(other) ||
            later_ns > max_i64(END_TOLERANCE, duration_of(other) / 4))
            continue;
        visits[other->row->device] = at + 1;
        members[count++] = other;
    }
    return count;
}

/* The time that every communicating device's trace covers. */
static struct interval common_span(struct query *query, const struct collectives *found)
{
    struct interval span = {INT64_MIN, INT64_MAX};
    struct map seen = {0};

    for (size_t i = 0; i < found->all.count; i++) {
        const struct collective *each = &found->all.items[i];
        int64_t shift_ns = each->end_ns - each->row->end_ns;
        struct device_row total;

        if (map_get(&seen, (uint64_t)each->row->device) ||
            !query_allocated(query, map_put(&seen, (uint64_t)each->row->device, 1)))
            continue;
        total = device_total(query, each->row->device);
        span = (struct interval){max_i64(span.start_ns, total.start_ns + shift_ns),
                                 min_i64(span.end_ns, total.end_ns + shift_ns)};
    }
    map_free(&seen);
    return span;
}

static void ends_match(struct query *query, struct collectives *found)
{
    size_t devices = query->dictionary->devices.count + 1;
    struct collective **members = calloc(devices, sizeof(struct collective *));
    size_t *visits = calloc(devices, sizeof(*visits));
    struct interval common = common_span(query, found);
    struct map sizes = {0};

    found->matched = found->lonely = found->judged = found->profiler_ns = 0;
    for (struct collective *each = found->all.items; each < found->all.items + found->all.count;
         each++) {
        each->matched = each->last = false;
        each->wait_ns = each->caused_ns = 0;
    }
    array_sort(&found->all, by_signature_and_end);
    groups_count(query, found, &sizes);
    for (size_t i = 0; query_allocated(query, members && visits) && i < found->all.count; i++) {
        const struct collective *each = &found->all.items[i];
        size_t wanted = map_get(&sizes, each->group);

        if (each->matched || wanted < 2)
            continue;
        if (members_gather(found, i, wanted, visits, members) == wanted)
            waits_settle(found, members, wanted);
        else
            found->lonely += each->end_ns > common.start_ns && each->end_ns <= common.end_ns;
    }
    map_free(&sizes);
    free(members);
    free(visits);
}

static int by_row(const void *left, const void *right)
{
    return COMPARE(((const struct collective *)left)->row, ((const struct collective *)right)->row);
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Periodic work would line up under any shift by whole steps, so the steps must be the same. */
static bool steps_agree(const struct query *query)
{
    struct map firsts = {0};
    int64_t number = -1;
    bool agree = true;

    for (size_t i = 0; i < query->summary.steps.count && agree; i++) {
        const struct step_row *step = &query->summary.steps.items[i];

        if (map_get(&firsts, (uint64_t)step->device))
            continue;
        agree =
            map_put(&firsts, (uint64_t)step->device, 1) && (number < 0 || step->number == number);
        number = step->number;
    }
    map_free(&firsts);
    return agree;
}

/* Moves each device's clock onto the first's, if all ran the very same sequence. */
static bool clocks_align(struct query *query, struct collectives *found)
{
    size_t length = found->all.count / (size_t)found->devices;
    struct collective *all = found->all.items;
    int64_t *offsets;

    if (length < 3 || found->all.count % length || !steps_agree(query))
        return false;
    array_sort(&found->all, by_row);
    for (size_t i = 0; i < found->all.count; i++)
        if (all[i].signature != all[i % length].signature ||
            all[i].row->device != all[i - i % length].row->device)
            return false;
    offsets = calloc(length, sizeof(*offsets));
    for (size_t start = length; query_allocated(query, offsets) && start < found->all.count;
         start += length) {
        for (size_t i = 0; i < length; i++)
            offsets[i] = all[start + i].end_ns - all[i].end_ns;
        qsort(offsets, length, sizeof(*offsets), by_value);
        for (size_t i = 0; i < length; i++)
            all[start + i].end_ns -= offsets[length / 2];
        found->clock_shift_ns = max_i64(found->clock_shift_ns, llabs(offsets[length / 2]));
    }
    free(offsets);
    return !query->failed;
}

static bool nearly_all_match(const struct collectives *found)
{
    return found->matched * 10 >= (int64_t)found->all.count * 9;
}

void collectives_match(struct query *query, struct collectives *found)
{
    collectives_read(query, found);
    if (query->failed || found->devices < 2)
        return;
    ends_match(query, found);
    if (nearly_all_match(found) || query->mode != PROFILE_IMPORTED || !clocks_align(query, found))
        return;
    ends_match(query, found);
    if (nearly_all_match(found))
        return;
    for (size_t i = 0; i < found->all.count; i++)
        found->all.items[i].end_ns = found->all.items[i].row->end_ns;
    found->clock_shift_ns = 0;
    ends_match(query, found);
}
