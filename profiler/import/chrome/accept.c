/* Interprets parsed events by their phase. */
#include "profiler/import/chrome/batch.h"

#define KINETO_DEVICE_CPU 0

static uint32_t find_stack(struct chrome *chrome, string_id text)
{
    uint64_t *stack;

    if (!text)
        return 0;
    stack = map_slot(&chrome->stacks, text);
    if (!chrome_check(chrome, stack) || !stack)
        return 0;
    if (!*stack)
        *stack = call_stack_read(chrome->writer, chrome_string(chrome, text));
    return (uint32_t)*stack;
}

static void add_metrics(struct chrome *chrome, const struct batch *batch, size_t first,
                        const struct parsed *parsed, const string_id *ids)
{
    for (size_t i = first; i < first + parsed->metrics; i++) {
        struct kernel_metric metric = batch->metrics.items[i];

        metric.name = ids[metric.name];
        metric.kernel = parsed->event.name;
        metric.launch_number = chrome->metric_launches;
        writer_add_kernel_metric(chrome->writer, &metric);
    }
    if (!chrome->metric_launches++)
        writer_add_caveat(chrome->writer, "counters_without_times", 1,
                          "CUPTI's range profiler was on: kernels have counters but no real times. "
                          "Trace again without it to see GPU activity.");
}

static void accept_interval(struct chrome *chrome, struct parsed *parsed)
{
    struct event *event = &parsed->event;

    if (event->category == CATEGORY_SESSION || event->category == CATEGORY_METRICS)
        return;
    if (!parsed->has_start || (parsed->phase == 'X' && !parsed->has_duration) ||
        __builtin_add_overflow(event->start_ns, parsed->phase == 'X' ? parsed->duration_ns : 0,
                               &event->end_ns)) {
        chrome->omitted[OMITTED_UNREADABLE]++;
        return;
    }
    event->track = track_find(chrome, parsed->pid, parsed->tid);
    if (!event->track)
        return;
    event->stack = find_stack(chrome, parsed->call_stack);
    if (parsed->has_shape)
        event->shape = writer_shape(chrome->writer, &parsed->shape);
    chrome->complete_events += parsed->phase == 'X';
    if (parsed->phase == 'X')
        chrome_add_event(chrome, event);
    else if (parsed->phase == 'B')
        chrome_begin_event(chrome, event);
    else
        chrome_end_event(chrome, event);
}

static void accept_instant(struct chrome *chrome, struct parsed *parsed)
{
    const char *name = chrome_string(chrome, parsed->event.name);
    int64_t device = parsed->memory_device;

    if (text_starts_with(name, "Iteration Start: ") || strcmp(name, "Record Window End") == 0)
        return;
    if (!parsed->has_start) {
        chrome->omitted[OMITTED_UNREADABLE]++;
    } else if (strcmp(name, "[memory]") == 0) {
        parsed->memory.time_ns = parsed->event.start_ns;
        if (parsed->memory_device_type != KINETO_DEVICE_CPU && device >= 0 && device <= INT32_MAX)
            parsed->memory.device = track_device(chrome, (int32_t)device);
        writer_add_memory_event(chrome->writer, &parsed->memory);
    } else {
        if (strcmp(name, "[OutOfMemory]") == 0)
            writer_add_caveat(chrome->writer, "out_of_memory", 1,
                              "The job ran out of memory during the trace.");
        else
            chrome->omitted[OMITTED_INSTANT]++;
        if (parsed->event.start_ns > 0)
            writer_extend(chrome->writer, parsed->event.start_ns);
    }
}

static void accept_metadata(struct chrome *chrome, const struct parsed *parsed)
{
    const char *name = chrome_string(chrome, parsed->event.name);
    uint32_t track = track_find(chrome, parsed->pid, parsed->tid);

    if (!track)
        return;
    if (strcmp(name, "process_name") == 0)
        track_group(chrome, track)->name = parsed->given_name;
    else if (strcmp(name, "process_labels") == 0)
        track_group(chrome, track)->labels = parsed->given_name;
    else if (strcmp(name, "thread_name") == 0)
        track_get(chrome, track)->name = parsed->given_name;
}

static void accept_event(struct chrome *chrome, struct parsed *parsed)
{
    switch (parsed->phase) {
    case 'X':
    case 'B':
    case 'E':
        accept_interval(chrome, parsed);
        break;
    case 'i':
    case 'I':
    case 'R':
        accept_instant(chrome, parsed);
        break;
    case 'M':
        accept_metadata(chrome, parsed);
        break;
    case 'C':
        chrome->omitted[OMITTED_COUNTER]++;
        break;
    case '\0':
        chrome->omitted[OMITTED_UNREADABLE] += parsed->has_keys; /* XLA ends its list with {} */
        break;
    default:
        chrome->omitted[strchr("bneSTpF", parsed->phase) ? OMITTED_ASYNC : OMITTED_OTHER_PHASE]++;
    }
}

void batch_accept(struct batch *batch, struct chrome *chrome)
{
    string_id *ids = calloc((size_t)intern_count(&batch->strings) + 1, sizeof(*ids));
    size_t metric = 0;

    if (!chrome_check(chrome, ids) || !ids)
        return;
    for (uint32_t id = 1; id <= intern_count(&batch->strings); id++)
        ids[id] = writer_string(chrome->writer, intern_bytes(&batch->strings, id),
                                intern_size(&batch->strings, id));
    for (size_t i = 0; i < batch->events.count && !chrome->out_of_memory; i++) {
        struct parsed *parsed = &batch->events.items[i];

        parsed->event.name = ids[parsed->event.name];
        parsed->event.attributes = ids[parsed->event.attributes];
        parsed->pid.text = ids[parsed->pid.text];
        parsed->tid.text = ids[parsed->tid.text];
        parsed->given_name = ids[parsed->given_name];
        parsed->call_stack = ids[parsed->call_stack];
        chrome->events += parsed->phase != '\0';
        if (parsed->event.category == CATEGORY_METRICS)
            add_metrics(chrome, batch, metric, parsed, ids);
        metric += parsed->metrics;
        accept_event(chrome, parsed);
    }
    free(ids);
}
