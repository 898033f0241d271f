/* Splits one device's observed time into busy and idle, in all and for each step. */
#include "store/summary/pass.h"
#include "util/number.h"

/* In the order in which they claim time that they share. */
enum work {
    WORK_COMPUTE,
    WORK_COMMUNICATION,
    WORK_COPY,
    WORK_COUNT
};

/* A step's row, and the ends of its unions of compute, of that and communication, and of all. */
struct step_state {
    struct step_row row;
    int64_t reached[WORK_COUNT], unions[WORK_COUNT];
};

struct sweep {
    struct pass *pass;
    const struct ids *activities;
    struct device_row row;
    struct interval edges; /* around all observed time, whatever range was asked for */
    /* open[work] is the observed time that no earlier kind of work claims; the last is idle. */
    struct intervals open[WORK_COUNT + 1];
    int64_t reached[WORK_COUNT];
    struct gap_finder finder;
    struct step_state *steps;
    int64_t overhead_ns; /* since the last collective */
};

static enum work work_of(const struct activity *activity)
{
    return activity->kind == ACTIVITY_COMMUNICATION ? WORK_COMMUNICATION
           : activity->kind == ACTIVITY_COPY        ? WORK_COPY
                                                    : WORK_COMPUTE;
}

static const struct activity *activity_at(const struct sweep *sweep, size_t position)
{
    return &sweep->pass->timeline->activities.items[sweep->activities->items[position]];
}

static int interval_compare(const void *a, const void *b)
{
    return COMPARE(((const struct interval *)a)->start_ns, ((const struct interval *)b)->start_ns);
}

static struct interval active_span(const struct sweep *sweep)
{
    struct interval span = {INT64_MAX, INT64_MIN};

    if (sweep->pass->options->active_spans)
        return sweep->pass->options->active_spans[sweep->row.device - 1];
    for (size_t i = 0; i < sweep->activities->count; i++) {
        const struct activity *activity = activity_at(sweep, i);

        if (activity->end_ns > activity->start_ns)
            span = (struct interval){min_i64(span.start_ns, activity->start_ns),
                                     max_i64(span.end_ns, activity->end_ns)};
    }
    return span;
}

/* The GPU time of the chosen steps; all time if none were chosen. */
static struct interval chosen_span(const struct sweep *sweep)
{
    const struct summary_options *options = sweep->pass->options;
    struct interval span = {INT64_MAX, INT64_MIN};

    if (!options->only_steps)
        return (struct interval){INT64_MIN, INT64_MAX};
    for (size_t i = 0; i < options->only_step_count; i++) {
        const struct step_row *step = &options->only_steps[i];

        if (step->device == sweep->row.device)
            span = (struct interval){min_i64(span.start_ns, step->gpu_start_ns),
                                     max_i64(span.end_ns, step->gpu_end_ns)};
    }
    return span;
}

static bool observed_find(struct sweep *sweep)
{
    const struct timeline *timeline = sweep->pass->timeline;
    const struct summary_options *options = sweep->pass->options;
    struct interval chosen = chosen_span(sweep);
    int64_t from = max_i64(options->start_ns, chosen.start_ns);
    int64_t to = min_i64(options->end_ns, chosen.end_ns);
    struct intervals pieces = {0};
    bool ok = true;

    if (timeline->mode == PROFILE_IMPORTED)
        ok = array_push(&pieces, active_span(sweep));
    for (size_t i = 0; ok && i < timeline->coverage.count; i++) {
        const struct coverage *coverage = &timeline->coverage.items[i];

        if (coverage->device == sweep->row.device && coverage->kind == COVERAGE_ACTIVITY)
            ok = array_push(&pieces, (struct interval){coverage->start_ns, coverage->end_ns});
    }
    array_sort(&pieces, interval_compare);
    for (size_t i = 0; ok && i < pieces.count; i++) {
        struct interval piece = pieces.items[i];

        sweep->edges = (struct interval){min_i64(sweep->edges.start_ns, piece.start_ns),
                                         max_i64(sweep->edges.end_ns, piece.end_ns)};
        ok = intervals_add(&sweep->open[0], max_i64(piece.start_ns, from),
                           min_i64(piece.end_ns, to));
    }
    array_free(&pieces);
    return ok;
}

static int64_t total_of(const struct intervals *set)
{
    return intervals_measure(set, INT64_MIN, INT64_MAX);
}

static bool time_split(struct sweep *sweep)
{
    const struct intervals *observed = &sweep->open[0];
    struct intervals unions[WORK_COUNT] = {0};
    struct device_row *row = &sweep->row;
    int64_t left[WORK_COUNT + 1];
    bool ok = true;

    for (size_t i = 0; ok && i < sweep->activities->count; i++) {
        const struct activity *activity = activity_at(sweep, i);

        ok = intervals_add(&unions[work_of(activity)], activity->start_ns, activity->end_ns);
    }
    left[0] = row->observed_ns = total_of(observed);
    for (enum work work = 0; work < WORK_COUNT; work++) {
        ok = ok && intervals_subtract(&sweep->open[work + 1], &sweep->open[work], &unions[work]);
        left[work + 1] = total_of(&sweep->open[work + 1]);
    }
    row->busy = (struct busy_split){left[0] - left[1], left[1] - left[2], left[2] - left[3]};
    for (size_t i = 0; i < observed->count; i++) {
        struct interval piece = observed->items[i];

        row->start_ns = min_i64(row->start_ns, piece.start_ns);
        row->end_ns = piece.end_ns;
        row->communication_ns +=
            intervals_measure(&unions[WORK_COMMUNICATION], piece.start_ns, piece.end_ns);
        row->copy_ns += intervals_measure(&unions[WORK_COPY], piece.start_ns, piece.end_ns);
    }
    for (enum work work = 0; work < WORK_COUNT; work++)
        array_free(&unions[work]);
    return ok;
}

static struct step_state *step_of(struct sweep *sweep, const struct activity *activity)
{
    const struct pass *pass = sweep->pass;
    uint32_t step =
        activity ? pass->activity_steps[activity - pass->timeline->activities.items] : 0;

    return step ? &sweep->steps[step - 1] : NULL;
}

static void gap_visit(struct sweep *sweep, const struct gap *gap)
{
    const struct intervals *observed = &sweep->open[0];
    struct step_state *step = step_of(sweep, gap->next);
    struct device_row *row = &sweep->row;

    if (gap->end_ns <= gap->start_ns)
        return;
    gap_note_sync(sweep->pass, &sweep->finder, gap);
    for (size_t at = intervals_after(observed, gap->start_ns);
         at < observed->count && observed->items[at].start_ns < gap->end_ns; at++) {
        struct interval part = {max_i64(gap->start_ns, observed->items[at].start_ns),
                                min_i64(gap->end_ns, observed->items[at].end_ns)};
        int64_t idle_ns[CAUSE_COUNT] = {0}, ns = part.end_ns - part.start_ns;
        bool brief = gap->end_ns - gap->start_ns < SHORT_GAP_NS;

        gap_explain(sweep->pass, &sweep->finder, gap, part, idle_ns);
        row->idle_after_launch_ns += idle_ns[CAUSE_DEPENDENCY_WAIT];
        row->idle_before_launch_ns += ns - idle_ns[CAUSE_DEPENDENCY_WAIT];
        row->unlaunched_idle_ns += gap->next && !gap->next->launch ? ns : 0;
        row->gaps++;
        row->short_gaps += brief;
        row->short_gap_ns += brief ? ns : 0;
        sweep->overhead_ns += idle_ns[CAUSE_PROFILER_OVERHEAD];
        for (enum idle_cause cause = 0; step && cause < CAUSE_COUNT; cause++)
            step->row.idle_ns[cause] += idle_ns[cause];
    }
    if (step)
        step->row.gpu_start_ns = min_i64(step->row.gpu_start_ns, gap->start_ns);
}

/* Adds the part of an activity beyond *reached_ns that lies in `open`, or all of it if NULL. */
static int64_t claim(const struct activity *activity, int64_t *reached_ns,
                     const struct intervals *open)
{
    int64_t from = max_i64(activity->start_ns, *reached_ns);

    if (activity->end_ns <= from)
        return 0;
    *reached_ns = activity->end_ns;
    return open ? intervals_measure(open, from, activity->end_ns) : activity->end_ns - from;
}

static void step_extend(struct sweep *sweep, struct step_state *step,
                        const struct activity *activity)
{
    struct pass *pass = sweep->pass;
    const struct step *host = &pass->steps.items[step - sweep->steps];

    step->row.activities += activity->end_ns > activity->start_ns;
    step->row.gpu_start_ns = min_i64(step->row.gpu_start_ns, activity->start_ns);
    step->row.gpu_end_ns = max_i64(step->row.gpu_end_ns, activity->end_ns);
    for (enum work work = work_of(activity); work < WORK_COUNT; work++)
        step->unions[work] += claim(activity, &step->reached[work], NULL);
    if (!pass->options->without_steps)
        pass_add(pass, TABLE_STEP_KERNELS,
                 &(struct step_kernel_row){host->start_ns, host->process, activity->device,
                                           activity->name, 1,
                                           activity->end_ns - activity->start_ns});
}

static void transfer_add(struct sweep *sweep, const struct activity *copy, int64_t exposed_ns)
{
    const struct span *call =
        copy->launch && !copy->in_graph ? pass_span(sweep->pass, copy->launch) : NULL;
    int64_t bytes = copy->bytes > INT64_MAX ? INT64_MAX : (int64_t)copy->bytes;

    pass_add(sweep->pass, TABLE_TRANSFERS,
             &(struct transfer_row){copy->device, copy->direction, copy->memory,
                                    bytes ? 64 - __builtin_clzll((uint64_t)bytes) : 0, 1, bytes,
                                    copy->end_ns - copy->start_ns, exposed_ns,
                                    call ? call->end_ns - call->start_ns : 0});
}

static void collective_add(struct sweep *sweep, const struct activity *activity, int64_t exposed_ns)
{
    struct pass *pass = sweep->pass;
    struct collective_row row = {activity->device,
                                 activity->start_ns,
                                 activity->stream,
                                 activity->end_ns,
                                 activity->process,
                                 activity->name,
                                 .attributes = activity->attributes,
                                 .launch_start_ns =
                                     activity->launch ? pass_span(pass, activity->launch)->start_ns
                                                      : activity->start_ns,
                                 .exposed_ns = exposed_ns,
                                 .overhead_ns = sweep->overhead_ns};
    uint32_t id = activity->launch;

    for (int depth = 0; id && depth < MAX_DEPTH; depth++, id = pass_span(pass, id)->parent) {
        if (pass_role(pass, id) != ROLE_COMMUNICATION)
            continue;
        row.operation = row.operation ? row.operation : pass_span(pass, id)->name;
        row.attributes = row.attributes ? row.attributes : pass_span(pass, id)->attributes;
    }
    sweep->overhead_ns = 0;
    pass_add(pass, TABLE_COLLECTIVES, &row);
}

/* `alone_ns` is the time in which nothing else ran on the device. */
static void kernel_add(struct sweep *sweep, const struct activity *activity, int64_t alone_ns)
{
    const struct dictionary *dictionary = sweep->pass->timeline->dictionary;
    double processors = dictionary->devices.items[activity->device - 1].multiprocessors;
    int64_t ns = activity->end_ns - activity->start_ns;
    struct kernel_row row = {
        activity->device,        activity->name,     activity->kind,          1, ns, ns, ns,
        (double)ns * (double)ns, activity->in_graph, .shape = activity->shape};

    if (activity->kind == ACTIVITY_KERNEL && activity->shape - 1 < dictionary->shapes.count) {
        const uint32_t *grid = dictionary->shapes.items[activity->shape - 1].grid;
        double blocks = (double)grid[0] * grid[1] * grid[2];

        if (blocks > 0 && blocks < processors) {
            row.small_grids = 1;
            row.small_grid_ns = ns;
            row.unused_ns = (int64_t)((double)alone_ns * (1 - blocks / processors));
        }
    }
    pass_add(sweep->pass, TABLE_KERNELS, &row);
}

static void activity_visit(struct sweep *sweep, size_t position, int64_t busy_until_ns)
{
    const struct activity *activity = activity_at(sweep, position);
    struct step_state *step = step_of(sweep, activity);
    enum work work = work_of(activity);
    int64_t alone_until = activity->end_ns, exposed_ns = 0;

    if (work != WORK_COMPUTE)
        exposed_ns = claim(activity, &sweep->reached[work], &sweep->open[work]);
    if (!activity_in_scope(sweep->pass, sweep->activities->items[position]))
        return;
    if (position + 1 < sweep->activities->count)
        alone_until = min_i64(alone_until, activity_at(sweep, position + 1)->start_ns);
    kernel_add(sweep, activity,
               intervals_measure(&sweep->open[0], max_i64(activity->start_ns, busy_until_ns),
                                 alone_until));
    if (work == WORK_COPY)
        transfer_add(sweep, activity, exposed_ns);
    else if (work == WORK_COMMUNICATION)
        collective_add(sweep, activity, exposed_ns);
    if (step)
        step_extend(sweep, step, activity);
    if (activity->end_ns > activity->start_ns) {
        sweep->row.activities++;
        sweep->row.unlaunched += !activity->launch;
    }
}

static void activities_sweep(struct sweep *sweep)
{
    const struct activity *previous = NULL;
    int64_t start = sweep->edges.start_ns;

    for (size_t i = 0; i < sweep->activities->count; i++) {
        const struct activity *activity = activity_at(sweep, i);
        bool real = activity->end_ns > activity->start_ns;

        if (real)
            gap_visit(sweep, &(struct gap){previous ? previous->end_ns : start, activity->start_ns,
                                           previous, activity});
        activity_visit(sweep, i, previous ? previous->end_ns : INT64_MIN);
        if (real && (!previous || activity->end_ns > previous->end_ns))
            previous = activity;
    }
    gap_visit(sweep, &(struct gap){previous ? previous->end_ns : start, sweep->edges.end_ns,
                                   previous, NULL});
}

/* The first number after '#' in a step's name, or at its end; -1 if there is none. */
static int64_t step_number(const char *name)
{
    const char *digits = strchr(name, '#');

    if (digits)
        digits++;
    else
        for (digits = name + strlen(name); digits > name && strchr("0123456789", digits[-1]);)
            digits--;
    return strspn(digits, "0123456789") - 1 < 15 ? strtoll(digits, NULL, 10) : -1;
}

static void steps_add(struct sweep *sweep)
{
    struct pass *pass = sweep->pass;

    for (size_t i = 0; i < pass->steps.count && !pass->options->without_steps; i++) {
        const struct step *step = &pass->steps.items[i];
        const int64_t *unions = sweep->steps[i].unions;
        struct step_row *row = &sweep->steps[i].row;

        if (!row->activities)
            continue;
        row->start_ns = step->start_ns;
        row->end_ns = step->end_ns;
        row->process = step->process;
        row->device = sweep->row.device;
        row->name = step->name;
        row->source = step->source;
        row->number = step->source == STEPS_SERVING || step->source == STEPS_DETECTED
                          ? -1
                          : step_number(intern_bytes(pass->names.strings, step->name));
        row->busy = (struct busy_split){unions[0], unions[1] - unions[0], unions[2] - unions[1]};
        row->whole = step->whole;
        if (pass->timeline->mode != PROFILE_IMPORTED)
            row->whole &= intervals_measure(&sweep->open[0], row->gpu_start_ns, row->gpu_end_ns) ==
                          row->gpu_end_ns - row->gpu_start_ns;
        /* A window may open in the middle of the gap before a step. */
        if (pass->timeline->mode == PROFILE_DUTY_CYCLED && row->gpu_start_ns <= sweep->row.start_ns)
            row->whole = false;
        pass_add(pass, TABLE_STEPS, row);
    }
}

/* A reading stands until the next. */
static void clocks_add(struct sweep *sweep)
{
    const struct timeline *timeline = sweep->pass->timeline;
    string_id name = intern_find(&timeline->dictionary->strings, "sm_clock", strlen("sm_clock"));
    int64_t until = INT64_MAX;

    for (size_t i = name ? timeline->counters.count : 0; i--;) {
        const struct counter_sample *sample = &timeline->counters.items[i];
        int64_t busy_ns;

        if (sample->name != name || sample->device != sweep->row.device ||
            !(sample->value > 0 && sample->value < 1e6))
            continue;
        busy_ns = intervals_measure(&sweep->open[0], sample->time_ns, until) -
                  intervals_measure(&sweep->open[WORK_COUNT], sample->time_ns, until);
        until = sample->time_ns;
        pass_add(sweep->pass, TABLE_CLOCKS,
                 &(struct clock_row){sample->device, (int64_t)(sample->value + 0.5), busy_ns,
                                     sample->value * (double)busy_ns});
    }
}

/* The process to ask about a device that ran nothing: the one of its rank, or the first. */
static uint32_t process_of_device(const struct pass *pass, uint32_t device)
{
    const struct dictionary *dictionary = pass->timeline->dictionary;

    for (uint32_t id = 1; id < pass->process_count; id++) {
        if (pass->processes[id].main_thread &&
            dictionary->processes.items[id - 1].rank == dictionary->devices.items[device - 1].rank)
            return id;
    }
    return 0;
}

void device_summarise(struct pass *pass, uint32_t device, const struct ids *activities)
{
    struct sweep sweep = {
        .pass = pass,
        .activities = activities,
        .edges = {INT64_MAX, INT64_MIN},
        .row = {pass->options->window, device, .start_ns = INT64_MAX, .end_ns = INT64_MIN},
        .reached = {INT64_MIN, INT64_MIN, INT64_MIN},
        .finder = {.device = device, .process = process_of_device(pass, device)},
        .steps = calloc(pass->steps.count + 1, sizeof(*sweep.steps)),
    };

    if (sweep.steps && observed_find(&sweep) && time_split(&sweep)) {
        for (size_t i = 0; i < pass->steps.count; i++)
            sweep.steps[i] =
                (struct step_state){.row = {.gpu_start_ns = INT64_MAX, .gpu_end_ns = INT64_MIN},
                                    .reached = {INT64_MIN, INT64_MIN, INT64_MIN}};
        activities_sweep(&sweep);
        steps_add(&sweep);
        clocks_add(&sweep);
        if (sweep.row.observed_ns || sweep.row.activities)
            pass_add(pass, TABLE_DEVICES, &sweep.row);
    } else {
        pass->failed = true;
    }
    gap_finish(pass, &sweep.finder);
    for (size_t i = 0; i < COUNT_OF(sweep.open); i++)
        array_free(&sweep.open[i]);
    free(sweep.steps);
}
