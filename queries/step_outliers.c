/* Finds steps that took far longer on the GPU than their like, and says where the time went. */
#include "queries/steps.h"
#include "store/summary/names.h"
#include "util/map.h"
#include "util/number.h"

#define SHOWN_OUTLIERS 3
#define SHOWN_DIFFERENCES 3
#define MIN_PEERS 3

struct outlier {
    const struct step_row *step;
    int64_t median_ns, excess_ns;
};

/* More time than the peers' mean: in an idle cause, or if `kernel` is set, in that activity. */
struct difference {
    enum idle_cause cause;
    int64_t kernel, count;
    double extra_ns, usual_count;
};

struct member {
    int64_t group, gpu_ns;
    const struct step_row *step;
};

/* Steps are alike on one device; a server's batches must also share a phase and a rough size. */
static int64_t group_of(const struct query *query, const struct step_row *step)
{
    struct batch batch;
    int64_t size;

    if (step->source != STEPS_SERVING || !batch_parse(query_string(query, step->name), &batch))
        return step->device << 16;
    size = max_i64(batch.tokens, batch.requests) + 1;
    return step->device << 16 | batch.phase[0] << 8 | __builtin_clzll((uint64_t)size);
}

static int member_compare(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    return a->group != b->group ? COMPARE(a->group, b->group) : COMPARE(a->gpu_ns, b->gpu_ns);
}

static int outlier_compare(const void *left, const void *right)
{
    const struct outlier *a = left, *b = right;

    return a->excess_ns != b->excess_ns ? COMPARE(b->excess_ns, a->excess_ns)
                                        : COMPARE(a->step, b->step);
}

static int difference_compare(const void *left, const void *right)
{
    return COMPARE(((const struct difference *)right)->extra_ns,
                   ((const struct difference *)left)->extra_ns);
}

struct search {
    struct query *query;
    ARRAY_OF(struct member) members; /* by group, then by time */
    ARRAY_OF(struct outlier) outliers;
    int64_t *groups; /* by step: its group if it is an ordinary member of one, else -1 */
};

/* An outlier is a quarter above the median, and five median deviations. */
static void group_search(struct search *search, const struct member *members, size_t count,
                         int64_t *scratch)
{
    int64_t median = members[(count - 1) / 2].gpu_ns, deviation;

    for (size_t i = 0; i < count; i++)
        scratch[i] = llabs(members[i].gpu_ns - median);
    deviation = percentile_of(scratch, count, 50);
    for (size_t i = 0; i < count; i++) {
        int64_t excess = members[i].gpu_ns - median;

        if (count >= MIN_PEERS && excess > median / 4 && excess / 5 > deviation)
            query_allocated(
                search->query,
                array_push(&search->outliers, (struct outlier){members[i].step, median, excess}));
        else
            search->groups[members[i].step - search->query->summary.steps.items] = members[i].group;
    }
}

static void differences_set(struct search *search, json_t *row, const struct outlier *outlier)
{
    struct query *query = search->query;
    const struct summary *summary = &query->summary;
    int64_t group = group_of(query, outlier->step);
    ARRAY_OF(struct difference) all = {0};
    struct map positions = {0};
    json_t *shown = query_child(query, row, "differences", json_array());
    double peers = 0;

    for (size_t i = 0; i < summary->steps.count; i++)
        peers += search->groups[i] == group;
    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        double extra = (double)outlier->step->idle_ns[cause];

        for (size_t i = 0; i < summary->steps.count; i++)
            extra -= search->groups[i] == group
                         ? (double)summary->steps.items[i].idle_ns[cause] / peers
                         : 0;
        query_allocated(query,
                        array_push(&all, (struct difference){.cause = cause, .extra_ns = extra}));
    }
    for (size_t i = 0; i < summary->step_kernels.count && !query->failed; i++) {
        const struct step_kernel_row *kernel = &summary->step_kernels.items[i];
        const struct step_row *step =
            summary_find(summary, TABLE_STEPS,
                         &(struct step_row){.start_ns = kernel->step_start_ns,
                                            .process = kernel->process,
                                            .device = kernel->device});
        uint64_t at = map_get(&positions, (uint64_t)kernel->name);

        if (!step ||
            (step != outlier->step && search->groups[step - summary->steps.items] != group))
            continue;
        if (!at) {
            at = all.count + 1;
            if (!query_allocated(
                    query,
                    array_push(&all, (struct difference){CAUSE_COUNT, .kernel = kernel->name}) &&
                        map_put(&positions, (uint64_t)kernel->name, at)))
                break;
        }
        if (step == outlier->step) {
            all.items[at - 1].count = kernel->count;
            all.items[at - 1].extra_ns += (double)kernel->total_ns;
        } else {
            all.items[at - 1].usual_count += (double)kernel->count / peers;
            all.items[at - 1].extra_ns -= (double)kernel->total_ns / peers;
        }
    }
    array_sort(&all, difference_compare);
    for (size_t i = 0; i < all.count && i < SHOWN_DIFFERENCES; i++) {
        const struct difference *difference = &all.items[i];
        json_t *object;

        if (i && difference->extra_ns < (double)outlier->excess_ns / 10)
            break;
        object = query_child(query, shown, NULL, json_object());
        if (difference->cause != CAUSE_COUNT) {
            query_set(query, object, "idle_cause", json_string(idle_cause_name(difference->cause)));
        } else {
            query_set_kernel(query, object, difference->kernel);
            query_set_int(query, object, "count", difference->count);
            query_set(query, object, "usual_count", json_real(rounded(difference->usual_count, 1)));
        }
        query_set_int(query, object, "extra_ns", (int64_t)rounded(difference->extra_ns, 0));
    }
    array_free(&all);
    map_free(&positions);
}

void outliers_report(struct query *query, const uint8_t *states)
{
    size_t count = query->summary.steps.count;
    int64_t *scratch = calloc(2 * count + 1, sizeof(*scratch));
    struct search search = {.query = query};
    json_t *rows;

    if (!query_allocated(query, scratch))
        return;
    search.groups = scratch + count;
    for (size_t i = 0; i < count; i++) {
        const struct step_row *step = &query->summary.steps.items[i];

        search.groups[i] = -1;
        if (states[i] == STEP_COUNTED)
            query_allocated(
                query, array_push(&search.members,
                                  (struct member){group_of(query, step), step_gpu_ns(step), step}));
    }
    array_sort(&search.members, member_compare);
    for (size_t first = 0, end = 0; first < search.members.count; first = end) {
        while (end < search.members.count &&
               search.members.items[end].group == search.members.items[first].group)
            end++;
        group_search(&search, search.members.items + first, end - first, scratch);
    }
    array_sort(&search.outliers, outlier_compare);
    query_set_int(query, query->result, "outlier_count", (int64_t)search.outliers.count);
    rows = query_child(query, query->result, "outliers", json_array());
    for (size_t i = 0; i < search.outliers.count && i < SHOWN_OUTLIERS; i++) {
        const struct outlier *outlier = &search.outliers.items[i];
        json_t *row = query_child(query, rows, NULL, json_object());

        query_set_int(query, row, "step", outlier->step->number);
        query_set_device(query, row, outlier->step->device);
        query_set_int(query, row, "gpu_ns", step_gpu_ns(outlier->step));
        query_set_int(query, row, "median_gpu_ns", outlier->median_ns);
        differences_set(&search, row, outlier);
    }
    array_free(&search.members);
    array_free(&search.outliers);
    free(scratch);
}
