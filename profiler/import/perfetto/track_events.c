/* Gathers TrackEvents and the other packets that describe slices on a thread. */
#include "profiler/import/perfetto/perfetto.h"
#include "profiler/import/reader/attributes.h"

enum event_field {
    EVENT_CATEGORY_IDS = 3,
    EVENT_ANNOTATIONS = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11,
    EVENT_CATEGORIES = 22,
    EVENT_NAME = 23,
    EVENT_INTEGER_VALUE = 30,
    EVENT_DOUBLE_VALUE = 44,
    EVENT_CORRELATION = 52,
    EVENT_GPU_CORRELATION = 3000,
    EVENT_GPU_API = 3001,
};

enum {
    TYPE_BEGIN = 1,
    TYPE_END = 2,
    TYPE_INSTANT = 3,
    TYPE_COUNTER = 4
};

/* The categories of PyTorch's profiler, old and new, and of rocprofv3. */
static const struct {
    const char *name;
    uint8_t role, kind;
} categories[] = {
    {"kernel", SLICE_WORK, ACTIVITY_KERNEL},
    {"Kernel", SLICE_WORK, ACTIVITY_KERNEL},
    {"kernel_dispatch", SLICE_WORK, ACTIVITY_KERNEL},
    {"gpu_memcpy", SLICE_WORK, ACTIVITY_COPY},
    {"Memcpy", SLICE_WORK, ACTIVITY_COPY},
    {"memory_copy", SLICE_WORK, ACTIVITY_COPY},
    {"gpu_memset", SLICE_WORK, ACTIVITY_MEMSET},
    {"Memset", SLICE_WORK, ACTIVITY_MEMSET},
    {"gpu_user_annotation", SLICE_GPU_LABEL, 0},
    {"cuda_sync", SLICE_GPU_LABEL, 0},
    {"Trace", SLICE_GPU_LABEL, 0},
    {"cuda_runtime", SLICE_SPAN, SPAN_API},
    {"cuda_driver", SLICE_SPAN, SPAN_API},
    {"xpu_runtime", SLICE_SPAN, SPAN_API},
    {"Runtime", SLICE_SPAN, SPAN_API},
    {"hip_api", SLICE_SPAN, SPAN_API},
    {"hsa_api", SLICE_SPAN, SPAN_API},
    {"rccl_api", SLICE_SPAN, SPAN_API},
    {"cpu_op", SLICE_SPAN, SPAN_OPERATOR},
    {"Operator", SLICE_SPAN, SPAN_OPERATOR},
    {"python_function", SLICE_SPAN, SPAN_PYTHON},
    {"overhead", SLICE_SPAN, SPAN_OVERHEAD},
};

/* An event with what only its reading needs. */
struct draft {
    struct track_event event;
    struct launch_shape shape;
    struct attributes attributes;
    uint64_t sequence_number; /* plus 1 */
    int64_t source_agent, destination_agent;
};

static void apply_category(struct track_event *event, struct proto name)
{
    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        if (proto_equals(name, categories[i].name)) {
            event->role = categories[i].role;
            event->kind = categories[i].kind;
        }
    }
}

/* Reads the next whole number in a text such as "[288, 1, 1]" or "Agent-2". */
static bool next_number(struct proto *text, uint64_t *number)
{
    while (text->next != text->end && (*text->next < '0' || *text->next > '9'))
        text->next++;
    if (text->next == text->end)
        return false;
    for (*number = 0; text->next != text->end && *text->next >= '0' && *text->next <= '9';)
        *number = *number * 10 + (*text->next++ - '0');
    return true;
}

static void read_axes(struct proto text, struct proto annotation, uint32_t axes[3])
{
    enum {
        INTEGER = 4,
        UNSIGNED = 3,
        ARRAY_ITEM = 12
    };
    struct proto_field item;
    uint64_t size;
    int axis = 0;

    while (axis < 3 && next_number(&text, &size))
        axes[axis++] = (uint32_t)size;
    while (axis < 3 && proto_next(&annotation, &item))
        if (item.number == ARRAY_ITEM)
            axes[axis++] = (uint32_t)(proto_find(item.bytes, INTEGER).value |
                                      proto_find(item.bytes, UNSIGNED).value);
}

static void apply_number(struct draft *draft, struct proto name, uint64_t number)
{
    struct track_event *event = &draft->event;

    if (proto_equals(name, "correlation") || proto_equals(name, "corr_id"))
        event->correlation = number;
    else if (proto_equals(name, "device") || proto_equals(name, "agent"))
        event->gpu = (int32_t)number;
    else if (proto_equals(name, "stream") || proto_equals(name, "queue"))
        event->stream = (int64_t)number;
    else if (proto_equals(name, "bytes") || proto_equals(name, "copy_bytes"))
        event->bytes = number;
    else if (proto_equals(name, "graph id"))
        event->in_graph = number != 0;
    else if (proto_equals(name, "Sequence number"))
        draft->sequence_number = number + 1;
    else if (proto_equals(name, "registers per thread"))
        draft->shape.registers = (uint32_t)number;
    else if (proto_equals(name, "shared memory"))
        draft->shape.shared_bytes = (uint32_t)number;
    else if (proto_equals(name, "src_agent"))
        draft->source_agent = (int32_t)number;
    else if (proto_equals(name, "dst_agent"))
        draft->destination_agent = (int32_t)number;
}

static void read_annotation(struct perfetto *trace, const struct sequence *sequence,
                            struct draft *draft, struct proto annotation)
{
    enum {
        NAME_ID = 1,
        UNSIGNED = 3,
        INTEGER = 4,
        STRING = 6,
        JSON = 9,
        NAME = 10,
        STRING_ID = 17
    };
    struct proto name = {0}, text = {0};
    struct proto_field field;
    uint64_t number = 0;
    bool is_number = false, is_json = false;

    for (struct proto rest = annotation; proto_next(&rest, &field);) {
        if (field.number == NAME)
            name = field.bytes;
        else if (field.number == NAME_ID)
            name = perfetto_lookup_name(trace, sequence, INTERNED_ANNOTATION_NAMES, field.value);
        else if (field.number == STRING || field.number == JSON)
            text = field.bytes;
        else if (field.number == STRING_ID)
            text = perfetto_lookup_name(trace, sequence, INTERNED_ANNOTATION_STRINGS, field.value);
        else if (field.number == UNSIGNED || field.number == INTEGER)
            number = field.value;
        is_number |= field.number == UNSIGNED || field.number == INTEGER;
        is_json |= field.number == JSON;
    }
    if (proto_equals(name, "grid") || proto_equals(name, "block")) {
        read_axes(text, annotation,
                  proto_equals(name, "grid") ? draft->shape.grid : draft->shape.block);
        return;
    }
    if (is_number)
        attributes_add_integer(&draft->attributes, (const char *)name.next, proto_size(name),
                               (int64_t)number);
    else if (proto_size(text))
        attributes_add_text(&draft->attributes, (const char *)name.next, proto_size(name),
                            (const char *)text.next, proto_size(text), is_json);
    if (is_number || next_number(&text, &number))
        apply_number(draft, name, number);
}

/* The event launched these render stages: they take its correlation. */
static void read_submissions(struct perfetto *trace, struct track_event *event,
                             struct proto correlation)
{
    enum {
        SUBMITTED = 1
    };
    struct proto_field field;
    uint64_t id;

    event->role = SLICE_SPAN;
    event->kind = SPAN_API;
    event->correlation = CORRELATION_OF_EVENT | event->order;
    while (proto_next(&correlation, &field))
        while (field.number == SUBMITTED && proto_next_repeated(&field, &id))
            roster_check(&trace->roster, map_put(&trace->call_by_stage, id, event->correlation));
}

static struct track_event new_event(const struct perfetto *trace, struct stamp stamp,
                                    uint64_t track)
{
    return (struct track_event){.stamp = stamp,
                                .track = track,
                                .duration_ns = -1,
                                .gpu = -1,
                                .stream = -1,
                                .order = trace->events.count};
}

static void read_field(struct perfetto *trace, const struct sequence *sequence, struct draft *draft,
                       struct proto_field *field)
{
    struct track_event *event = &draft->event;
    uint64_t id;

    switch (field->number) {
    case EVENT_CATEGORY_IDS:
        while (proto_next_repeated(field, &id))
            apply_category(event, perfetto_lookup_name(trace, sequence, INTERNED_CATEGORIES, id));
        break;
    case EVENT_CATEGORIES:
        apply_category(event, field->bytes);
        break;
    case EVENT_ANNOTATIONS:
        read_annotation(trace, sequence, draft, field->bytes);
        break;
    case EVENT_NAME:
        event->name = perfetto_keep(trace, field->bytes);
        break;
    case EVENT_NAME_ID:
        event->name = perfetto_keep(
            trace, perfetto_lookup_name(trace, sequence, INTERNED_EVENT_NAMES, field->value));
        trace->unnamed += !event->name;
        break;
    case EVENT_TRACK:
        event->track = field->value;
        break;
    case EVENT_INTEGER_VALUE:
        event->value = (double)(int64_t)field->value;
        break;
    case EVENT_DOUBLE_VALUE:
        event->value = proto_double(field);
        break;
    case EVENT_CORRELATION:
        event->correlation = event->correlation ? event->correlation : field->value;
        break;
    case EVENT_GPU_API:
        event->role = SLICE_SPAN;
        event->kind = SPAN_API;
        break;
    default:
        break;
    }
}

void perfetto_read_track_event(struct perfetto *trace, const struct packet *packet,
                               struct proto bytes)
{
    const struct sequence *sequence = packet->sequence;
    uint64_t track = sequence->default_track ? sequence->default_track : ~(uint64_t)sequence->id;
    struct draft draft = {.event = new_event(trace, packet->stamp, track),
                          .source_agent = -1,
                          .destination_agent = -1};
    struct track_event *event = &draft.event;
    struct proto_field field, submissions = {0};
    uint64_t type = 0;

    while (proto_next(&bytes, &field)) {
        type = field.number == EVENT_TYPE ? field.value : type;
        submissions = field.number == EVENT_GPU_CORRELATION ? field : submissions;
        read_field(trace, sequence, &draft, &field);
    }
    event->attributes = attributes_finish(&draft.attributes, trace->writer,
                                          intern_bytes(&trace->texts, event->name));
    if (!packet->has_time || type < TYPE_BEGIN || type > TYPE_COUNTER) {
        trace->legacy_events++;
        return;
    }
    if (submissions.number)
        read_submissions(trace, event, submissions.bytes);
    if (event->role == SLICE_SPAN && event->kind != SPAN_API)
        event->correlation = draft.sequence_number;
    if (event->role == SLICE_WORK && event->gpu < 0)
        event->gpu =
            copy_direction_in(intern_bytes(&trace->texts, event->name)) == COPY_HOST_TO_DEVICE
                ? draft.destination_agent
                : draft.source_agent;
    if (draft.shape.grid[0])
        event->shape = writer_shape(trace->writer, &draft.shape);
    if (type == TYPE_END || type == TYPE_COUNTER)
        event->role = type == TYPE_END ? SLICE_END : SLICE_COUNTER;
    if (type == TYPE_INSTANT || type == TYPE_COUNTER)
        event->duration_ns = 0;
    roster_check(&trace->roster, array_push(&trace->events, *event));
}

void perfetto_read_vulkan_call(struct perfetto *trace, const struct packet *packet,
                               struct proto call)
{
    enum {
        QUEUE_SUBMIT = 2
    };
    enum {
        DURATION = 1,
        PID = 2,
        TID = 3,
        SUBMISSION = 6
    };
    static const char name[] = "vkQueueSubmit";
    struct proto_field submit = proto_find(call, QUEUE_SUBMIT);

    if (!submit.number) {
        trace->other_packets++;
        return;
    }

    uint64_t track = perfetto_thread_track(trace, (int32_t)proto_find(submit.bytes, PID).value,
                                           (int32_t)proto_find(submit.bytes, TID).value);
    struct track_event event = new_event(trace, packet->stamp, track);

    event.role = SLICE_SPAN;
    event.kind = SPAN_API;
    event.name = perfetto_keep(trace, proto_of(name, strlen(name), NULL));
    event.duration_ns = perfetto_signed(proto_find(submit.bytes, DURATION).value);
    event.correlation =
        CORRELATION_OF_SUBMISSION | (uint32_t)proto_find(submit.bytes, SUBMISSION).value;
    roster_check(&trace->roster, array_push(&trace->events, event));
}

void perfetto_read_marker(struct perfetto *trace, struct stamp stamp, int64_t tid,
                          struct proto line)
{
    size_t size = proto_size(line);
    uint8_t type =
        size == 1 || (size > 1 && (line.next[1] == '|' || line.next[1] == '\n')) ? line.next[0] : 0;
    uint64_t pid = 0;

    if (type != 'E' && (type != 'B' || !next_number(&line, &pid))) {
        trace->other_ftrace_events++;
        return;
    }

    struct track_event event =
        new_event(trace, stamp, perfetto_thread_track(trace, type == 'B' ? (int32_t)pid : -1, tid));

    if (type == 'B') {
        line.next += line.next != line.end;
        line.end -= line.next != line.end && line.end[-1] == '\n';
        event.name = perfetto_keep(trace, line);
    }
    event.role = type == 'B' ? SLICE_RANGE : SLICE_END;
    roster_check(&trace->roster, array_push(&trace->events, event));
}
