/* Decides what each event is, and hands it to the writer. */
#include <strings.h>

#include "profiler/import/chrome/chrome.h"
#include "util/clock.h"
#include "util/number.h"

/* A record at time 0 or before is broken if everything else comes this much later. */
#define ZERO_TIME_GAP_NS (SECOND * 60 * 60)
#define SEVERAL_PROCESSES UINT64_MAX

/* Which process launched what. */
struct owners {
    uint32_t sole;      /* if only one calls the GPU's API */
    struct map by_call; /* else by correlation */
    uint64_t ambiguous;
};

static bool is_work(uint8_t category)
{
    return category == CATEGORY_KERNEL || category == CATEGORY_COPY || category == CATEGORY_MEMSET;
}

static void note_call(struct chrome *chrome, const struct event *event)
{
    const char *name = chrome_string(chrome, event->name);
    struct call_hint hint = {event->bytes, event->shape, strstr(name, "GraphLaunch") != NULL};
    struct call call = {event->correlation, track_get(chrome, event->track)->group};

    if (!chrome->vendor)
        chrome->vendor = text_starts_with(name, "hip")  ? "AMD"
                         : text_starts_with(name, "cu") ? "NVIDIA"
                                                        : NULL;
    if (!event->correlation)
        return;
    track_group(chrome, event->track)->calls_api = true;
    chrome_check(chrome, array_push(&chrome->calls, call));
    if (hint.bytes || hint.shape || hint.is_graph)
        chrome_check(chrome, array_push(&chrome->hints, hint) &&
                                 map_put(&chrome->hint_ids, call.correlation, chrome->hints.count));
}

static void add_span(struct chrome *chrome, const struct event *event)
{
    static const uint8_t kinds[] = {
        [CATEGORY_API] = SPAN_API,
        [CATEGORY_OPERATOR] = SPAN_OPERATOR,
        [CATEGORY_ANNOTATION] = SPAN_ANNOTATION,
        [CATEGORY_STEP] = SPAN_STEP,
        [CATEGORY_PYTHON] = SPAN_PYTHON,
        [CATEGORY_OVERHEAD] = SPAN_OVERHEAD,
    };
    struct span span = {
        .start_ns = event->start_ns,
        .end_ns = event->end_ns,
        .thread = track_thread(chrome, event->track, event->category == CATEGORY_OVERHEAD),
        .name = event->name,
        .attributes = event->attributes,
        .stack = event->stack,
        .kind = kinds[event->category],
    };

    if (span.kind == SPAN_API || span.kind == SPAN_OPERATOR)
        span.correlation = event->correlation;
    if (span.kind == SPAN_API)
        note_call(chrome, event);
    writer_add_span(chrome->writer, &span);
}

static void add_on_host(struct chrome *chrome, const struct event *event)
{
    if (event->category != CATEGORY_GPU_NOTE) {
        add_span(chrome, event);
    } else if (event->end_ns >= event->start_ns) {
        writer_extend(chrome->writer, event->start_ns);
        writer_extend(chrome->writer, event->end_ns);
    }
}

void chrome_add_event(struct chrome *chrome, const struct event *event)
{
    if (event->start_ns > 0)
        chrome->first_positive_ns = min_i64(chrome->first_positive_ns, event->start_ns);
    chrome->last_ns = max_i64(chrome->last_ns, event->end_ns);
    chrome->has_known_work |= is_work(event->category);
    if (event->start_ns <= 0 || event->category == CATEGORY_UNKNOWN || is_work(event->category))
        chrome_check(chrome, array_push(&chrome->held, *event));
    else
        add_on_host(chrome, event);
}

void chrome_begin_event(struct chrome *chrome, const struct event *event)
{
    chrome->last_ns = max_i64(chrome->last_ns, event->start_ns);
    chrome_check(chrome, array_push(&track_get(chrome, event->track)->open, *event));
}

void chrome_end_event(struct chrome *chrome, const struct event *end)
{
    struct track *track = track_get(chrome, end->track);
    struct event *event;

    if (!track->open.count) {
        chrome->omitted[OMITTED_UNMATCHED_END]++;
        return;
    }
    /* The format merges the arguments of the two. */
    event = &track->open.items[--track->open.count];
    event->end_ns = end->start_ns;
    event->correlation = event->correlation ? event->correlation : end->correlation;
    event->attributes = event->attributes ? event->attributes : end->attributes;
    event->bytes = event->bytes ? event->bytes : end->bytes;
    event->shape = event->shape ? event->shape : end->shape;
    event->device = event->device >= 0 ? event->device : end->device;
    event->stream = event->stream != NUMBER_NONE ? event->stream : end->stream;
    chrome_add_event(chrome, event);
}

/* A host span that never ended lasted at least to the end of the trace. Work gets no such guess. */
static void close_open_events(struct chrome *chrome)
{
    for (uint32_t id = 1; id <= chrome->tracks.all.count; id++) {
        struct track *track = track_get(chrome, id);

        for (size_t i = 0; i < track->open.count; i++) {
            struct event *event = &track->open.items[i];

            if (is_work(event->category) || track->gpu >= 0) {
                chrome->omitted[OMITTED_UNFINISHED_WORK]++;
                continue;
            }
            if (event->category == CATEGORY_STEP) /* step figures take whole steps only */
                event->category = CATEGORY_ANNOTATION;
            event->marks_step = false;
            event->end_ns = chrome->last_ns;
            chrome_add_event(chrome, event);
            writer_add_caveat(chrome->writer, "unfinished_spans", 1,
                              "Host spans that never ended were closed at the end of the trace.");
        }
    }
}

static enum category classify_on_gpu(struct chrome *chrome, const struct event *event)
{
    const char *name = chrome_string(chrome, event->name);

    /* Beside streams, tools draw rows of modules, steps and ranges that span the same work. */
    if (track_get(chrome, event->track)->stream == NUMBER_NONE) {
        if (track_group(chrome, event->track)->has_streams) {
            chrome->omitted[OMITTED_DERIVED_ROW]++;
            return CATEGORY_GPU_NOTE;
        }
        if (!chrome->has_known_work)
            writer_add_caveat(chrome->writer, "gpu_tracks_assumed", 1,
                              "A GPU's tracks are not named as streams, so every event on them "
                              "counts as work. Annotations among them would hide idle time.");
    }
    if (chrome->has_known_work) {
        chrome->omitted[OMITTED_UNKNOWN_GPU_EVENT]++;
        return CATEGORY_GPU_NOTE;
    }
    if (strncasecmp(name, "memcpy", 6) == 0 || text_starts_with(name, "[CUDA memcpy"))
        return CATEGORY_COPY;
    if (strncasecmp(name, "memset", 6) == 0 || text_starts_with(name, "[CUDA memset"))
        return CATEGORY_MEMSET;
    return CATEGORY_KERNEL;
}

static enum category classify(struct chrome *chrome, const struct event *event)
{
    if (track_get(chrome, event->track)->gpu >= 0)
        return classify_on_gpu(chrome, event);
    if (event->marks_step)
        return CATEGORY_STEP;
    if (event->correlation)
        return CATEGORY_API;
    /* XLA's Python tracer writes "$file.py:12 function". */
    return chrome_string(chrome, event->name)[0] == '$' ? CATEGORY_PYTHON : CATEGORY_ANNOTATION;
}

static void find_owners(struct chrome *chrome, struct owners *owners)
{
    const struct tracks *tracks = &chrome->tracks;
    size_t callers = 0;

    for (size_t i = 0; i < tracks->groups.count; i++) {
        if (tracks->groups.items[i].calls_api) {
            owners->sole = callers++ ? 0 : tracks->groups.items[i].process;
        }
    }
    for (size_t i = 0; callers > 1 && i < chrome->calls.count; i++) {
        uint32_t process = tracks->groups.items[chrome->calls.items[i].group - 1].process;
        uint64_t *owner = map_slot(&owners->by_call, chrome->calls.items[i].correlation);

        if (!chrome_check(chrome, owner) || !owner)
            break;
        *owner = !*owner || *owner == process ? process : SEVERAL_PROCESSES;
    }
    array_free(&chrome->calls);
}

static int32_t device_number(const struct track *track, const struct track_group *group,
                             const struct event *event)
{
    if (event->device >= 0)
        return event->device;
    if (track->gpu >= 0)
        return track->gpu;
    return (int32_t)clamp_i64(group->pid.number, 0, INT32_MAX);
}

static int64_t stream_number(const struct track *track, const struct event *event)
{
    if (event->stream != NUMBER_NONE)
        return event->stream;
    if (track->stream != NUMBER_NONE)
        return track->stream;
    return track->tid.text ? -(int64_t)event->track : track->tid.number;
}

static void add_activity(struct chrome *chrome, struct event *event, struct owners *owners)
{
    const struct track *track = track_get(chrome, event->track);
    uint64_t owner = owners->sole ? owners->sole : map_get(&owners->by_call, event->correlation);
    uint64_t hint_id = map_get(&chrome->hint_ids, event->correlation);
    struct call_hint hint = {0};
    struct activity activity;

    if (owner == SEVERAL_PROCESSES) {
        owners->ambiguous++;
        owner = event->correlation = 0;
    } else if (hint_id) {
        hint = chrome->hints.items[hint_id - 1];
    }
    if (event->category == CATEGORY_COPY)
        copy_describe(event, chrome_string(chrome, event->name));
    activity = (struct activity){
        .start_ns = event->start_ns,
        .end_ns = event->end_ns,
        .correlation = event->correlation,
        .bytes = event->bytes ? event->bytes : hint.bytes,
        .stream = stream_number(track, event),
        .process = (uint32_t)owner,
        .device =
            track_device(chrome, device_number(track, track_group(chrome, event->track), event)),
        .name = event->name,
        .attributes = event->attributes,
        .shape = event->shape ? event->shape : hint.shape,
        .kind = event->category == CATEGORY_KERNEL ? ACTIVITY_KERNEL
                : event->category == CATEGORY_COPY ? ACTIVITY_COPY
                                                   : ACTIVITY_MEMSET,
        .direction = event->direction,
        .memory = event->memory,
        .in_graph = event->in_graph || hint.is_graph,
    };
    writer_add_activity(chrome->writer, &activity);
}

static bool has_broken_time(const struct chrome *chrome, const struct event *event)
{
    return event->start_ns <= 0 && chrome->first_positive_ns != INT64_MAX &&
           event->start_ns < chrome->first_positive_ns - ZERO_TIME_GAP_NS;
}

void chrome_settle_events(struct chrome *chrome)
{
    struct owners owners = {0};
    size_t work = 0;

    for (uint32_t id = 1; id <= chrome->tracks.all.count; id++) {
        struct track *track = track_get(chrome, id);

        track->gpu = track_gpu_number(chrome, id);
        track->stream = track_stream_number(chrome, id);
        track_group(chrome, id)->has_streams |= track->stream != NUMBER_NONE;
    }
    close_open_events(chrome);
    for (size_t i = 0; i < chrome->held.count; i++) {
        struct event event = chrome->held.items[i];

        if (has_broken_time(chrome, &event)) {
            chrome->omitted[OMITTED_ZERO_TIME]++;
            continue;
        }
        if (event.category == CATEGORY_UNKNOWN)
            event.category = (uint8_t)classify(chrome, &event);
        if (is_work(event.category))
            chrome->held.items[work++] = event;
        else
            add_on_host(chrome, &event);
    }
    find_owners(chrome, &owners);
    for (size_t i = 0; i < work; i++)
        add_activity(chrome, &chrome->held.items[i], &owners);
    if (owners.ambiguous)
        writer_add_caveat(chrome->writer, "ambiguous_launches", owners.ambiguous,
                          "Several processes in one file use the same correlation ids, so these "
                          "activities are not tied to a launch. Import a file for each process.");
    map_free(&owners.by_call);
}
