/*
 * Finds iterations that nothing marks. The process's launches and syncs form a sequence of names.
 * The rarest name that recurs at a steady distance anchors the iterations, and they are cut where
 * the host pauses longest.
 */
#include <math.h>

#include "store/summary/pass.h"
#include "util/number.h"

#define MAX_ANCHORS_TRIED 48
/* More than this are launches in a loop rather than steps, and would swell the summary. */
#define MAX_ITERATIONS 20000

struct token {
    int64_t start_ns, end_ns;
    string_id name;
    bool graph;
};

struct tokens {
    struct token *items;
    size_t count, capacity;
};

struct candidate {
    string_id name;
    uint32_t count, first;
};

static void tokens_from_host(struct pass *pass, uint32_t process, struct tokens *tokens)
{
    const struct timeline *timeline = pass->timeline;
    uint32_t *made =
        calloc(timeline->spans.count + 1, sizeof(*made)); /* a launch's first activity */

    if (!pass_check(pass, made))
        return;
    for (size_t i = timeline->activities.count; i--;)
        made[timeline->activities.items[i].launch] = (uint32_t)i + 1;
    for (uint32_t id = 1; id <= timeline->spans.count; id++) {
        const struct span *span = pass_span(pass, id);
        const struct activity *activity =
            made[id] ? &timeline->activities.items[made[id] - 1] : NULL;

        if (span->kind != SPAN_API || pass_thread(pass, span->thread)->process != process ||
            (!activity && (span->carried || pass_role(pass, id) != ROLE_SYNC)))
            continue;
        pass_check(pass, array_push(tokens, (struct token){
                                                span->start_ns, span->end_ns,
                                                activity ? activity->name : span->name,
                                                activity && (activity->in_graph ||
                                                             activity->kind == ACTIVITY_GRAPH)}));
    }
    free(made);
}

/* Without launch records, the first device's own order stands in. */
static void tokens_from_device(struct pass *pass, uint32_t process, struct tokens *tokens)
{
    uint32_t device = 0;

    for (size_t i = 0; i < pass->timeline->activities.count; i++) {
        const struct activity *activity = &pass->timeline->activities.items[i];

        if (activity->process != process || (device && activity->device != device))
            continue;
        device = activity->device;
        pass_check(pass, array_push(tokens, (struct token){activity->start_ns, activity->end_ns,
                                                           activity->name, false}));
    }
}

static int candidate_compare(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    return a->count != b->count ? COMPARE(a->count, b->count) : COMPARE(a->first, b->first);
}

static int id_compare(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool is_near(size_t length, size_t period)
{
    return length * 20 >= period * 19 && length * 20 <= period * 21;
}

/* The usual distance between anchors; 0 unless it is steady and they span most of the sequence. */
static size_t period_of(struct pass *pass, const struct tokens *tokens, const struct ids *anchors)
{
    struct ids lengths = {0};
    size_t period = 0, steady = 0;

    for (size_t i = 1; i < anchors->count; i++)
        pass_check(pass, array_push(&lengths, anchors->items[i] - anchors->items[i - 1]));
    array_sort(&lengths, id_compare);
    if (lengths.count)
        period = lengths.items[(lengths.count - 1) / 2];
    for (size_t i = 0; i < lengths.count; i++)
        steady += is_near(lengths.items[i], period);
    if (steady < 2 || steady * 4 < lengths.count * 3 ||
        (steady + 1) * period * 5 < tokens->count * 3 ||
        (period == 1 && !tokens->items[anchors->items[0]].graph))
        period = 0;
    array_free(&lengths);
    return period;
}

/* How many tokens before its anchor an iteration starts. */
static size_t lead_of(const struct tokens *tokens, const struct ids *anchors, size_t period)
{
    size_t best = 0;
    double best_score = -1;

    for (size_t lead = 0; lead < period; lead++) {
        double score = 0;

        for (size_t i = 1; i < anchors->count; i++) {
            const struct token *token = &tokens->items[anchors->items[i]];

            if (anchors->items[i] - anchors->items[i - 1] <= lead)
                continue;
            token -= lead;
            score += log1p((double)max_i64(token->start_ns - token[-1].end_ns, 0));
        }
        /* All else equal, the sequence begins with an iteration. */
        if (lead == anchors->items[0])
            score += 0.5 * (double)(anchors->count - 1);
        if (score > best_score) {
            best_score = score;
            best = lead;
        }
    }
    return best;
}

/* An iteration starts when the one before it ends, so a pause for its input is its own. */
static int64_t boundary_at(const struct tokens *tokens, size_t position)
{
    if (position == tokens->count)
        return max_i64(tokens->items[position - 1].end_ns,
                       tokens->items[position - 1].start_ns + 1);
    if (!position)
        return tokens->items[0].start_ns;
    return min_i64(
        max_i64(tokens->items[position - 1].end_ns, tokens->items[position - 1].start_ns + 1),
        tokens->items[position].start_ns);
}

static void iterations_add(struct pass *pass, uint32_t process, const struct tokens *tokens,
                           const struct ids *anchors, size_t period)
{
    size_t lead = lead_of(tokens, anchors, period), taken = 0;

    for (size_t i = 0; i < anchors->count; i++) {
        size_t anchor = anchors->items[i], first = anchor >= lead + taken ? anchor - lead : taken;
        size_t next = i + 1 < anchors->count ? anchors->items[i + 1] : anchor + period;
        size_t end = next > anchor + lead ? next - lead : anchor + 1;
        struct step step = {.process = process,
                            .name = tokens->items[anchor].name,
                            .source = STEPS_DETECTED,
                            /* The pause before the very first launch was not seen. */
                            .whole = first > 0 && end <= tokens->count};

        taken = end < tokens->count ? end : tokens->count;
        step.start_ns = boundary_at(tokens, first);
        step.end_ns = boundary_at(tokens, taken);
        if (step.end_ns > step.start_ns)
            pass_check(pass, array_push(&pass->steps, step));
    }
}

void iterations_detect(struct pass *pass, uint32_t process)
{
    ARRAY_OF(struct candidate) candidates = {0};
    struct tokens tokens = {0};
    struct ids anchors = {0};
    struct map positions = {0};

    if (pass_process(pass, process)->launches)
        tokens_from_host(pass, process, &tokens);
    else
        tokens_from_device(pass, process, &tokens);
    for (uint32_t i = 0; i < tokens.count; i++) {
        string_id name = tokens.items[i].name;
        uint64_t at = map_get(&positions, name);

        if (at && candidates.items)
            candidates.items[at - 1].count++;
        else
            pass_check(pass, array_push(&candidates, (struct candidate){name, 1, i}) &&
                                 map_put(&positions, name, candidates.count));
    }
    array_sort(&candidates, candidate_compare);
    for (size_t i = 0, tried = 0; i < candidates.count && tried < MAX_ANCHORS_TRIED; i++) {
        const struct candidate *candidate = &candidates.items[i];
        size_t period;

        /* Try a few names of each count, so that set-up code cannot use up the tries. */
        if (candidate->count < 3 || candidate->count > MAX_ITERATIONS ||
            (i >= 6 && candidate[-6].count == candidate->count))
            continue;
        tried++;
        anchors.count = 0;
        for (uint32_t at = candidate->first; at < tokens.count; at++) {
            if (tokens.items[at].name == candidate->name)
                pass_check(pass, array_push(&anchors, at));
        }
        period = period_of(pass, &tokens, &anchors);
        if (period) {
            iterations_add(pass, process, &tokens, &anchors, period);
            break;
        }
    }
    array_free(&candidates);
    array_free(&tokens);
    array_free(&anchors);
    map_free(&positions);
}
