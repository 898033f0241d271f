/*
 * Gives every idle nanosecond one cause. The launch that ends a gap splits it: once that call has
 * returned, the device waits for something other than the host. Before then, the cause is whatever
 * the launching thread was doing.
 */
#include "store/summary/pass.h"
#include "util/clock.h"
#include "util/number.h"

/* A sync drained the queue if it was open within this of the moment the device went idle. */
#define DRAIN_SLACK_NS (20 * MICROSECOND)

struct blame {
    enum idle_cause cause; /* CAUSE_COUNT: none that is specific */
    uint32_t span;
};

struct long_gap {
    struct gap gap;
    struct interval part;
    struct blame blame;
    int64_t cause_ns;
};

/* The threads that a gap waits for. The second, if any, stands in while the first does nothing. */
struct suspects {
    uint32_t process, thread, other;
    uint32_t launch;
};

static struct suspects suspects_of(const struct pass *pass, const struct gap_finder *finder,
                                   const struct gap *gap)
{
    const struct activity *near = gap->next ? gap->next : gap->previous;
    struct suspects who = {.process = near ? near->process : finder->process,
                           .launch = gap->next ? gap->next->launch : 0};
    uint32_t main = pass_process(pass, who.process)->main_thread;

    who.thread = who.launch ? pass_span(pass, who.launch)->thread : main;
    /* A thread that runs backward, or that launches for a main thread that never does, waits for
     * it. */
    if (who.thread != main &&
        (pass_thread(pass, who.thread)->runs_backward || !pass_thread(pass, main)->launches))
        who.other = main;
    if (!who.other && gap->previous && gap->previous->launch &&
        gap->previous->process == who.process)
        who.other = pass_span(pass, gap->previous->launch)->thread;
    if (who.other == who.thread)
        who.other = 0;
    return who;
}

static uint32_t draining_sync(const struct pass *pass, uint32_t thread, const struct gap *gap,
                              uint32_t launch)
{
    const struct ids *syncs = &pass_thread(pass, thread)->syncs;
    int64_t latest = gap->start_ns + DRAIN_SLACK_NS;
    size_t started;

    /* Had the next launch come before the sync, the queue would not have been empty. */
    if (launch)
        latest = min_i64(latest, pass_span(pass, launch)->start_ns);
    started = spans_started(pass, syncs, latest);
    if (!started ||
        pass_span(pass, syncs->items[started - 1])->end_ns < gap->start_ns - DRAIN_SLACK_NS)
        return 0;
    return syncs->items[started - 1];
}

/* A call of any name is a sync if it blocks while the device works and returns as that ends. */
static uint32_t sync_by_shape(struct pass *pass, const struct suspects *who, const struct gap *gap)
{
    int64_t until = INT64_MAX;
    uint32_t id = host_span_at(pass, who->thread, gap->start_ns, &until);
    const struct span *span = id ? pass_span(pass, id) : NULL;

    if (!span || !gap->previous || span->kind != SPAN_API || pass->causes[id] != CAUSE_COUNT ||
        (pass->flags[id] & SPAN_LAUNCHED) || pass_role(pass, id) == ROLE_LAUNCH ||
        span->start_ns > gap->start_ns - SYNC_REFILL_NS ||
        span->end_ns > gap->start_ns + DRAIN_SLACK_NS ||
        (who->launch && pass_span(pass, who->launch)->start_ns < span->end_ns))
        return 0;
    return id;
}

void gap_note_sync(struct pass *pass, struct gap_finder *finder, const struct gap *gap)
{
    struct suspects who = suspects_of(pass, finder, gap);
    uint32_t sync = draining_sync(pass, who.thread, gap, who.launch);

    if (!sync && who.other)
        sync = draining_sync(pass, who.other, gap, who.launch);
    /* A thread that went on launching was not held by another's sync. */
    if (sync && who.launch && pass_span(pass, sync)->thread != who.thread &&
        pass_span(pass, sync)->end_ns > pass_span(pass, who.launch)->start_ns)
        sync = 0;
    if (!sync)
        sync = sync_by_shape(pass, &who, gap);
    if (sync)
        finder->sync = sync;
}

static void blame_offer(struct blame *blame, enum idle_cause cause, uint32_t span)
{
    if (cause < blame->cause)
        *blame = (struct blame){cause, span};
}

static bool is_marker(const struct pass *pass, uint32_t span)
{
    return pass_span(pass, span)->kind == SPAN_STEP || pass_span(pass, span)->kind == SPAN_FRAME;
}

/*
 * The specific cause at one moment; without one, `span` is the innermost that is open. Lowers
 * *until_ns to when the answer may change.
 */
static struct blame blame_at(struct pass *pass, const struct gap_finder *finder,
                             const struct suspects *who, int64_t now, int64_t *until_ns)
{
    static const enum idle_cause held[HOLD_COUNT] = {CAUSE_PROFILER_OVERHEAD, CAUSE_COMPILATION,
                                                     CAUSE_GARBAGE_COLLECTION};
    uint32_t span = host_span_at(pass, who->thread, now, until_ns);
    struct blame blame = {pass->causes[span], span};

    if (who->other && (!span || is_marker(pass, span) || blame.cause == CAUSE_HOST_WAIT)) {
        uint32_t other = host_span_at(pass, who->other, now, until_ns);

        /* That another thread is asleep explains nothing. */
        if (other && pass->causes[other] != CAUSE_HOST_WAIT) {
            blame.span = span ? span : other;
            blame_offer(&blame, pass->causes[other], other);
        }
    }
    for (int hold = 0; hold < HOLD_COUNT; hold++) {
        const struct ids *spans = &pass_process(pass, who->process)->holds[hold];
        size_t started = spans->count ? spans_started(pass, spans, now) : 0;
        const struct span *last = started ? pass_span(pass, spans->items[started - 1]) : NULL;

        if (last && last->end_ns > now) {
            blame_offer(&blame, held[hold], spans->items[started - 1]);
            *until_ns = min_i64(*until_ns, last->end_ns);
        } else if (started < spans->count) {
            *until_ns = min_i64(*until_ns, pass_span(pass, spans->items[started])->start_ns);
        }
    }
    if (finder->sync) {
        const struct span *sync = pass_span(pass, finder->sync);

        if (now < sync->start_ns) {
            *until_ns = min_i64(*until_ns, sync->start_ns);
        } else if (now < sync->end_ns + SYNC_REFILL_NS) {
            blame_offer(&blame, CAUSE_HOST_SYNC, finder->sync);
            *until_ns = min_i64(*until_ns, sync->end_ns + SYNC_REFILL_NS);
        }
    }
    return blame;
}

/* The span that has the cause by its own name, rather than by being inside it. */
static uint32_t origin_of(const struct pass *pass, struct blame blame)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        uint32_t parent = pass_span(pass, blame.span)->parent;

        if (pass->causes[parent] != blame.cause)
            break;
        blame.span = parent;
    }
    return blame.span;
}

static int64_t overlap(const struct span *span, struct interval part)
{
    return min_i64(span->end_ns, part.end_ns) - max_i64(span->start_ns, part.start_ns);
}

/* The innermost span that covers most of `part`. Any such span holds its middle. */
static uint32_t covering_span(struct pass *pass, uint32_t thread, struct interval part)
{
    int64_t half = (part.end_ns - part.start_ns) / 2, until = INT64_MAX;
    uint32_t span = host_span_at(pass, thread, part.start_ns + half, &until);

    while (span &&
           (overlap(pass_span(pass, span), part) <= half || pass->causes[span] != CAUSE_COUNT))
        span = pass_span(pass, span)->parent;
    return span;
}

/* What one gap has added up to so far. */
struct tally {
    struct pass *pass;
    uint32_t device, launch;
    int64_t ns[CAUSE_COUNT], largest_ns[CAUSE_COUNT];
    uint32_t spans[CAUSE_COUNT]; /* behind each cause's largest piece */
};

static uint32_t stack_at(const struct pass *pass, uint32_t span, uint32_t launch)
{
    if (span && pass_span(pass, span)->stack)
        return pass_span(pass, span)->stack;
    return launch ? pass_span(pass, launch)->stack : 0;
}

static void tally_add(struct tally *tally, struct blame blame, int64_t ns)
{
    struct pass *pass = tally->pass;

    if (ns <= 0)
        return;

    pass_add(pass, TABLE_IDLE,
             &(struct idle_row){tally->device, blame.cause, host_path(pass, blame.span),
                                stack_at(pass, blame.span, tally->launch), ns,
                                .gaps = !tally->ns[blame.cause]});
    tally->ns[blame.cause] += ns;
    if (ns > tally->largest_ns[blame.cause]) {
        tally->largest_ns[blame.cause] = ns;
        tally->spans[blame.cause] = blame.span;
    }
}

static void host_part_explain(struct tally *tally, const struct gap_finder *finder,
                              const struct suspects *who, const struct gap *gap,
                              struct interval part)
{
    struct pass *pass = tally->pass;
    int64_t covered = 0, bare = 0, run_ns = 0;
    struct blame run = {CAUSE_COUNT, 0};
    uint32_t span;

    for (int64_t now = part.start_ns, until; now < part.end_ns; now = until) {
        struct blame blame;

        until = part.end_ns;
        blame = blame_at(pass, finder, who, now, &until);
        if (blame.cause == CAUSE_COUNT) {
            *(blame.span ? &covered : &bare) += until - now;
            continue;
        }
        blame.span = origin_of(pass, blame);
        if (blame.span != run.span || blame.cause != run.cause) {
            tally_add(tally, run, run_ns);
            run = blame;
            run_ns = 0;
        }
        run_ns += until - now;
    }
    tally_add(tally, run, run_ns);
    if (gap->end_ns - gap->start_ns < SHORT_GAP_NS) {
        /* Without the launch, a short gap may as well be the device's own. */
        tally_add(tally,
                  (struct blame){who->launch ? CAUSE_LAUNCH_OVERHEAD : CAUSE_UNKNOWN, who->launch},
                  covered + bare);
        return;
    }
    span = covered ? covering_span(pass, who->thread, part) : 0;
    if (covered && who->other && (!span || is_marker(pass, span))) {
        uint32_t other = covering_span(pass, who->other, part);

        span = other && (!span || !is_marker(pass, other)) ? other : span;
    }
    tally_add(tally, (struct blame){CAUSE_HOST_COMPUTE, span}, covered);
    tally_add(tally, (struct blame){CAUSE_UNKNOWN, 0}, bare);
}

static int long_gap_compare(const void *left, const void *right)
{
    const struct interval *a = &((const struct long_gap *)left)->part;
    const struct interval *b = &((const struct long_gap *)right)->part;
    int order = COMPARE(b->end_ns - b->start_ns, a->end_ns - a->start_ns);

    return order ? order : COMPARE(a->start_ns, b->start_ns);
}

static void longest_prune(struct gap_finder *finder, size_t limit)
{
    array_sort(&finder->longest, long_gap_compare);
    if (finder->longest.count > limit) {
        const struct interval *dropped = &finder->longest.items[limit].part;

        finder->shortest_kept_ns = dropped->end_ns - dropped->start_ns;
        finder->longest.count = limit;
    }
}

void gap_explain(struct pass *pass, struct gap_finder *finder, const struct gap *gap,
                 struct interval part, int64_t idle_ns[CAUSE_COUNT])
{
    struct suspects who = suspects_of(pass, finder, gap);
    struct tally tally = {.pass = pass, .device = finder->device, .launch = who.launch};
    int64_t launched = part.end_ns;
    enum idle_cause main = 0;

    if (who.launch)
        launched = clamp_i64(pass_span(pass, who.launch)->end_ns, part.start_ns, part.end_ns);
    if (launched > part.start_ns)
        host_part_explain(&tally, finder, &who, gap, (struct interval){part.start_ns, launched});
    tally_add(&tally, (struct blame){CAUSE_DEPENDENCY_WAIT, who.launch}, part.end_ns - launched);
    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
        idle_ns[cause] += tally.ns[cause];
    if (part.end_ns - part.start_ns <= finder->shortest_kept_ns)
        return;
    for (enum idle_cause cause = 0; cause < CAUSE_COUNT; cause++)
        main = tally.ns[cause] > tally.ns[main] ? cause : main;
    pass_check(
        pass, array_push(&finder->longest,
                         (struct long_gap){*gap, part, {main, tally.spans[main]}, tally.ns[main]}));
    if (finder->longest.count / 2 > pass->options->gap_limit)
        longest_prune(finder, pass->options->gap_limit);
}

/* The latest call that made a stream wait, since the last launch onto the activity's stream. */
static uint32_t stream_wait_before(struct pass *pass, const struct activity *activity)
{
    const struct activity *first = pass->timeline->activities.items;
    const struct span *launch = pass_span(pass, activity->launch);
    const struct ids *spans = &pass_thread(pass, launch->thread)->spans;
    size_t at = spans_started(pass, spans, launch->start_ns);
    int64_t since = INT64_MIN;

    for (const struct activity *earlier = activity;
         earlier > first && activity - earlier < MAX_DEPTH && since == INT64_MIN;) {
        earlier--;
        if (earlier->device == activity->device && earlier->stream == activity->stream &&
            earlier->launch)
            since = pass_span(pass, earlier->launch)->start_ns;
    }
    for (int seen = 0; at-- && seen < MAX_DEPTH; seen++) {
        if (pass_span(pass, spans->items[at])->start_ns <= since)
            break;
        if (pass_role(pass, spans->items[at]) == ROLE_STREAM_WAIT)
            return spans->items[at];
    }
    return 0;
}

/* A call that was open for most of a wait on the device only suffered from it. */
static void victim_find(struct pass *pass, const struct suspects *who, struct interval wait,
                        struct gap_row *row)
{
    const uint32_t threads[] = {who->thread, pass_process(pass, who->process)->main_thread};

    for (size_t i = 0; i < COUNT_OF(threads) && !row->victim; i++) {
        int64_t until = INT64_MAX, middle = wait.start_ns + (wait.end_ns - wait.start_ns) / 2;
        uint32_t id = host_span_at(pass, threads[i], middle, &until);

        for (; id; id = pass_span(pass, id)->parent) {
            const struct span *span = pass_span(pass, id);

            if (span->kind == SPAN_API && overlap(span, wait) * 2 >= wait.end_ns - wait.start_ns) {
                row->victim = span->name;
                row->victim_ns = overlap(span, wait);
            }
        }
    }
}

void gap_finish(struct pass *pass, struct gap_finder *finder)
{
    longest_prune(finder, pass->options->gap_limit);
    for (size_t i = 0; i < finder->longest.count; i++) {
        const struct long_gap *kept = &finder->longest.items[i];
        const struct activity *previous = kept->gap.previous, *next = kept->gap.next;
        struct suspects who = suspects_of(pass, finder, &kept->gap);
        uint32_t span = kept->blame.span;
        struct gap_row row = {finder->device,
                              kept->part.start_ns,
                              kept->part.end_ns,
                              kept->blame.cause,
                              kept->cause_ns,
                              .thread = span ? pass_span(pass, span)->thread : who.thread,
                              .path = host_path(pass, span),
                              .stack = stack_at(pass, span, who.launch),
                              .previous = previous ? previous->name : 0,
                              .next = next ? next->name : 0,
                              .stream = next ? next->stream : 0};

        if (next && who.launch) {
            row.launch = host_path(pass, who.launch);
            row.launch_start_ns = pass_span(pass, who.launch)->start_ns;
            row.launch_end_ns = pass_span(pass, who.launch)->end_ns;
        }
        if (next && row.cause == CAUSE_DEPENDENCY_WAIT) {
            uint32_t wait = stream_wait_before(pass, next);

            row.wait = wait ? pass_span(pass, wait)->name : 0;
            victim_find(pass, &who, (struct interval){row.end_ns - row.cause_ns, row.end_ns}, &row);
        }
        pass_add(pass, TABLE_GAPS, &row);
    }
    array_free(&finder->longest);
}
