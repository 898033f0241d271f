/* One TracePacket: its sequence's state, its time, and which reader takes its content. */
#include "profiler/import/perfetto/perfetto.h"

enum packet_field {
    PACKET_FTRACE = 1,
    PACKET_PROCESS_TREE = 2,
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_FLAGS = 13,
    PACKET_CONFIG = 33,
    PACKET_FTRACE_STATISTICS = 34,
    PACKET_STATISTICS = 35,
    PACKET_SYNCHRONIZATION_MARKER = 36,
    PACKET_STATE_CLEARED = 41,
    PACKET_PREVIOUS_DROPPED = 42,
    PACKET_SYSTEM_INFO = 45,
    PACKET_GPU_COUNTERS = 52,
    PACKET_RENDER_STAGE = 53,
    PACKET_CLOCK_ID = 58,
    PACKET_DEFAULTS = 59,
    PACKET_TRACK_DESCRIPTOR = 60,
    PACKET_VULKAN_CALL = 65,
    PACKET_SERVICE_EVENT = 69,
    PACKET_GPU_MEMORY = 71,
    PACKET_TRACE_UUID = 89,
    PACKET_MACHINE = 98,
    PACKET_GPU_INFO = 128,
    PACKET_GPU_FREQUENCY = 129,
};

#define FLAG_STATE_CLEARED 1

static struct sequence *find_sequence(struct perfetto *trace, uint32_t id, bool *is_new)
{
    uint64_t place = map_get(&trace->sequence_by_id, id);

    *is_new = !place;
    if (place)
        return &trace->sequences.items[place - 1];
    if (!roster_check(&trace->roster,
                      array_push(&trace->sequences, (struct sequence){.id = id}) &&
                          map_put(&trace->sequence_by_id, id, trace->sequences.count)))
        return NULL;
    return &trace->sequences.items[trace->sequences.count - 1];
}

static int64_t scale_time(uint64_t value, uint64_t unit_ns)
{
    uint64_t product;

    return __builtin_mul_overflow(value, unit_ns ? unit_ns : 1, &product)
               ? INT64_MAX
               : perfetto_signed(product);
}

static void read_snapshot(struct perfetto *trace, const struct sequence *sequence,
                          struct proto snapshot)
{
    enum {
        CLOCKS = 1,
        PRIMARY = 2
    };
    enum {
        ID = 1,
        TIMESTAMP = 2,
        IS_INCREMENTAL = 3,
        UNIT = 4
    };
    struct proto_field field;

    trace->snapshots++;
    while (proto_next(&snapshot, &field)) {
        if (field.number == PRIMARY && !trace->primary_clock)
            trace->primary_clock = (uint32_t)field.value;
        if (field.number != CLOCKS)
            continue;

        uint64_t key = clock_key(sequence->id, (uint32_t)proto_find(field.bytes, ID).value);
        uint64_t unit = proto_find(field.bytes, UNIT).value;
        int64_t time_ns = scale_time(proto_find(field.bytes, TIMESTAMP).value, unit);

        roster_check(&trace->roster,
                     array_push(&trace->clocks.readings,
                                (struct clock_reading){{time_ns, key}, trace->snapshots}) &&
                         map_put(&trace->clock_scales, key,
                                 unit << 1 | !!proto_find(field.bytes, IS_INCREMENTAL).value) &&
                         map_put(&trace->clock_values, key, (uint64_t)time_ns));
    }
}

static struct stamp make_stamp(struct perfetto *trace, const struct sequence *sequence,
                               uint32_t clock, uint64_t timestamp)
{
    clock = clock ? clock : sequence->default_clock;

    uint64_t key = clock_key(sequence->id, clock ? clock : CLOCK_ID_BOOTTIME);
    uint64_t scale = map_get(&trace->clock_scales, key);
    uint64_t *last = scale & 1 ? map_find(&trace->clock_values, key) : NULL;
    int64_t time_ns = scale_time(timestamp, scale >> 1);

    if (last) {
        time_ns = time_add((int64_t)*last, time_ns);
        *last = (uint64_t)time_ns;
    }
    /* A packet that names no clock is on the trace's own. */
    return (struct stamp){time_ns, clock ? key : 0};
}

static void read_ftrace_event(struct perfetto *trace, struct proto event)
{
    enum {
        TIMESTAMP = 1,
        THREAD = 2,
        PRINT = 3,
        GPU_FREQUENCY = 332,
        KGSL_FREQUENCY = 509
    };
    struct stamp stamp = {perfetto_signed(proto_find(event, TIMESTAMP).value), CLOCK_ID_BOOTTIME};
    int64_t tid = (int32_t)proto_find(event, THREAD).value;
    struct proto_field field;

    if (stamp.ns && (!trace->first_ftrace.ns || stamp.ns < trace->first_ftrace.ns))
        trace->first_ftrace = stamp;
    if (stamp.ns > trace->last_ftrace.ns)
        trace->last_ftrace = stamp;
    while (proto_next(&event, &field)) {
        if (field.wire != PROTO_BYTES)
            continue;

        struct proto_field first = proto_find(field.bytes, 1), second = proto_find(field.bytes, 2);

        if (field.number == PRINT)
            perfetto_read_marker(trace, stamp, tid, second.bytes);
        else if (field.number == GPU_FREQUENCY)
            perfetto_add_reading(trace, stamp, (int32_t)first.value, "sm_clock", "MHz",
                                 (double)second.value / 1000);
        else if (field.number == KGSL_FREQUENCY)
            perfetto_add_reading(trace, stamp, (int32_t)second.value, "sm_clock", "MHz",
                                 (double)first.value / 1000);
        else
            trace->other_ftrace_events++;
    }
}

static void read_ftrace(struct perfetto *trace, struct proto bundle)
{
    enum {
        EVENT = 2,
        LOST_EVENTS = 3,
        COMPACT_SCHEDULING = 4
    };
    struct proto_field field;

    while (proto_next(&bundle, &field)) {
        if (field.number == EVENT)
            read_ftrace_event(trace, field.bytes);
        trace->dropped += field.number == LOST_EVENTS && field.value;
        trace->other_ftrace_events += field.number == COMPACT_SCHEDULING;
    }
}

static void read_process_tree(struct perfetto *trace, struct proto tree)
{
    enum {
        PROCESSES = 1,
        THREADS = 2
    };
    enum {
        ID = 1,
        THREAD_NAME = 2,
        COMMAND_LINE = 3,
        THREAD_GROUP = 3
    };
    struct proto_field entry, field;

    while (proto_next(&tree, &entry)) {
        int64_t id = (int32_t)proto_find(entry.bytes, ID).value;

        if (entry.number == THREADS)
            roster_name_thread(&trace->roster, (int32_t)proto_find(entry.bytes, THREAD_GROUP).value,
                               id,
                               perfetto_string(trace, proto_find(entry.bytes, THREAD_NAME).bytes));
        while (entry.number == PROCESSES && proto_next(&entry.bytes, &field)) {
            if (field.number == COMMAND_LINE) {
                roster_name_process(&trace->roster, id, perfetto_string(trace, field.bytes));
                break;
            }
        }
    }
}

static void read_content(struct perfetto *trace, const struct packet *packet,
                         const struct proto_field *field)
{
    struct proto content = field->bytes;

    switch (field->number) {
    case PACKET_TRACK_EVENT:
        perfetto_read_track_event(trace, packet, content);
        break;
    case PACKET_RENDER_STAGE:
        perfetto_read_render_stage(trace, packet, content);
        break;
    case PACKET_GPU_COUNTERS:
        perfetto_read_counters(trace, packet, content);
        break;
    case PACKET_TRACK_DESCRIPTOR:
        perfetto_read_track(trace, content);
        break;
    case PACKET_VULKAN_CALL:
        perfetto_read_vulkan_call(trace, packet, content);
        break;
    case PACKET_FTRACE:
        read_ftrace(trace, content);
        break;
    case PACKET_PROCESS_TREE:
        read_process_tree(trace, content);
        break;
    case PACKET_GPU_INFO:
        perfetto_read_gpu_info(trace, content);
        break;
    case PACKET_GPU_FREQUENCY: /* gpu_id, kHz */
        perfetto_add_reading(trace, packet->stamp, (int32_t)proto_find(content, 1).value,
                             "sm_clock", "MHz", (double)proto_find(content, 2).value / 1000);
        break;
    case PACKET_GPU_MEMORY: /* gpu_id, pid (0 for all), size */
        if (proto_find(content, 2).value)
            trace->other_packets++;
        else
            perfetto_add_reading(trace, packet->stamp, (int32_t)proto_find(content, 1).value,
                                 "memory_used", "bytes", (double)proto_find(content, 3).value);
        break;
    case PACKET_CLOCK_SNAPSHOT:
    case PACKET_INTERNED_DATA:
    case PACKET_DEFAULTS:
    case PACKET_CONFIG:
    case PACKET_FTRACE_STATISTICS:
    case PACKET_STATISTICS:
    case PACKET_SYNCHRONIZATION_MARKER:
    case PACKET_SYSTEM_INFO:
    case PACKET_SERVICE_EVENT:
    case PACKET_TRACE_UUID:
        break;
    default:
        trace->other_packets++;
    }
}

static void read_state(struct perfetto *trace, struct sequence *sequence,
                       const struct proto_field *field)
{
    enum {
        TRACK_EVENT_DEFAULTS = 11,
        TRACK = 11
    };

    if (field->number == PACKET_INTERNED_DATA) {
        perfetto_intern(trace, sequence, field->bytes);
    } else if (field->number == PACKET_CLOCK_SNAPSHOT) {
        read_snapshot(trace, sequence, field->bytes);
    } else if (field->number == PACKET_DEFAULTS) {
        sequence->default_clock = (uint32_t)proto_find(field->bytes, PACKET_CLOCK_ID).value;
        sequence->default_track =
            proto_find(proto_find(field->bytes, TRACK_EVENT_DEFAULTS).bytes, TRACK).value;
    }
}

void perfetto_read_packet(struct perfetto *trace, struct proto bytes)
{
    struct packet packet = {0};
    struct proto_field field;
    uint64_t timestamp = 0;
    uint32_t sequence = 0, clock = 0;
    bool cleared = false, dropped = false, is_new;

    for (struct proto rest = bytes; proto_next(&rest, &field);) {
        if (field.number == PACKET_TIMESTAMP) {
            timestamp = field.value;
            packet.has_time = true;
        }
        sequence = field.number == PACKET_SEQUENCE ? (uint32_t)field.value : sequence;
        clock = field.number == PACKET_CLOCK_ID ? (uint32_t)field.value : clock;
        cleared |= (field.number == PACKET_FLAGS || field.number == PACKET_STATE_CLEARED) &&
                   (field.value & FLAG_STATE_CLEARED);
        dropped |= field.number == PACKET_PREVIOUS_DROPPED && field.value;
        trace->several_machines |= field.number == PACKET_MACHINE && field.value;
    }
    if (!(packet.sequence = find_sequence(trace, sequence, &is_new)))
        return;
    /* Every sequence's first packet carries this flag. */
    trace->dropped += dropped && !is_new;
    if (cleared)
        *packet.sequence =
            (struct sequence){.id = sequence, .generation = packet.sequence->generation + 1};
    for (struct proto rest = bytes; proto_next(&rest, &field);)
        read_state(trace, packet.sequence, &field);
    if (packet.has_time)
        packet.stamp = make_stamp(trace, packet.sequence, clock, timestamp);
    while (proto_next(&bytes, &field))
        if (field.wire == PROTO_BYTES)
            read_content(trace, &packet, &field);
}
