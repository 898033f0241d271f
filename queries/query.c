/* Turns a scope into summary rows: stored ones for whole windows, computed ones for the rest. */
#include "queries/query.h"

#include "queries/load.h"
#include "store/profile.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

/* A sync shortly before a range may own the idle time at its start. */
#define CONTEXT_NS MILLISECOND

bool stored_load(struct query *query, struct summary *into, unsigned parts, int64_t first,
                 int64_t last)
{
    for (size_t i = 0; i < profile_segment_count(query->profile) && !query->failed; i++)
        query_ok(query, summary_load(into, profile_segment(query->profile, i), parts, first, last,
                                     query->error));
    return !query->failed;
}

void detail_load(struct query *query, struct summary *into, struct interval range,
                 const struct summary_options *options)
{
    struct timeline timeline = {0};

    if (query_ok(query, profile_load_timeline(query->profile, options->window, range.start_ns,
                                              range.end_ns, &timeline, query->error)) &&
        (!options->all_windows || query_ok(query, timeline_join(&timeline, query->error))))
        query_ok(query, summary_compute(into, &timeline, options, query->error));
    profile_free_timeline(&timeline);
}

static bool devices_choose(struct query *query)
{
    const struct scope *scope = &query->scope;
    size_t count = query->dictionary->devices.count;
    struct text known = {0};
    bool any = !count;

    query->devices = calloc(count + 1, sizeof(*query->devices));
    if (!query_allocated(query, query->devices))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct device *device = &query->dictionary->devices.items[i];

        query->devices[i] = (scope->device == SCOPE_ANY || scope->device == device->number) &&
                            (scope->rank == SCOPE_ANY || scope->rank == device->rank);
        any |= query->devices[i];
        if (i < 16)
            text_printf(&known,
                        device->rank == RANK_NONE ? "%sdevice %d" : "%sdevice %d of rank %d",
                        i ? ", " : "", device->number, device->rank);
    }
    if (!any)
        query_ok(query, error_set(query->error, ERROR_INVALID,
                                  "no device matches that device and rank; this profile has %s%s",
                                  text_string(&known), count > 16 ? ", ..." : ""));
    text_free(&known);
    return any;
}

/* An import's active spans, by device id - 1, for the caller to free. */
static struct interval *active_spans_load(struct query *query)
{
    size_t count = query->dictionary->devices.count;
    struct interval *spans = calloc(count + 1, sizeof(*spans));
    struct summary whole = {0};

    if (query_allocated(query, spans))
        stored_load(query, &whole, SUMMARY_PART(DEVICES), 0, INT64_MAX);
    for (size_t i = 0; spans && i < whole.devices.count; i++) {
        const struct device_row *row = &whole.devices.items[i];

        if ((size_t)row->device - 1 < count)
            spans[row->device - 1] = (struct interval){row->start_ns, row->end_ns};
    }
    summary_free(&whole);
    return spans;
}

static void windows_load(struct query *query, unsigned parts)
{
    const struct profile_info *info = profile_info(query->profile);
    struct summary_options options = SUMMARY_WHOLE;
    struct interval range = query->range, *active_spans = NULL;
    int64_t first = INT64_MAX, last = 0;

    options.start_ns = query->scope.start_ns;
    options.end_ns = query->scope.end_ns;
    options.without_steps = true;
    if (query->scope.step != SCOPE_ANY) {
        options.only_steps = query->summary.steps.items;
        options.only_step_count = query->summary.steps.count;
    }
    if (query->mode == PROFILE_IMPORTED && query_is_narrow(query))
        options.active_spans = active_spans = active_spans_load(query);
    for (size_t i = 0; i < info->windows.count && !query->failed; i++) {
        const struct profile_window *window = &info->windows.items[i];

        if (!query_has_window(query, window))
            continue;
        if (!options.only_steps && window->start_ns >= range.start_ns &&
            window->end_ns <= range.end_ns) {
            first = min_i64(first, window->id);
            last = window->id;
            continue;
        }
        if (last)
            stored_load(query, &query->summary, parts, first, last);
        first = INT64_MAX;
        last = 0;
        options.window = window->id;
        detail_load(
            query, &query->summary,
            (struct interval){max_i64(range.start_ns, window->start_ns) - CONTEXT_NS, range.end_ns},
            &options);
    }
    if (last)
        stored_load(query, &query->summary, parts, first, last);
    free(active_spans);
}

/* The time that the scope can touch, on the host or a device. */
static struct interval range_of(const struct query *query)
{
    struct interval steps = {INT64_MAX, INT64_MIN};

    if (query->scope.step == SCOPE_ANY)
        return (struct interval){query->scope.start_ns, query->scope.end_ns};
    for (size_t i = 0; i < query->summary.steps.count; i++) {
        const struct step_row *step = &query->summary.steps.items[i];

        steps.start_ns = min_i64(steps.start_ns, min_i64(step->start_ns, step->gpu_start_ns));
        steps.end_ns = max_i64(steps.end_ns, max_i64(step->end_ns, step->gpu_end_ns));
    }
    return (struct interval){max_i64(steps.start_ns, query->scope.start_ns),
                             min_i64(steps.end_ns, query->scope.end_ns)};
}

/* A short id, or a name in full, picks that kernel alone. */
static void kernel_choose(struct query *query)
{
    const struct intern *strings = &query->dictionary->strings;
    const char *wanted = query->scope.kernel;
    uint32_t count = intern_count(strings);

    query->kernels = calloc((size_t)count + 1, 1);
    if (!query_allocated(query, query->kernels))
        return;
    if (wanted[0] == 'k' && strlen(wanted) == strlen(kernel_id("").text)) {
        for (uint32_t id = 1; id <= count && !query->exact_kernel; id++) {
            if (strcmp(kernel_id(intern_bytes(strings, id)).text, wanted) == 0)
                query->exact_kernel = id;
        }
    }
    /* A name may also be a function's or a range's, while the kernel's own goes on. */
    for (size_t i = 0; i < query->summary.kernels.count && !query->exact_kernel; i++) {
        if (strcmp(query_string(query, query->summary.kernels.items[i].name), wanted) == 0)
            query->exact_kernel = query->summary.kernels.items[i].name;
    }
}

bool query_has_kernel(struct query *query, int64_t name)
{
    const char *wanted = query->scope.kernel;

    if (!wanted)
        return true;
    if (query->exact_kernel)
        return name == query->exact_kernel;
    if (!query->kernels || (uint64_t)name > intern_count(&query->dictionary->strings))
        return false;
    if (!query->kernels[name]) {
        json_t *shown = short_name(query_string(query, name), KERNEL_NAME_BYTES);

        query->kernels[name] = 1 + (strcasestr(query_string(query, name), wanted) ||
                                    (shown && strcasestr(json_string_value(shown), wanted)));
        json_decref(shown);
    }
    return query->kernels[name] == 2;
}

/* Analyses add durations up freely. That is safe once their grand total is known to fit. */
static void totals_check(struct query *query)
{
    const struct summary *summary = &query->summary;
    double total = 0;

    for (size_t i = 0; i < summary->devices.count; i++)
        total += (double)summary->devices.items[i].observed_ns;
    for (size_t i = 0; i < summary->kernels.count; i++)
        total += (double)summary->kernels.items[i].total_ns;
    for (size_t i = 0; i < summary->steps.count; i++)
        total += (double)summary->steps.items[i].gpu_end_ns -
                 (double)summary->steps.items[i].gpu_start_ns;
    if (total > 0x1p61 && !query->failed)
        query_ok(query,
                 error_set(query->error, ERROR_INVALID,
                           "the profile's durations add up to decades: its timestamps are broken"));
}

int query_begin(struct query *query, struct profile *profile, const struct scope *scope,
                unsigned parts, struct error *error)
{
    const struct profile_info *info = profile_info(profile);

    *query = (struct query){.profile = profile,
                            .dictionary = profile_dictionary(profile),
                            .mode = info->entry.mode,
                            .scope = *scope,
                            .result = json_object(),
                            .caveats = json_array(),
                            .error = error};
    if (!query_allocated(query, query->result && query->caveats) || !devices_choose(query))
        return -1;
    query_set(query, query->result, "profile", json_string(info->entry.name));
    query_add_profile_caveats(query);
    if (scope->kernel)
        parts |= SUMMARY_PART(KERNELS);
    if ((parts & STEP_PARTS) || scope->step != SCOPE_ANY)
        steps_choose(query, parts);
    query->range = range_of(query);
    if (!query->failed && (parts & ~STEP_PARTS))
        windows_load(query, parts & ~STEP_PARTS);
    if (!query->failed)
        query_ok(query, summary_keep_devices(&query->summary, query->devices,
                                             query->dictionary->devices.count, error));
    totals_check(query);
    if (scope->kernel)
        kernel_choose(query);
    return query->failed ? -1 : 0;
}

json_t *query_finish(struct query *query)
{
    json_t *result = query->result;

    query_set(query, result, "caveats", query->caveats);
    summary_free(&query->summary);
    free(query->devices);
    free(query->kernels);
    if (!query->failed)
        return result;
    json_decref(result);
    return NULL;
}

bool query_ok(struct query *query, int status)
{
    query->failed |= status < 0;
    return !query->failed;
}

const char *query_string(const struct query *query, int64_t id)
{
    return intern_bytes(&query->dictionary->strings, (uint32_t)id);
}

bool query_has_device(const struct query *query, int64_t device)
{
    return (size_t)device - 1 < query->dictionary->devices.count && query->devices[device - 1];
}

const struct device *query_device(const struct query *query, int64_t device)
{
    static const struct device unknown = {.rank = RANK_NONE};

    return (size_t)device - 1 < query->dictionary->devices.count
               ? &query->dictionary->devices.items[device - 1]
               : &unknown;
}

bool query_is_narrow(const struct query *query)
{
    return query->range.start_ns != INT64_MIN || query->range.end_ns != INT64_MAX;
}

bool query_has_window(const struct query *query, const struct profile_window *window)
{
    return window->start_ns < query->range.end_ns && window->end_ns >= query->range.start_ns;
}
