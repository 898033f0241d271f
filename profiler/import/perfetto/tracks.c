/* Tracks, and the slices that their begin and end events make. */
#include "profiler/import/perfetto/perfetto.h"

#include "util/hash.h"
#include "util/number.h"
#include "util/text.h"

#define ANCESTOR_LIMIT 32
/* A track that is no thread gets a thread of its own, so that its slices nest apart. */
#define FIRST_TRACK_THREAD (INT64_C(1) << 33)

static const struct track undescribed = {.pid = -1, .tid = -1, .gpu = -1, .multiplier = 1};

static struct track *find_track(struct perfetto *trace, uint64_t uuid)
{
    uint64_t place = map_get(&trace->track_by_uuid, uuid);

    return place && trace->tracks.items ? &trace->tracks.items[place - 1] : NULL;
}

static struct track *add_track(struct perfetto *trace, uint64_t uuid)
{
    if (!find_track(trace, uuid))
        roster_check(&trace->roster, array_push(&trace->tracks, undescribed) &&
                                         map_put(&trace->track_by_uuid, uuid, trace->tracks.count));
    return find_track(trace, uuid);
}

uint64_t perfetto_thread_track(struct perfetto *trace, int64_t pid, int64_t tid)
{
    uint64_t uuid = hash_u64(~(uint64_t)tid);
    struct track *track = add_track(trace, uuid);

    if (track) {
        track->pid = pid >= 0 ? pid : track->pid;
        track->tid = tid;
    }
    return uuid;
}

static void read_counter_track(struct perfetto *trace, struct track *track, struct proto counter)
{
    enum {
        MULTIPLIER = 4,
        IS_INCREMENTAL = 5,
        UNIT_NAME = 6
    };
    int64_t multiplier = (int64_t)proto_find(counter, MULTIPLIER).value;

    track->multiplier = multiplier ? (double)multiplier : 1;
    track->incremental = proto_find(counter, IS_INCREMENTAL).value != 0;
    track->unit = perfetto_keep(trace, proto_find(counter, UNIT_NAME).bytes);
}

void perfetto_read_track(struct perfetto *trace, struct proto descriptor)
{
    enum {
        UUID = 1,
        NAME = 2,
        PROCESS = 3,
        THREAD = 4,
        PARENT = 5,
        COUNTER = 8,
        STATIC_NAME = 10,
        GPU = 3000
    };
    enum {
        PID = 1,
        TID = 2,
        THREAD_NAME = 5,
        PROCESS_NAME = 6,
        GPU_ID = 1
    };
    struct track *track = add_track(trace, proto_find(descriptor, UUID).value);
    struct proto_field field;

    while (track && proto_next(&descriptor, &field)) {
        if (field.number == PROCESS || field.number == THREAD)
            track->pid = (int32_t)proto_find(field.bytes, PID).value;
        if (field.number == NAME || field.number == STATIC_NAME) {
            track->name = perfetto_keep(trace, field.bytes);
        } else if (field.number == PROCESS) {
            roster_name_process(
                &trace->roster, track->pid,
                perfetto_string(trace, proto_find(field.bytes, PROCESS_NAME).bytes));
        } else if (field.number == THREAD) {
            track->tid = (int32_t)proto_find(field.bytes, TID).value;
            roster_name_thread(&trace->roster, track->pid, track->tid,
                               perfetto_string(trace, proto_find(field.bytes, THREAD_NAME).bytes));
        } else if (field.number == PARENT) {
            track->parent = field.value;
        } else if (field.number == COUNTER) {
            read_counter_track(trace, track, field.bytes);
        } else if (field.number == GPU) {
            track->gpu = (int32_t)proto_find(field.bytes, GPU_ID).value;
        }
    }
}

/* The track with the process and GPU that it inherits, and a thread id. */
static struct track resolve_track(struct perfetto *trace, uint64_t uuid)
{
    const struct track *ancestor = find_track(trace, uuid);
    struct track track = ancestor ? *ancestor : undescribed;
    const char *name = intern_bytes(&trace->texts, track.name);

    for (int depth = 0; ancestor && depth < ANCESTOR_LIMIT; depth++) {
        track.pid = track.pid < 0 ? ancestor->pid : track.pid;
        track.gpu = track.gpu < 0 ? ancestor->gpu : track.gpu;
        ancestor = ancestor->parent ? find_track(trace, ancestor->parent) : NULL;
    }
    track.pid = max_i64(track.pid, 0);
    if (track.tid < 0) {
        /* Traces converted from PyTorch's JSON name their threads "thread 1234 (python)". */
        track.tid =
            text_starts_with(name, "thread ") ? strtoll(name + strlen("thread "), NULL, 10) : 0;
        if (track.tid <= 0)
            track.tid = FIRST_TRACK_THREAD + (int64_t)(hash_u64(uuid) >> 34);
        roster_name_thread(&trace->roster, track.pid, track.tid, name);
    }
    return track;
}

static int compare_in_file_order(const void *left, const void *right)
{
    const struct track_event *a = left, *b = right;

    return a->track != b->track ? COMPARE(a->track, b->track) : COMPARE(a->order, b->order);
}

static int compare_times(const void *left, const void *right)
{
    const struct track_event *a = left, *b = right;

    return a->stamp.ns != b->stamp.ns ? COMPARE(a->stamp.ns, b->stamp.ns)
                                      : COMPARE(a->order, b->order);
}

/* Converters write each slice as a begin and its end. That keeps overlapping slices apart. */
static bool written_in_pairs(const struct track_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (events[i].role == SLICE_END)
            return false;
        if (events[i].duration_ns >= 0)
            continue;
        if (++i == count || events[i].role != SLICE_END ||
            events[i].stamp.ns < events[i - 1].stamp.ns)
            return false;
    }
    return count && events[0].role != SLICE_COUNTER;
}

/* Gives one track's begins their durations. Returns the number of ends that had no begin. */
static uint64_t pair_events(struct perfetto *trace, struct track_event *events, size_t count)
{
    ARRAY_OF(size_t) open = {0};
    uint64_t stray_ends = 0;

    if (!written_in_pairs(events, count))
        qsort(events, count, sizeof(*events), compare_times);
    for (size_t i = 0; i < count; i++) {
        if (events[i].role != SLICE_END) {
            if (events[i].duration_ns < 0)
                roster_check(&trace->roster, array_push(&open, i));
        } else if (open.count) {
            struct track_event *begin = &events[open.items[--open.count]];

            if (__builtin_sub_overflow(events[i].stamp.ns, begin->stamp.ns, &begin->duration_ns))
                begin->duration_ns = INT64_MAX;
        } else {
            stray_ends++;
        }
    }
    array_free(&open);
    return stray_ends;
}

/* Slices on a track that declares a GPU are its work, unless render stages already say what ran. */
static enum slice_role role_on(const struct perfetto *trace, const struct track *track,
                               const struct track_event *event)
{
    if (event->role != SLICE_RANGE || track->gpu < 0)
        return event->role;
    return trace->stages.count || names_a_frame(intern_bytes(&trace->texts, event->name))
               ? SLICE_GPU_LABEL
               : SLICE_WORK;
}

static void write_span(struct perfetto *trace, const struct track *track,
                       const struct track_event *event, int64_t end_ns)
{
    const char *name = intern_bytes(&trace->texts, event->name);
    struct span span = {
        .start_ns = event->stamp.ns,
        .end_ns = end_ns,
        .thread = roster_thread(&trace->roster, track->pid, track->tid),
        .attributes = event->attributes,
    };

    if (event->role == SLICE_RANGE || text_starts_with(name, "ProfilerStep#")) {
        roster_add_range(&trace->roster, span, *name ? name : "(unnamed)");
        return;
    }
    span.name = writer_cstring(trace->writer, name);
    span.kind = event->kind;
    span.correlation = event->correlation;
    if (span.kind == SPAN_API && span.correlation)
        roster_check(&trace->roster,
                     map_put(&trace->pid_by_call, span.correlation, (uint64_t)track->pid + 1));
    roster_add_span(&trace->roster, &span);
}

/* PyTorch puts a GPU's streams under a process whose pid is the GPU's number. */
static void write_work(struct perfetto *trace, const struct track *track,
                       const struct track_event *event)
{
    const char *name = intern_bytes(&trace->texts, event->name);
    uint64_t pid = map_get(&trace->pid_by_call, event->correlation);
    struct activity work = {
        .start_ns = event->stamp.ns,
        .end_ns = time_add(event->stamp.ns, event->duration_ns),
        .correlation = event->correlation,
        .bytes = event->bytes,
        .stream = event->stream >= 0 ? event->stream : perfetto_stream(trace, event->track),
        .process = roster_process(&trace->roster, pid ? (int64_t)pid - 1 : track->pid),
        .device =
            roster_device(&trace->roster, event->gpu >= 0 ? event->gpu : max_i64(track->gpu, 0)),
        .name = roster_kernel_name(&trace->roster, name, strlen(name)),
        .attributes = event->attributes,
        .shape = event->shape,
        .kind = event->kind,
        .in_graph = event->in_graph,
    };

    if (work.kind == ACTIVITY_COPY) {
        work.direction = copy_direction_in(name);
        work.memory = memory_kind_in(name);
    }
    trace->has_launches |= pid != 0;
    roster_add_activity(&trace->roster, &work);
}

static void write_counter(struct perfetto *trace, struct track *track,
                          const struct track_event *event)
{
    track->total = (track->incremental ? track->total : 0) + event->value * track->multiplier;

    struct counter_sample sample = {
        .time_ns = event->stamp.ns,
        .device = track->gpu >= 0 ? roster_device(&trace->roster, track->gpu) : 0,
        .name = writer_cstring(
            trace->writer, intern_bytes(&trace->texts, track->name ? track->name : event->name)),
        .unit = writer_cstring(trace->writer, intern_bytes(&trace->texts, track->unit)),
        .value = track->total,
    };

    roster_add_counter(&trace->roster, &sample);
}

/* The host's events come first, so that GPU work finds the process that launched it. */
static void write_events(struct perfetto *trace, bool gpu_work, int64_t last_ns)
{
    uint64_t unclosed = 0, labels = 0;
    struct track track = undescribed;

    for (size_t i = 0; i < trace->events.count; i++) {
        const struct track_event *event = &trace->events.items[i];

        if (!i || event->track != event[-1].track)
            track = resolve_track(trace, event->track);

        enum slice_role role = role_on(trace, &track, event);

        if ((role == SLICE_WORK) != gpu_work || role == SLICE_END)
            continue;
        if (role == SLICE_WORK) {
            write_work(trace, &track, event);
        } else if (role == SLICE_COUNTER) {
            write_counter(trace, &track, event);
        } else if (role == SLICE_GPU_LABEL) {
            labels++;
        } else {
            unclosed += event->duration_ns < 0;
            write_span(trace, &track, event,
                       event->duration_ns < 0 ? last_ns
                                              : time_add(event->stamp.ns, event->duration_ns));
        }
    }
    roster_report_unclosed(&trace->roster, unclosed);
    roster_report_skipped(
        &trace->roster, labels,
        "labels on GPU tracks and the profiler's own markers, which are not work");
}

void perfetto_write_tracks(struct perfetto *trace)
{
    struct track_event *events = trace->events.items;
    int64_t last_ns = INT64_MIN;
    uint64_t stray_ends = 0;
    size_t count = 0;

    for (size_t i = 0; i < trace->events.count; i++) {
        if (perfetto_time(trace, events[i].stamp, &events[i].stamp.ns)) {
            last_ns = max_i64(last_ns, events[i].stamp.ns);
            events[count++] = events[i];
        }
    }
    trace->events.count = count;
    array_sort(&trace->events, compare_in_file_order);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && events[end].track == events[first].track)
            end++;
        stray_ends += pair_events(trace, events + first, end - first);
    }
    write_events(trace, false, last_ns);
    write_events(trace, true, last_ns);
    roster_report_skipped(&trace->roster, stray_ends, "ends of slices that began before the trace");
}
