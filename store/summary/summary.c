/* Runs one pass over a timeline, and fills the tables that need no sweep of a device. */
#include "store/summary/pass.h"
#include "util/number.h"

static bool in_range(const struct summary_options *options, int64_t start_ns, int64_t end_ns)
{
    return start_ns < options->end_ns &&
           (end_ns > options->start_ns || start_ns >= options->start_ns);
}

/*
 * A duty-cycled window also holds activities that only touch its edges. Counting those too would
 * favour long kernels, so each counts where it starts.
 */
static bool starts_observed(const struct timeline *timeline, const struct activity *activity)
{
    if (timeline->mode != PROFILE_DUTY_CYCLED)
        return true;
    for (size_t i = 0; i < timeline->coverage.count; i++) {
        const struct coverage *coverage = &timeline->coverage.items[i];

        if (coverage->device == activity->device && coverage->kind == COVERAGE_ACTIVITY &&
            activity->start_ns >= coverage->start_ns && activity->start_ns < coverage->end_ns)
            return true;
    }
    return false;
}

bool activity_in_scope(const struct pass *pass, uint32_t index)
{
    const struct activity *activity = &pass->timeline->activities.items[index];

    return in_range(pass->options, activity->start_ns, activity->end_ns) &&
           starts_observed(pass->timeline, activity) &&
           (!pass->options->only_steps || pass->activity_steps[index]);
}

static bool host_in_scope(const struct pass *pass, int64_t start_ns, int64_t end_ns)
{
    const struct summary_options *options = pass->options;
    bool chosen = !options->only_steps;

    for (size_t i = 0; i < options->only_step_count && !chosen; i++)
        chosen =
            start_ns >= options->only_steps[i].start_ns && start_ns < options->only_steps[i].end_ns;
    return chosen && in_range(options, start_ns, end_ns);
}

/* Whether this is the first activity of the innermost operator around a launch. */
static bool operator_count(struct pass *pass, uint32_t id)
{
    for (int depth = 0; id && depth < MAX_DEPTH; depth++, id = pass_span(pass, id)->parent) {
        bool first = !(pass->flags[id] & SPAN_COUNTED);

        if (pass_span(pass, id)->kind != SPAN_OPERATOR)
            continue;
        pass->flags[id] |= SPAN_COUNTED;
        return first;
    }
    return false;
}

static void launches_add(struct pass *pass)
{
    for (uint32_t i = 0; i < pass->timeline->activities.count; i++) {
        const struct activity *activity = &pass->timeline->activities.items[i];
        uint32_t launch = activity->launch;

        if (activity_in_scope(pass, i))
            pass_add(pass, TABLE_LAUNCHES,
                     &(struct launch_row){
                         activity->device, activity->name, activity->kind, host_path(pass, launch),
                         host_path(pass, pass->forwards[launch]),
                         launch ? pass_span(pass, launch)->stack : 0, 1,
                         activity->end_ns - activity->start_ns, operator_count(pass, launch)});
    }
}

static void calls_add(struct pass *pass)
{
    for (size_t i = 0; i < pass->timeline->spans.count; i++) {
        const struct span *span = &pass->timeline->spans.items[i];
        int64_t ns = span->end_ns - span->start_ns;

        if (span->kind == SPAN_API && !span->carried &&
            host_in_scope(pass, span->start_ns, span->end_ns))
            pass_add(pass, TABLE_CALLS,
                     &(struct call_row){pass_thread(pass, span->thread)->process, span->name, 1, ns,
                                        ns});
    }
}

static void memory_add(struct pass *pass)
{
    for (size_t i = 0; i < pass->timeline->memory_events.count; i++) {
        const struct memory_event *event = &pass->timeline->memory_events.items[i];
        int64_t bytes = max_i64(event->bytes, -INT64_MAX);

        if (host_in_scope(pass, event->time_ns, event->time_ns))
            pass_add(pass, TABLE_MEMORY,
                     &(struct memory_row){event->device, bytes > 0, max_i64(bytes, 0), bytes < 0,
                                          max_i64(-bytes, 0), event->allocated_bytes,
                                          event->reserved_bytes});
    }
}

static void devices_add(struct pass *pass)
{
    size_t count = pass->timeline->dictionary->devices.count;
    struct ids *owned = calloc(count + 1, sizeof(*owned));

    if (!pass_check(pass, owned))
        return;
    for (uint32_t i = 0; i < pass->timeline->activities.count; i++) {
        uint32_t device = pass->timeline->activities.items[i].device;

        if (device - 1 < count)
            pass_check(pass, array_push(&owned[device - 1], i));
    }
    for (uint32_t device = 1; device <= count; device++) {
        if (!pass->failed)
            device_summarise(pass, device, &owned[device - 1]);
        array_free(&owned[device - 1]);
    }
    free(owned);
}

int summary_compute(struct summary *summary, const struct timeline *timeline,
                    const struct summary_options *options, struct error *error)
{
    static void (*const stages[])(struct pass *) = {host_index,   steps_find, devices_add,
                                                    launches_add, calls_add,  memory_add};
    struct pass pass = {.summary = summary, .timeline = timeline, .options = options};

    pass_check(&pass, name_cache_init(&pass.names, timeline->dictionary));
    for (size_t i = 0; i < COUNT_OF(stages) && !pass.failed; i++)
        stages[i](&pass);
    host_free(&pass);
    name_cache_free(&pass.names);
    array_free(&pass.steps);
    free(pass.activity_steps);
    return pass.failed ? error_no_memory(error) : 0;
}
