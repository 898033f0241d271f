/* Compares the mean step. A step that runs on several devices is the mean of its parts. */
#include <math.h>

#include "queries/compare/comparison.h"
#include "queries/steps.h"
#include "util/map.h"
#include "util/number.h"

enum {
    PART_COMPUTE,
    PART_COMMUNICATION,
    PART_COPY,
    PART_FIRST_IDLE,
    PART_COUNT = PART_FIRST_IDLE + CAUSE_COUNT
};

struct step_sample {
    double ns, rows;
};

/* One side's counted steps. */
struct sample {
    ARRAY_OF(struct step_sample) steps;
    double rows, parts[PART_COUNT], host_ns, activities;
    const struct step_row *example;
    uint8_t *states;
};

struct part {
    int index;
    double ns[SIDES];
};

static void step_add(struct sample *sample, const struct step_row *step)
{
    sample->example = step;
    sample->rows++;
    sample->activities += (double)step->activities;
    sample->host_ns += (double)(step->end_ns - step->start_ns);
    sample->parts[PART_COMPUTE] += (double)step->busy.compute_ns;
    sample->parts[PART_COMMUNICATION] += (double)step->busy.exposed_communication_ns;
    sample->parts[PART_COPY] += (double)step->busy.exposed_copy_ns;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sample->parts[PART_FIRST_IDLE + cause] += (double)step->idle_ns[cause];
}

static void sample_read(struct query *query, struct sample *sample)
{
    struct map positions = {0};

    sample->states = steps_classify(query, false);
    for (size_t i = 0; sample->states && i < query->summary.steps.count; i++) {
        const struct step_row *step = &query->summary.steps.items[i];
        uint64_t position;

        if (sample->states[i] != STEP_COUNTED)
            continue;
        position = map_get(&positions, (uint64_t)step->number) - 1;
        if (position >= sample->steps.count) {
            position = sample->steps.count;
            if (!query_allocated(query,
                                 array_push(&sample->steps, (struct step_sample){0}) &&
                                     map_put(&positions, (uint64_t)step->number, position + 1)))
                break;
        }
        sample->steps.items[position].ns += (double)step_gpu_ns(step);
        sample->steps.items[position].rows++;
        step_add(sample, step);
    }
    map_free(&positions);
}

static void sample_measure(struct comparison *comparison, enum side side,
                           const struct sample *sample, struct noise *noise, bool other_is_single)
{
    struct query *query = &comparison->sides[AFTER];
    json_t *described = json_object_get(query->result, side == BEFORE ? "baseline" : "current");
    double count = (double)sample->steps.count, squares = 0, *mean = &comparison->ns[side];
    int64_t set_aside = 0;

    for (size_t i = 0; i < sample->steps.count; i++)
        *mean += sample->steps.items[i].ns;
    *mean /= sample->rows;
    for (size_t i = 0; i < sample->steps.count; i++)
        squares += pow(sample->steps.items[i].ns / sample->steps.items[i].rows - *mean, 2);
    /* Against one step, the interval is that of predicting one more: s * sqrt(1 + 1/n). */
    noise_add(noise, other_is_single ? sqrt(count + 1) : 1, squares / fmax(count - 1, 1), count);
    for (size_t i = 0; i < comparison->sides[side].summary.steps.count; i++)
        set_aside += sample->states[i] != STEP_COUNTED;
    query_set_int(query, described, "steps", (int64_t)sample->steps.count);
    query_set_int(query, described, "steps_set_aside",
                  llround((double)set_aside * count / sample->rows));
    if (count > 1)
        query_set_int(query, described, "step_deviation_ns", llround(sqrt(squares / (count - 1))));
    query_set_int(query, described, "host_step_ns", llround(sample->host_ns / sample->rows));
}

static void kernels_read(struct comparison *comparison, enum side side, const struct sample *sample)
{
    const struct summary *summary = &comparison->sides[side].summary;

    for (size_t i = 0; i < summary->step_kernels.count; i++) {
        const struct step_kernel_row *row = &summary->step_kernels.items[i];
        struct step_row key = {
            .start_ns = row->step_start_ns, .process = row->process, .device = row->device};
        const struct step_row *step = summary_find(summary, TABLE_STEPS, &key);
        struct kernel_change *kernel;

        if (!step || sample->states[step - summary->steps.items] != STEP_COUNTED)
            continue;
        if (!(kernel = comparison_kernel(comparison, side, row->name)))
            return;
        kernel->calls[side] += (double)row->count / sample->rows;
        kernel->ns[side] += (double)row->total_ns / sample->rows;
        kernel->change_ns = kernel->ns[AFTER] - kernel->ns[BEFORE];
    }
}

static double part_change(const struct part *part)
{
    return fabs(part->ns[AFTER] - part->ns[BEFORE]);
}

static int part_compare(const void *left, const void *right)
{
    const struct part *a = left, *b = right;

    return part_change(a) != part_change(b) ? COMPARE(part_change(b), part_change(a))
                                            : COMPARE(a->index, b->index);
}

static void parts_report(struct comparison *comparison, const struct sample *samples)
{
    static const char *const names[] = {"compute", "exposed_communication", "exposed_copy"};
    struct query *query = &comparison->sides[AFTER];
    json_t *list = query_child(query, query->result, "parts", json_array());
    struct part parts[PART_COUNT];

    for (int i = 0; i < PART_COUNT; i++)
        parts[i] = (struct part){i,
                                 {samples[BEFORE].parts[i] / samples[BEFORE].rows,
                                  samples[AFTER].parts[i] / samples[AFTER].rows}};
    qsort(parts, PART_COUNT, sizeof(*parts), part_compare);
    for (const struct part *part = parts; part < parts + PART_COUNT; part++) {
        int cause = part->index - PART_FIRST_IDLE;
        json_t *row;

        if (part->ns[BEFORE] + part->ns[AFTER] <= 0)
            continue;
        row = query_child(query, list, NULL, json_object());
        query_printf(query, row, "part", "%s%s", cause < 0 ? "" : "idle:",
                     cause < 0 ? names[part->index] : idle_cause_name((enum idle_cause)cause));
        query_set_int(query, row, "change_ns", llround(part->ns[AFTER] - part->ns[BEFORE]));
        query_set_int(query, row, "baseline_ns", llround(part->ns[BEFORE]));
        query_set_int(query, row, "current_ns", llround(part->ns[AFTER]));
    }
}

static void caveats_add(struct query *query, const struct sample *samples)
{
    int64_t before = samples[BEFORE].example->source, after = samples[AFTER].example->source;
    double launched[] = {samples[BEFORE].activities / samples[BEFORE].rows,
                         samples[AFTER].activities / samples[AFTER].rows};

    if (fmax(launched[BEFORE], launched[AFTER]) > 1.5 * fmin(launched[BEFORE], launched[AFTER]))
        query_caveat(query, "different_work",
                     "A step has %.0f activities in the baseline and %.0f here. Check that both "
                     "kinds of step do the same work.",
                     launched[BEFORE], launched[AFTER]);
    if (before != after)
        query_caveat(query, "different_steps",
                     "The two sides' steps were found in different ways, and may not hold the same "
                     "work. Compare their calls in `kernels`, or pass step_name.");
    if (before == STEPS_SERVING || after == STEPS_SERVING)
        query_caveat(query, "serving_mix",
                     "Steps are an LLM server's batches, so a different mix of phases and batch "
                     "sizes also changes the mean. step_breakdown gives each apart.");
    if ((samples[BEFORE].steps.count == 1) != (samples[AFTER].steps.count == 1))
        query_caveat(query, "one_step",
                     "One side has a single step, which is taken to vary as the other's steps do.");
}

bool compare_steps(struct comparison *comparison)
{
    struct sample samples[SIDES] = {0};
    struct noise noise = {0};
    bool possible;

    for (enum side side = 0; side < SIDES; side++)
        sample_read(&comparison->sides[side], &samples[side]);
    possible = samples[BEFORE].example && samples[AFTER].example;
    for (enum side side = 0; possible && side < SIDES; side++) {
        sample_measure(comparison, side, &samples[side], &noise,
                       samples[AFTER - side].steps.count == 1);
        kernels_read(comparison, side, &samples[side]);
    }
    if (possible) {
        comparison->noise_ns = noise_margin(&noise);
        parts_report(comparison, samples);
        caveats_add(&comparison->sides[AFTER], samples);
    }
    for (enum side side = 0; side < SIDES; side++) {
        array_free(&samples[side].steps);
        free(samples[side].states);
    }
    return possible;
}
