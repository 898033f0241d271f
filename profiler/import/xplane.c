/* XLA's XSpace, the xplane.pb of JAX and TensorFlow: planes of lines of events. */
#include <inttypes.h>

#include "profiler/import/format.h"
#include "profiler/import/reader/protobuf.h"
#include "profiler/import/reader/roster.h"

/* Protobuf's own limit for one message. */
#define SPACE_LIMIT ((size_t)2 << 30)
/* A line's time is either an epoch time, or counts from the profile's start. */
#define EARLIEST_EPOCH_NS INT64_C(100000000000000000)
/* A space is one process, and does not name it. */
#define PID 0

enum {
    SPACE_PLANES = 1,
    SPACE_ERRORS = 2,
    SPACE_WARNINGS = 3,
    SPACE_HOSTS = 4
};
enum {
    PLANE_ID = 1,
    PLANE_NAME = 2,
    PLANE_LINES = 3,
    PLANE_EVENT_TYPES = 4,
    PLANE_STAT_TYPES = 5,
    PLANE_STATS = 6
};
enum {
    LINE_ID = 1,
    LINE_NAME = 2,
    LINE_START = 3,
    LINE_EVENTS = 4
};
enum {
    EVENT_TYPE = 1,
    EVENT_OFFSET = 2,
    EVENT_DURATION = 3,
    EVENT_STATS = 4,
    EVENT_OCCURRENCES = 5
};
enum {
    STAT_TYPE = 1,
    STAT_UNSIGNED = 3,
    STAT_SIGNED = 4,
    STAT_STRING = 5,
    STAT_REFERENCE = 7
};
enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    TYPE_NAME = 2
};

enum stat {
    CORRELATION,
    KERNEL_DETAILS,
    COPY_DETAILS,
    MEMSET_DETAILS,
    GRAPH,
    TF_OPERATION,
    HLO_OPERATION,
    HLO_MODULE,
    STEP_NUMBER,
    ALLOCATOR,
    ALLOCATION_BYTES,
    BYTES_ALLOCATED,
    BYTES_RESERVED,
    VENDOR,
    DEVICE_NAME,
    CLOCK_KHZ,
    CORES,
    MEMORY_BYTES,
    COMPUTE_MAJOR,
    COMPUTE_MINOR,
    PROFILE_START,
    STAT_COUNT,
};

static const char *const stat_names[STAT_COUNT] = {
    "correlation_id",
    "kernel_details",
    "memcpy_details",
    "memset_details",
    "cuda_graph_id",
    "tf_op",
    "hlo_op",
    "hlo_module",
    "step_num",
    "allocator_name",
    "allocation_bytes",
    "bytes_allocated",
    "bytes_reserved",
    "device_vendor",
    "gpu_device_name",
    "clock_rate",
    "core_count",
    "memory_size",
    "compute_cap_major",
    "compute_cap_minor",
    "profile_start_time",
};

struct stats {
    uint32_t present; /* a bit for each enum stat */
    int64_t numbers[STAT_COUNT];
    const char *texts[STAT_COUNT];
};

struct event {
    const char *name;
    int64_t start_ns, end_ns;
    struct stats stats;
};

struct space {
    struct writer *writer;
    struct roster roster;
    struct intern texts;
    struct map event_names, stat_names, stat_kinds; /* the current plane's */
    struct text scratch;
    int64_t wall_zero_ns;
    uint64_t derived, timeless;
    bool epoch_times, cut;
};

static uint32_t keep(struct space *space, struct proto bytes)
{
    uint32_t place =
        proto_size(bytes) ? intern_add(&space->texts, bytes.next, proto_size(bytes)) : 0;

    roster_check(&space->roster, place || !proto_size(bytes));
    return place;
}

static const char *string_of(struct space *space, struct proto bytes)
{
    return intern_bytes(&space->texts, keep(space, bytes));
}

/* In a file cut short, the last field at each level is incomplete. */
static bool next_part(struct space *space, struct proto *message, struct proto_field *field)
{
    bool cut = false;

    return proto_next_partial(message, field, space->cut ? &cut : NULL);
}

static void read_types(struct space *space, struct proto plane)
{
    struct proto_field entry;

    map_free(&space->event_names);
    map_free(&space->stat_names);
    map_free(&space->stat_kinds);
    while (proto_next(&plane, &entry)) {
        if (entry.number != PLANE_EVENT_TYPES && entry.number != PLANE_STAT_TYPES)
            continue;

        uint64_t id = proto_find(entry.bytes, ENTRY_KEY).value;
        struct proto name = proto_find(proto_find(entry.bytes, ENTRY_VALUE).bytes, TYPE_NAME).bytes;
        bool is_stat = entry.number == PLANE_STAT_TYPES;

        roster_check(&space->roster, map_put(is_stat ? &space->stat_names : &space->event_names, id,
                                             keep(space, name)));
        for (uint64_t stat = 0; is_stat && stat < STAT_COUNT; stat++)
            if (proto_equals(name, stat_names[stat]))
                roster_check(&space->roster, map_put(&space->stat_kinds, id, stat + 1));
    }
}

static void read_stats(struct space *space, struct proto owner, uint32_t number,
                       struct stats *stats)
{
    struct proto_field stat, field;

    *stats = (struct stats){0};
    for (int i = 0; i < STAT_COUNT; i++)
        stats->texts[i] = "";
    while (proto_next(&owner, &stat)) {
        uint64_t kind = stat.number == number
                            ? map_get(&space->stat_kinds, proto_find(stat.bytes, STAT_TYPE).value)
                            : 0;

        while (kind && proto_next(&stat.bytes, &field)) {
            stats->present |= 1U << (kind - 1);
            if (field.number == STAT_UNSIGNED || field.number == STAT_SIGNED)
                stats->numbers[kind - 1] = (int64_t)field.value;
            else if (field.number == STAT_STRING)
                stats->texts[kind - 1] = string_of(space, field.bytes);
            else if (field.number == STAT_REFERENCE)
                stats->texts[kind - 1] =
                    intern_bytes(&space->texts, (uint32_t)map_get(&space->stat_names, field.value));
        }
    }
}

static bool has(const struct event *event, enum stat stat)
{
    return event->stats.present >> stat & 1;
}

static void write_work(struct space *space, const struct event *event, int64_t number,
                       int64_t stream)
{
    const char *copy = event->stats.texts[COPY_DETAILS];
    struct activity work = {
        .start_ns = event->start_ns,
        .end_ns = event->end_ns,
        .correlation = (uint64_t)event->stats.numbers[CORRELATION],
        .stream = stream,
        .process = roster_process(&space->roster, PID),
        .device = roster_device(&space->roster, number),
        .name = roster_kernel_name(&space->roster, event->name, strlen(event->name)),
        .in_graph = event->stats.numbers[GRAPH] != 0,
    };

    if (has(event, KERNEL_DETAILS)) {
        struct launch_shape shape = xla_shape_in(event->stats.texts[KERNEL_DETAILS]);

        work.shape = shape.grid[0] ? writer_shape(space->writer, &shape) : 0;
    } else if (has(event, COPY_DETAILS) || text_starts_with(event->name, "Memcpy")) {
        work.kind = ACTIVITY_COPY;
        work.bytes = xla_bytes_in(copy);
        work.direction = copy_direction_in(event->name);
        work.memory = memory_kind_in(copy);
    } else if (has(event, MEMSET_DETAILS) || text_starts_with(event->name, "Memset")) {
        work.kind = ACTIVITY_MEMSET;
        work.bytes = xla_bytes_in(event->stats.texts[MEMSET_DETAILS]);
    } else if (text_ends_with(event->name, "Synchronize") ||
               text_ends_with(event->name, "WaitEvent")) {
        space->derived++;
        return;
    } else if (work.in_graph) {
        work.kind = ACTIVITY_GRAPH;
    }
    roster_add_activity(&space->roster, &work);
}

static void write_allocation(struct space *space, const struct event *event)
{
    const char *allocator = event->stats.texts[ALLOCATOR];
    int64_t bytes = event->stats.numbers[ALLOCATION_BYTES] & INT64_MAX;
    struct memory_event memory = {
        .time_ns = event->start_ns,
        .bytes = strcmp(event->name, "MemoryAllocation") == 0 ? bytes : -bytes,
        .allocated_bytes = event->stats.numbers[BYTES_ALLOCATED],
        .reserved_bytes = event->stats.numbers[BYTES_RESERVED],
    };

    if (text_starts_with(allocator, "GPU_") && allocator[4] >= '0' && allocator[4] <= '9')
        memory.device = roster_device(&space->roster, strtol(allocator + 4, NULL, 10));
    roster_add_memory_event(&space->roster, &memory);
}

/* XLA notes the operation on each launch. Spans around the call give it the place of an operator.
 */
static void write_operation(struct space *space, const struct event *event, struct span span)
{
    const char *operation = event->stats.texts[HLO_OPERATION];

    span.kind = SPAN_ANNOTATION;
    if ((span.name = writer_cstring(space->writer, event->stats.texts[HLO_MODULE])))
        roster_add_span(&space->roster, &span);
    span.kind = SPAN_OPERATOR;
    if ((span.name = writer_cstring(space->writer,
                                    *operation ? operation : event->stats.texts[TF_OPERATION])))
        roster_add_span(&space->roster, &span);
}

static void write_span(struct space *space, const struct event *event, int64_t tid)
{
    struct span span = {.start_ns = event->start_ns,
                        .end_ns = event->end_ns,
                        .thread = roster_thread(&space->roster, PID, tid),
                        .kind = SPAN_ANNOTATION};
    const char *name = event->name, *colon = strchr(name, ':'), *function = strchr(name, ' ');

    text_truncate(&space->scratch, 0);
    if (has(event, CORRELATION)) {
        write_operation(space, event, span);
        span.kind = SPAN_API;
        span.correlation = (uint64_t)event->stats.numbers[CORRELATION];
    } else if (has(event, STEP_NUMBER)) {
        span.kind = SPAN_STEP;
        text_printf(&space->scratch, "%s#%" PRId64, name, event->stats.numbers[STEP_NUMBER]);
    } else if (name[0] == '$') {
        /* "$train.py:12 step" becomes "train.py(12): step". */
        span.kind = SPAN_PYTHON;
        name++;
        if (colon && function && colon < function)
            text_printf(&space->scratch, "%.*s(%.*s):%s", (int)(colon - name), name,
                        (int)(function - colon - 1), colon + 1, function);
    }
    span.name = writer_cstring(space->writer, space->scratch.size ? space->scratch.bytes : name);
    roster_add_span(&space->roster, &span);
}

/* `device` is -1 on the host. */
static void read_line(struct space *space, struct proto line, int64_t device, bool is_tpu)
{
    struct proto_field field;
    const char *name = string_of(space, proto_find(line, LINE_NAME).bytes);
    int64_t id = (int64_t)proto_find(line, LINE_ID).value;
    int64_t origin_ns = (int64_t)proto_find(line, LINE_START).value;
    /* A device's other lines repeat its work by operation, module and step. */
    bool is_work =
        is_tpu ? strcmp(name, "XLA Ops") == 0 : !*name || text_starts_with(name, "Stream");

    space->epoch_times |= origin_ns > EARLIEST_EPOCH_NS;
    if (device < 0)
        roster_name_thread(&space->roster, PID, id, name);
    while (proto_next(&line, &field)) {
        if (field.number != LINE_EVENTS)
            continue;

        int64_t offset_ps = (int64_t)proto_find(field.bytes, EVENT_OFFSET).value;
        int64_t end_ps =
            time_add(offset_ps, (int64_t)proto_find(field.bytes, EVENT_DURATION).value);
        uint64_t type = proto_find(field.bytes, EVENT_TYPE).value;
        struct event event = {
            .name = intern_bytes(&space->texts, (uint32_t)map_get(&space->event_names, type)),
            .start_ns = time_add(origin_ns, offset_ps / 1000),
            .end_ns = time_add(origin_ns, end_ps / 1000)};

        read_stats(space, field.bytes, EVENT_STATS, &event.stats);
        if (proto_find(field.bytes, EVENT_OCCURRENCES).number)
            space->timeless++;
        else if (device >= 0 && !is_work)
            space->derived++;
        else if (device >= 0)
            write_work(space, &event, device, id);
        else if (has(&event, ALLOCATOR) && has(&event, ALLOCATION_BYTES))
            write_allocation(space, &event);
        else
            write_span(space, &event, id);
    }
}

static void describe_device(struct space *space, int64_t number, const struct stats *stats)
{
    struct device *device = roster_describe_device(&space->roster, number);

    device->name = writer_cstring(space->writer, stats->texts[DEVICE_NAME]);
    device->vendor = writer_cstring(space->writer, stats->texts[VENDOR]);
    device->clock_khz = (int32_t)stats->numbers[CLOCK_KHZ];
    device->multiprocessors = (int32_t)stats->numbers[CORES];
    device->memory_bytes = stats->numbers[MEMORY_BYTES];
    device->compute_major = (int32_t)stats->numbers[COMPUTE_MAJOR];
    device->compute_minor = (int32_t)stats->numbers[COMPUTE_MINOR];
}

static void read_plane(struct space *space, struct proto plane)
{
    const char *name = string_of(space, proto_find(plane, PLANE_NAME).bytes);
    bool is_tpu = text_starts_with(name, "/device:TPU:");
    int64_t device = is_tpu || text_starts_with(name, "/device:GPU:")
                         ? strtol(name + strlen("/device:GPU:"), NULL, 10) & INT32_MAX
                         : -1;
    struct proto_field field;
    struct stats stats;

    read_types(space, plane);
    read_stats(space, plane, PLANE_STATS, &stats);
    if (stats.numbers[PROFILE_START] > 0)
        space->wall_zero_ns = stats.numbers[PROFILE_START];
    if (device >= 0)
        describe_device(space, device, &stats);
    while (next_part(space, &plane, &field))
        if (field.number == PLANE_LINES)
            read_line(space, field.bytes, device, is_tpu);
}

static int read_fields(struct space *space, const struct text *content, struct error *error)
{
    bool malformed = false, header_cut = false;
    struct proto rest = proto_of(content->bytes, content->size, &header_cut);
    struct proto_field field;
    size_t offset = 0;

    for (; proto_next_partial(&rest, &field, &space->cut);
         offset = content->size - proto_size(rest)) {
        field.bytes.malformed = space->cut ? NULL : &malformed;
        if (field.number == SPACE_PLANES)
            read_plane(space, field.bytes);
        else if (field.number == SPACE_HOSTS && !space->cut)
            space->roster.host = writer_cstring(space->writer, string_of(space, field.bytes));
        else if (field.number == SPACE_ERRORS || field.number == SPACE_WARNINGS)
            writer_add_caveat(space->writer, "profiler_warning", 1, "XLA's profiler said: %.300s",
                              string_of(space, field.bytes));
        if (malformed)
            break;
    }
    /* A field's tag and length take at most 11 bytes. */
    if (malformed || (header_cut && content->size - offset > 11))
        return error_set(error, ERROR_INVALID, "the plane at byte %zu is not valid protobuf",
                         offset);
    space->cut |= header_cut;
    return 0;
}

static int read_space(struct input *input, struct writer *writer, struct error *error)
{
    struct space space = {.writer = writer, .roster = {.writer = writer}};
    struct text content = {0};
    int result = input_read_all(input, &content, SPACE_LIMIT, error);

    if (!result)
        result = read_fields(&space, &content, error);
    if (space.cut)
        input_report_cut(input, writer);
    if (space.epoch_times || space.wall_zero_ns)
        writer_set_wall_zero(writer, space.epoch_times ? 0 : space.wall_zero_ns);
    roster_report_skipped(
        &space.roster, space.derived,
        "a device's sync records, and its lines that repeat its work by operation or step");
    roster_report_skipped(&space.roster, space.timeless,
                          "events that have a count instead of a time");
    roster_report_limits(&space.roster,
                         "XLA's profile has no stall samples or tensor shapes. Its operators are "
                         "HLO operations, and cover only their launch calls.");
    text_free(&content);
    text_free(&space.scratch);
    intern_free(&space.texts);
    map_free(&space.event_names);
    map_free(&space.stat_names);
    map_free(&space.stat_kinds);
    return roster_finish(&space.roster, result, error);
}

/* The first plane starts with an optional id, then a name such as "/host:CPU". */
static bool detect(const char *head, size_t size)
{
    struct proto rest = proto_of(head, size, NULL);
    struct proto_field plane, field = {0};
    bool cut = false;

    if (!proto_next_partial(&rest, &plane, &cut) || plane.number != SPACE_PLANES ||
        !proto_next(&plane.bytes, &field))
        return false;
    if (field.number == PLANE_ID && field.wire == PROTO_VARINT && !proto_next(&plane.bytes, &field))
        return false;
    for (size_t i = 0; i < proto_size(field.bytes); i++)
        if (field.bytes.next[i] < ' ' || field.bytes.next[i] > '~')
            return false;
    return field.number == PLANE_NAME && proto_size(field.bytes) > 3;
}

const struct import_format xplane_format = {
    .name = "xplane",
    .description = "XLA xplane.pb",
    .detect = detect,
    .read = read_space,
};
