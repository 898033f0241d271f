/* Chooses what the steps of each process are, and gives each activity to the one that launched it.
 */
#include "store/summary/pass.h"
#include "util/number.h"

/* One process's spans, by start. */
struct process_spans {
    uint32_t process;
    struct ids markers;  /* that could be steps */
    struct ids launches; /* that made an activity */
    struct ids calls;    /* that did or should have */
};

static size_t launches_inside(const struct pass *pass, const struct process_spans *own,
                              int64_t start_ns, int64_t end_ns)
{
    return spans_started(pass, &own->launches, end_ns - 1) -
           spans_started(pass, &own->launches, start_ns - 1);
}

/* How well one name, counters aside, would serve as the step. */
struct range_score {
    uint64_t name;
    size_t count, launches;
    int64_t start_ns, end_ns;
    bool sounds_right;
};

static bool range_is_better(const struct range_score *a, const struct range_score *b)
{
    if (a->sounds_right != b->sounds_right)
        return a->sounds_right;
    if (a->launches != b->launches)
        return a->launches > b->launches;
    return a->count != b->count ? a->count < b->count : a->name < b->name;
}

/* The folded name of an annotation that repeats and launches nearly all the work; or 0. */
static uint64_t repeated_range(struct pass *pass, const struct process_spans *own)
{
    ARRAY_OF(struct range_score) scores = {0};
    struct range_score best = {0};
    struct map positions = {0};

    for (size_t i = 0; i < own->markers.count; i++) {
        const struct span *span = pass_span(pass, own->markers.items[i]);
        uint64_t name = host_folded_name(pass, span->name), at = map_get(&positions, name);
        struct range_score *score;

        if (!at) {
            struct range_score first = {name, .start_ns = span->start_ns, .end_ns = INT64_MIN};

            first.sounds_right = name_matches(intern_bytes(pass->names.strings, span->name),
                                              "step|iter|batch|frame");
            at = scores.count + 1;
            if (!pass_check(pass, array_push(&scores, first) && map_put(&positions, name, at)))
                break;
        }
        score = &scores.items[at - 1];
        if (span->end_ns <= max_i64(score->end_ns, span->start_ns))
            continue;
        score->count++;
        score->launches +=
            launches_inside(pass, own, max_i64(span->start_ns, score->end_ns), span->end_ns);
        score->end_ns = span->end_ns;
    }
    for (size_t i = 0; i < scores.count; i++) {
        const struct range_score *score = &scores.items[i];

        if (score->count >= 2 && score->launches && score->launches * 3 >= own->launches.count &&
            score->launches * 10 >=
                9 * launches_inside(pass, own, score->start_ns, score->end_ns) &&
            (score->sounds_right || score->launches * 3 >= own->launches.count * 2) &&
            range_is_better(score, &best))
            best = *score;
    }
    array_free(&scores);
    map_free(&positions);
    return best.name;
}

static bool marks_step(struct pass *pass, uint32_t id, enum step_source source, uint64_t range)
{
    const struct span *span = pass_span(pass, id);

    switch (source) {
    case STEPS_NAMED:
        return strstr(intern_bytes(pass->names.strings, span->name), pass->options->step_name);
    case STEPS_SERVING:
        return pass_role(pass, id) == ROLE_SERVING;
    case STEPS_MARKED:
        return span->kind == SPAN_STEP;
    case STEPS_FRAMES:
        return span->kind == SPAN_FRAME;
    default:
        return host_folded_name(pass, span->name) == range;
    }
}

/* Adds the outermost spans of one source. False, and none added, if they launch nothing. */
static bool steps_take(struct pass *pass, const struct process_spans *own, enum step_source source)
{
    uint64_t range = source == STEPS_RANGES ? repeated_range(pass, own) : 0;
    size_t before = pass->steps.count, launches = 0;
    struct map last = {0}; /* the span of a thread's latest step */

    for (size_t i = 0; i < own->markers.count; i++) {
        const struct span *span = pass_span(pass, own->markers.items[i]);
        uint64_t previous;

        if (span->end_ns <= span->start_ns ||
            !marks_step(pass, own->markers.items[i], source, range))
            continue;
        previous = map_get(&last, span->thread);
        if (previous && pass_span(pass, (uint32_t)previous)->end_ns >= span->end_ns)
            continue;
        launches += launches_inside(pass, own, span->start_ns, span->end_ns);
        pass_check(pass,
                   array_push(&pass->steps,
                              (struct step){span->start_ns, span->end_ns, own->process,
                                            span->thread, span->name, source, !span->carried}) &&
                       map_put(&last, span->thread, own->markers.items[i]));
    }
    map_free(&last);
    /* Without launch records, work belongs to the frame in which it ran. */
    if (source == STEPS_FRAMES && !own->launches.count)
        return pass->steps.count > before;
    if (!launches)
        pass->steps.count = before;
    return launches;
}

/* A step is cut if its first or last launch has no activity, or if it outlasts a sampled window. */
static void step_check_whole(const struct pass *pass, const struct process_spans *own,
                             struct step *step, struct interval seen)
{
    size_t first = spans_started(pass, &own->calls, step->start_ns - 1);
    size_t end = spans_started(pass, &own->calls, step->end_ns - 1);

    if (first < end && own->calls.items &&
        !(pass->flags[own->calls.items[first]] & pass->flags[own->calls.items[end - 1]] &
          SPAN_LAUNCHED))
        step->whole = false;
    if (step->start_ns < seen.start_ns || step->end_ns > seen.end_ns)
        step->whole = false;
}

/* The stretch in which every launch is known to be in the timeline. */
static struct interval host_seen(const struct pass *pass, const struct process_spans *own)
{
    const struct timeline *timeline = pass->timeline;
    struct interval seen = {INT64_MAX, INT64_MIN};

    if (timeline->mode == PROFILE_IMPORTED || pass->options->all_windows)
        return (struct interval){INT64_MIN, INT64_MAX};
    for (size_t i = 0; i < timeline->coverage.count; i++) {
        if (timeline->coverage.items[i].kind != COVERAGE_ACTIVITY)
            continue;
        seen.start_ns = min_i64(seen.start_ns, timeline->coverage.items[i].start_ns);
    }
    if (timeline->mode == PROFILE_CONTINUOUS)
        return (struct interval){seen.start_ns, INT64_MAX};
    /* Behind a deep queue, the host is observed before the device is. A step that is still open
     * at the last launch may have gone on to launch more. */
    if (own->calls.count) {
        seen.start_ns = min_i64(seen.start_ns, pass_span(pass, own->calls.items[0])->start_ns);
        seen.end_ns = pass_span(pass, own->calls.items[own->calls.count - 1])->start_ns;
    }
    return seen;
}

static void process_steps_find(struct pass *pass, const struct process_spans *own)
{
    size_t before = pass->steps.count;
    struct interval seen = host_seen(pass, own);

    if (pass->options->step_name) {
        steps_take(pass, own, STEPS_NAMED);
    } else {
        enum step_source source = STEPS_SERVING;

        while (source < STEPS_DETECTED && !steps_take(pass, own, source))
            source++;
        if (source == STEPS_DETECTED)
            iterations_detect(pass, own->process);
    }
    for (size_t i = before; i < pass->steps.count; i++)
        step_check_whole(pass, own, &pass->steps.items[i], seen);
}

static int step_compare(const void *left, const void *right)
{
    const struct step *a = left, *b = right;

    if (a->process != b->process)
        return COMPARE(a->process, b->process);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread)
                                  : COMPARE(a->start_ns, b->start_ns);
}

/* 1 + the index of the thread's step that is open at a time, or 0. */
static uint32_t step_at(const struct pass *pass, uint32_t process, uint32_t thread, int64_t time_ns)
{
    const struct step key = {time_ns, .process = process, .thread = thread}, *found;
    size_t low = 0, high = pass->steps.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (step_compare(&pass->steps.items[middle], &key) > 0)
            high = middle;
        else
            low = middle + 1;
    }
    found = low ? &pass->steps.items[low - 1] : NULL;
    return found && found->process == process && found->thread == thread && time_ns < found->end_ns
               ? (uint32_t)low
               : 0;
}

/* A thread with no steps of its own works for the first thread of its process that has them. */
static void activities_assign(struct pass *pass)
{
    struct map stepping = {0}, leaders = {0};

    array_sort(&pass->steps, step_compare);
    for (size_t i = 0; i < pass->steps.count; i++) {
        const struct step *step = &pass->steps.items[i];
        uint64_t leader = map_get(&leaders, step->process);

        if (!leader || step->start_ns < pass->steps.items[leader - 1].start_ns)
            pass_check(pass, map_put(&leaders, step->process, i + 1));
        pass_check(pass, map_put(&stepping, step->thread, 1));
    }
    for (size_t i = 0; i < pass->timeline->activities.count; i++) {
        const struct activity *activity = &pass->timeline->activities.items[i];
        const struct span *launch = activity->launch ? pass_span(pass, activity->launch) : NULL;
        uint64_t leader = map_get(&leaders, activity->process);

        if (!leader || (!launch && pass_process(pass, activity->process)->launches))
            continue;
        pass->activity_steps[i] = step_at(pass, activity->process,
                                          launch && map_get(&stepping, launch->thread)
                                              ? launch->thread
                                              : pass->steps.items[leader - 1].thread,
                                          launch ? launch->start_ns : activity->start_ns);
    }
    map_free(&stepping);
    map_free(&leaders);
}

static void steps_copy_chosen(struct pass *pass)
{
    for (size_t i = 0; i < pass->options->only_step_count; i++) {
        const struct step_row *row = &pass->options->only_steps[i];

        pass_check(pass, array_push(&pass->steps,
                                    (struct step){row->start_ns, row->end_ns,
                                                  (uint32_t)row->process, 0, (string_id)row->name,
                                                  (enum step_source)row->source, row->whole}));
    }
}

static void steps_choose(struct pass *pass)
{
    const uint32_t markers = pass->options->step_name
                                 ? ~(1U << SPAN_API)
                                 : 1U << SPAN_ANNOTATION | 1U << SPAN_STEP | 1U << SPAN_FRAME;
    struct process_spans *all = calloc(pass->process_count, sizeof(*all));

    if (!pass_check(pass, all))
        return;
    for (uint32_t id = 1; id <= pass->timeline->spans.count; id++) {
        const struct span *span = pass_span(pass, id);
        struct process_spans *own = &all[pass_thread(pass, span->thread)->process];

        if (span->kind <= SPAN_SYSTEM && (markers >> span->kind & 1))
            pass_check(pass, array_push(&own->markers, id));
        if (pass->flags[id] & SPAN_LAUNCHED)
            pass_check(pass, array_push(&own->launches, id));
        if ((pass->flags[id] & SPAN_LAUNCHED) ||
            (span->kind == SPAN_API && !span->carried && pass_role(pass, id) == ROLE_LAUNCH))
            pass_check(pass, array_push(&own->calls, id));
    }
    for (uint32_t process = 0; process < pass->process_count; process++) {
        all[process].process = process;
        if (pass->processes[process].uses_device)
            process_steps_find(pass, &all[process]);
        array_free(&all[process].markers);
        array_free(&all[process].launches);
        array_free(&all[process].calls);
    }
    free(all);
}

void steps_find(struct pass *pass)
{
    pass->activity_steps = calloc(pass->timeline->activities.count + 1, sizeof(uint32_t));
    if (!pass_check(pass, pass->activity_steps))
        return;
    if (pass->options->only_steps)
        steps_copy_chosen(pass);
    else if (!pass->options->without_steps)
        steps_choose(pass);
    activities_assign(pass);
}
