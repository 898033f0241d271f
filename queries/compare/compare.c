#include "queries/compare/compare.h"

#include <math.h>
#include <string.h>

#include "queries/compare/comparison.h"
#include "util/number.h"

#define PARTS                                                                                      \
    (SUMMARY_PART(DEVICES) | SUMMARY_PART(KERNELS) | SUMMARY_PART(STEPS) |                         \
     SUMMARY_PART(STEP_KERNELS))
#define BASELINE_CAVEAT_BYTES 2400

struct kernel_change *comparison_kernel(struct comparison *comparison, enum side side, int64_t name)
{
    const char *text = query_string(&comparison->sides[side], name);
    uint32_t id = intern_add(&comparison->names, text, strlen(text));
    bool known = id && (id <= comparison->kernels.count ||
                        array_push(&comparison->kernels, (struct kernel_change){.name = text}));

    return query_allocated(&comparison->sides[AFTER], known) ? &comparison->kernels.items[id - 1]
                                                             : NULL;
}

static int kernel_compare(const void *left, const void *right)
{
    const struct kernel_change *a = left, *b = right;

    if (fabs(a->change_ns) != fabs(b->change_ns))
        return COMPARE(fabs(b->change_ns), fabs(a->change_ns));
    if (a->ns[BEFORE] + a->ns[AFTER] != b->ns[BEFORE] + b->ns[AFTER])
        return COMPARE(b->ns[BEFORE] + b->ns[AFTER], a->ns[BEFORE] + a->ns[AFTER]);
    return strcmp(a->name, b->name);
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    static const char *const calls[] = {"baseline_calls", "calls"};
    static const char *const means[] = {"baseline_mean_ns", "mean_ns"};
    const struct kernel_change *kernel = &((struct comparison *)context)->kernels.items[index];

    query_pack(query, row, "{so ss}", "kernel", short_name(kernel->name, KERNEL_NAME_BYTES),
               "kernel_id", kernel_id(kernel->name).text);
    query_set_int(query, row, "change_ns", llround(kernel->change_ns));
    for (enum side side = 0; side < SIDES; side++)
        query_set(query, row, calls[side], json_real(rounded(kernel->calls[side], 2)));
    for (enum side side = 0; side < SIDES; side++)
        if (kernel->calls[side] > 0)
            query_set_int(query, row, means[side], llround(kernel->ns[side] / kernel->calls[side]));
}

static void side_describe(struct query *query, const char *key, const struct query *side)
{
    json_t *described = query_child(query, query->result, key, json_object());

    query_pack(query, described, "{sO}", "profile", json_object_get(side->result, "profile"));
    if (side->scope.start_ns != INT64_MIN)
        query_set_int(query, described, "start_ns", side->scope.start_ns);
    if (side->scope.end_ns != INT64_MAX)
        query_set_int(query, described, "end_ns", side->scope.end_ns);
}

static void baseline_caveats_add(struct query *query, const struct query *baseline)
{
    for (size_t i = 0; i < json_array_size(baseline->caveats); i++) {
        const json_t *caveat = json_array_get(baseline->caveats, i);
        const char *code = json_string_value(json_object_get(caveat, "code"));
        bool repeated = false;

        for (size_t j = 0; j < json_array_size(query->caveats); j++)
            repeated |= json_equal(caveat, json_array_get(query->caveats, j));
        if (repeated)
            continue;
        if (result_size(query->caveats) > BASELINE_CAVEAT_BYTES) {
            query_caveat(query, "more_caveats", "The baseline has more; its triage shows them.");
            return;
        }
        query_caveat(query, code, "In the baseline: %s",
                     json_string_value(json_object_get(caveat, "message")));
    }
}

/* The number of devices that did work, and the model of one of them. */
static size_t devices_survey(const struct query *side, const char **model)
{
    size_t count = 0;

    *model = "";
    for (int64_t id = 1; id <= (int64_t)side->dictionary->devices.count; id++) {
        bool worked = false;

        for (size_t i = 0; i < side->summary.devices.count && !worked; i++)
            worked = side->summary.devices.items[i].device == id &&
                     side->summary.devices.items[i].activities;
        if (worked)
            *model = query_string(side, query_device(side, id)->name);
        count += worked;
    }
    return count;
}

static void differences_note(struct comparison *comparison)
{
    struct query *query = &comparison->sides[AFTER];
    const char *models[SIDES];
    size_t before = devices_survey(&comparison->sides[BEFORE], &models[BEFORE]);
    size_t after = devices_survey(query, &models[AFTER]);

    if (*models[BEFORE] && *models[AFTER] && strcmp(models[BEFORE], models[AFTER]) != 0)
        query_caveat(query, "different_gpus", "The two sides ran on different models of GPU.");
    if (before != after)
        query_caveat(query, "different_device_counts",
                     "The baseline used %zu GPUs and this side %zu. Figures are for one GPU.",
                     before, after);
    if (comparison->sides[BEFORE].mode != query->mode)
        query_caveat(query, "different_capture",
                     "The two sides were captured in different ways, which slow the host by "
                     "different amounts.");
}

static void change_report(struct comparison *comparison, bool per_step)
{
    struct query *query = &comparison->sides[AFTER];
    double change_ns = comparison->ns[AFTER] - comparison->ns[BEFORE];
    bool known = comparison->noise_ns >= 0;
    bool real = fabs(change_ns) >= 0.5 && fabs(change_ns) > comparison->noise_ns;

    query_pack(query, query->result, "{ss ss}", "verdict",
               !real           ? "no_significant_change"
               : change_ns > 0 ? "slower"
                               : "faster",
               "basis", per_step ? "per_step" : "per_call");
    query_set_int(query, query->result, "baseline_ns", llround(comparison->ns[BEFORE]));
    query_set_int(query, query->result, "current_ns", llround(comparison->ns[AFTER]));
    query_set_int(query, query->result, "change_ns", llround(change_ns));
    query_set(query, query->result, "change_pct",
              json_real(percent(change_ns, comparison->ns[BEFORE])));
    query_set(query, query->result, "noise_pct",
              known ? json_real(percent(comparison->noise_ns, comparison->ns[BEFORE]))
                    : json_null());
    query_set(query, query->result, "exceeds_noise", known ? json_boolean(real) : json_null());
    if (!known)
        query_caveat(query, "noise_unknown",
                     "Nothing repeats on either side, so this change may be noise.");
}

/* A gate that cannot compare must not pass. */
static void gate_report(struct comparison *comparison, bool compared, double limit_pct)
{
    struct query *query = &comparison->sides[AFTER];
    double change_ns = comparison->ns[AFTER] - comparison->ns[BEFORE];
    bool over = 100 * change_ns > limit_pct * comparison->ns[BEFORE] && change_ns >= 0.5;
    bool failed = !compared || (over && change_ns > comparison->noise_ns);
    json_t *gate = query_child(query, query->result, "gate", json_object());

    query_pack(query, gate, "{sf sb}", "fail_over_pct", limit_pct, "passed", !failed);
    if (!compared)
        query_printf(query, gate, "reason", "the profiles cannot be compared");
    else if (over)
        query_printf(query, gate, "reason",
                     "%.2f%% slower than the baseline, over the limit of %g%%%s",
                     percent(change_ns, comparison->ns[BEFORE]), limit_pct,
                     failed ? "" : ", but within the noise: profile more steps");
}

const char *compare_failure(const json_t *result)
{
    const json_t *gate = json_object_get(result, "gate");

    return json_is_false(json_object_get(gate, "passed"))
               ? json_string_value(json_object_get(gate, "reason"))
               : NULL;
}

static bool sides_have_activity(struct query *query, struct query *baseline)
{
    if (!query_require_activity(query))
        return false;
    if (query_require_activity(baseline))
        return true;
    query_printf(query, query->result, "missing", "In the baseline: %s",
                 json_string_value(json_object_get(baseline->result, "missing")));
    return false;
}

static void comparison_report(struct comparison *comparison, const struct compare_request *request)
{
    static const char *const leading[] = {"basis",      "baseline_ns", "current_ns",   "change_ns",
                                          "change_pct", "noise_pct",   "exceeds_noise"};
    struct query *query = &comparison->sides[AFTER], *baseline = &comparison->sides[BEFORE];
    bool per_step = false, compared = false;

    /* Reserving these puts the answer before its detail. */
    query_pack(query, query->result, "{ss}", "verdict", "insufficient_data");
    for (size_t i = 0; i < COUNT_OF(leading); i++)
        query_set(query, query->result, leading[i], json_null());
    side_describe(query, "baseline", baseline);
    side_describe(query, "current", query);
    if (sides_have_activity(query, baseline)) {
        per_step = compare_steps(comparison);
        compared = per_step || compare_calls(comparison);
        differences_note(comparison);
    }
    baseline_caveats_add(query, baseline);
    if (compared)
        change_report(comparison, per_step);
    if (request->gated)
        gate_report(comparison, compared, request->fail_over_pct);
    array_sort(&comparison->kernels, kernel_compare);
    query_page(query, "kernels", comparison->kernels.count, row_make, comparison);
}

json_t *compare_profiles(const struct compare_request *request, struct error *error)
{
    struct comparison comparison = {0};
    struct query *query = &comparison.sides[AFTER], *baseline = &comparison.sides[BEFORE];

    if (query_begin(baseline, request->baseline, &request->baseline_scope, PARTS, error) < 0) {
        error_wrap(error, "in the baseline");
        return query_finish(baseline);
    }
    if (query_begin(query, request->profile, &request->scope, PARTS, error) == 0)
        comparison_report(&comparison, request);
    query->failed |= baseline->failed;
    json_decref(query_finish(baseline));
    intern_free(&comparison.names);
    array_free(&comparison.kernels);
    return query_finish(query);
}
