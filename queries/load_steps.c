/* Loads a profile's steps and numbers them, the same way whatever the scope. */
#include "queries/load.h"
#include "store/profile.h"
#include "store/summary/names.h"
#include "util/hash.h"
#include "util/map.h"
#include "util/number.h"

/* A continuous recording up to this size is read whole to find steps that cross its windows. */
#define MAX_RECORDS_FOR_STEPS 1500000

static int step_compare(const void *left, const void *right)
{
    const struct step_row *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    return a->process != b->process ? COMPARE(a->process, b->process)
                                    : COMPARE(a->device, b->device);
}

/* The numbers in the steps' names stand if they rise. Otherwise each process counts from 0. */
static void steps_number(struct query *query, struct summary *summary)
{
    size_t processes = query->dictionary->processes.count + 1;
    const struct step_row **latest = calloc(processes, sizeof(const struct step_row *));
    bool named = true;

    if (!query_allocated(query, latest))
        return;
    array_sort(&summary->steps, step_compare);
    for (int counting = 0; counting <= !named; counting++) {
        memset(latest, 0, processes * sizeof(const struct step_row *));
        for (size_t i = 0; i < summary->steps.count; i++) {
            struct step_row *step = &summary->steps.items[i];
            const struct step_row **before = &latest[(size_t)step->process % processes];
            int64_t least =
                !*before ? 0 : (*before)->number + ((*before)->start_ns != step->start_ns);

            if (counting)
                step->number = least;
            named &= counting || step->number >= least;
            *before = step;
        }
    }
    free(latest);
}

/* What a step is taken to be: a marker, a range of one name, or a sequence of one length. */
static uint64_t step_sort(struct query *query, const struct step_row *step, struct text *scratch)
{
    text_truncate(scratch, 0);
    if (step->source == STEPS_RANGES)
        name_fold(scratch, query_string(query, step->name));
    return hash_combine(hash_bytes(text_string(scratch), scratch->size), (uint64_t)step->source);
}

static bool steps_alike(const struct step_row *step, const struct step_row *model)
{
    return step->source != STEPS_DETECTED || !step->whole || step->device != model->device ||
           llabs(step->activities - model->activities) <= model->activities / 10;
}

/*
 * Each window chose its steps alone, and a short one may have settled for layers. Keeps the sort
 * that fills the most time, but never a detected one if the program marks its own.
 */
static void steps_unify(struct query *query, struct summary *summary)
{
    struct step_row model = {.source = STEPS_DETECTED};
    struct map times = {0};
    struct text scratch = {0};
    uint64_t most = 0, sort;
    size_t kept = 0;

    for (size_t i = 0; i < summary->steps.count; i++) {
        const struct step_row *step = &summary->steps.items[i];
        bool detected = step->source == STEPS_DETECTED, marked = model.source != STEPS_DETECTED;
        uint64_t *time = map_slot(&times, step_sort(query, step, &scratch) +
                                              (detected ? (uint64_t)step->activities : 0));

        if (!query_allocated(query, time) || (detected && (marked || !step->whole)))
            continue;
        *time += (uint64_t)(step->gpu_end_ns - step->gpu_start_ns) + 1;
        if (*time > most || (!detected && !marked)) {
            most = *time;
            model = *step;
        }
    }
    sort = step_sort(query, &model, &scratch);
    for (size_t i = 0; i < summary->steps.count; i++) {
        const struct step_row *step = &summary->steps.items[i];

        if (step_sort(query, step, &scratch) == sort && steps_alike(step, &model))
            summary->steps.items[kept++] = *step;
    }
    summary->steps.count = kept;
    map_free(&times);
    text_free(&scratch);
}

static void steps_load(struct query *query, struct summary *into, unsigned parts)
{
    const struct profile_info *info = profile_info(query->profile);
    const struct interval all = {INT64_MIN, INT64_MAX};
    struct summary_options options = SUMMARY_WHOLE;
    bool crossing = query->mode == PROFILE_CONTINUOUS && info->windows.count > 1;
    size_t records = 0;

    options.step_name = query->scope.step_name;
    for (size_t i = 0; i < info->windows.count; i++)
        records += info->windows.items[i].activity_count + info->windows.items[i].span_count;
    if (crossing && records <= MAX_RECORDS_FOR_STEPS) {
        options.all_windows = true;
        detail_load(query, into, all, &options);
    } else if (options.step_name) {
        for (size_t i = 0; i < info->windows.count && !query->failed; i++) {
            options.window = info->windows.items[i].id;
            detail_load(query, into, all, &options);
        }
    } else {
        stored_load(query, into, SUMMARY_PART(STEPS) | (parts & STEP_PARTS), 0, INT64_MAX);
    }
    if (crossing && !options.all_windows)
        query_caveat(query, "steps_within_windows",
                     "This recording is long, so only steps that lie inside one of its windows "
                     "count as whole. That favours short steps.");
    if (query->mode != PROFILE_IMPORTED && !options.all_windows && !options.step_name)
        steps_unify(query, into);
    steps_number(query, into);
}

static void step_refuse(struct query *query, const struct summary *all)
{
    int64_t first = INT64_MAX, last = 0;

    for (size_t i = 0; i < all->steps.count; i++) {
        first = min_i64(first, all->steps.items[i].number);
        last = max_i64(last, all->steps.items[i].number);
    }
    query_ok(query,
             all->steps.count
                 ? error_set(query->error, ERROR_INVALID,
                             "step %lld launched no GPU work here; steps run from %lld to %lld",
                             (long long)query->scope.step, (long long)first, (long long)last)
                 : error_set(query->error, ERROR_INVALID,
                             "this profile has no steps; choose a time with start_ms and end_ms"));
}

void steps_choose(struct query *query, unsigned parts)
{
    const struct scope *scope = &query->scope;
    struct summary all = {0};

    steps_load(query, &all, parts);
    for (size_t i = 0; i < all.steps.count; i++) {
        struct step_row step = all.steps.items[i];

        if (!query_has_device(query, step.device) ||
            (scope->step != SCOPE_ANY && step.number != scope->step) ||
            step.gpu_start_ns >= scope->end_ns || step.gpu_end_ns < scope->start_ns)
            continue;
        step.whole &= step.gpu_start_ns >= scope->start_ns && step.gpu_end_ns <= scope->end_ns;
        query_allocated(query, summary_merge(&query->summary, TABLE_STEPS, &step));
    }
    for (size_t i = 0; (parts & SUMMARY_PART(STEP_KERNELS)) && i < all.step_kernels.count; i++) {
        const struct step_kernel_row *row = &all.step_kernels.items[i];
        struct step_row key = {
            .start_ns = row->step_start_ns, .process = row->process, .device = row->device};

        if (summary_find(&query->summary, TABLE_STEPS, &key))
            query_allocated(query, summary_merge(&query->summary, TABLE_STEP_KERNELS, row));
    }
    if (scope->step != SCOPE_ANY && !query->summary.steps.count && !query->failed)
        step_refuse(query, &all);
    summary_free(&all);
}
