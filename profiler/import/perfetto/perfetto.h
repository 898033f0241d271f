/*
 * What the parts of the Perfetto importer share. Packets are in no order of time, and a clock or a
 * track may be described after its use, so events are gathered first and written at the end.
 */
#pragma once

#include "profiler/import/perfetto/clocks.h"
#include "profiler/import/reader/protobuf.h"
#include "profiler/import/reader/roster.h"
#include "util/text.h"

/* Tables of InternedData, by field number. */
enum interned_table {
    INTERNED_CATEGORIES = 1,
    INTERNED_EVENT_NAMES = 2,
    INTERNED_ANNOTATION_NAMES = 3,
    INTERNED_GRAPHICS_CONTEXTS = 23,
    INTERNED_GPU_SPECIFICATIONS = 24,
    INTERNED_ANNOTATION_STRINGS = 29,
    INTERNED_COUNTER_DESCRIPTORS = 47,
    INTERNED_COMPUTE_KERNELS = 1000,
    INTERNED_COMPUTE_ARGUMENT_NAMES = 1001,
};

/* One writer's stream of packets, with its own interned ids and defaults. */
struct sequence {
    uint32_t id, generation, default_clock;
    uint64_t default_track;
};

struct packet {
    struct sequence *sequence;
    struct stamp stamp;
    bool has_time;
};

enum stage_role {
    STAGE_WORK,
    STAGE_FRAME, /* brackets a frame's work, idle time included */
    STAGE_LABEL, /* a range that the program named */
};

struct stage {
    struct activity activity; /* lacking times, process and correlation */
    struct stamp stamp;
    int64_t duration_ns, pid, gpu;
    uint64_t event_id, submission;
    enum stage_role role;
};

enum slice_role {
    SLICE_RANGE,
    SLICE_SPAN,
    SLICE_WORK,
    SLICE_GPU_LABEL, /* on a GPU's track, but not work */
    SLICE_END,
    SLICE_COUNTER,
};

/* A begin, an end, an instant or a counter's value. */
struct track_event {
    struct stamp stamp;
    uint64_t track, correlation, bytes;
    int64_t duration_ns; /* -1 until its end is found */
    int64_t gpu, stream; /* -1 if it names none */
    double value;
    size_t order;
    uint32_t name; /* in `texts` */
    uint32_t shape;
    string_id attributes;
    uint8_t role, kind; /* enum slice_role; enum span_kind or activity_kind */
    bool in_graph;
};

struct track {
    uint64_t parent;
    int64_t pid, tid, gpu; /* -1 if it names none */
    uint32_t name, unit;   /* in `texts` */
    double multiplier, total;
    bool incremental;
};

struct reading {
    struct stamp stamp;
    int64_t gpu;
    string_id name, unit;
    double value;
    size_t order;
    bool looks_back; /* it describes the time since the counter's previous reading */
};

struct perfetto {
    struct writer *writer;
    struct roster roster;
    struct clocks clocks;
    struct intern texts;  /* strings, and the interned messages */
    struct map interned;  /* (sequence, generation, table, id) to a message in `texts` */
    struct map described; /* the older render stage names, and counters' descriptions */
    struct map track_by_uuid;
    struct map call_by_stage; /* a render stage's event id to its launch's correlation */
    struct map pid_by_call;   /* a correlation to 1 + the pid of its call */
    struct map sequence_by_id, streams;
    struct map clock_scales; /* a clock's key to 2 * its unit in ns, plus 1 if it is incremental */
    struct map clock_values; /* an incremental clock's key to its last time */
    ARRAY_OF(struct sequence) sequences;
    ARRAY_OF(struct track) tracks;
    ARRAY_OF(struct stage) stages;
    ARRAY_OF(struct track_event) events;
    ARRAY_OF(struct reading) readings;
    size_t snapshots, stream_count;
    uint32_t primary_clock;
    uint64_t unconverted, undefined, unnamed, legacy_events, dropped, other_packets,
        other_ftrace_events;
    struct stamp first_ftrace, last_ftrace;
    bool has_launches, several_machines;
};

/* Correlations that we make up, or that count something else, stay apart from CUDA's. */
#define CORRELATION_OF_EVENT (UINT64_C(1) << 48)
#define CORRELATION_OF_SUBMISSION (UINT64_C(1) << 49)

/* Keeps the bytes in `texts`. 0 for none. */
uint32_t perfetto_keep(struct perfetto *trace, struct proto bytes);
struct proto perfetto_kept(const struct perfetto *trace, uint32_t place);
/* The bytes as a C string that lasts as long as the trace. */
static inline const char *perfetto_string(struct perfetto *trace, struct proto bytes)
{
    return intern_bytes(&trace->texts, perfetto_keep(trace, bytes));
}
void perfetto_intern(struct perfetto *trace, const struct sequence *sequence, struct proto data);
/* The interned message; empty if the id is undefined. */
struct proto perfetto_lookup(const struct perfetto *trace, const struct sequence *sequence,
                             enum interned_table table, uint64_t id);
/* Its name, which is field 2 in every table. */
struct proto perfetto_lookup_name(const struct perfetto *trace, const struct sequence *sequence,
                                  enum interned_table table, uint64_t id);
/* A small number for a queue or track that has only a name or a uuid. */
int64_t perfetto_stream(struct perfetto *trace, uint64_t key);
/* The time on the trace's clock. False, and counted, if it cannot be converted. */
bool perfetto_time(struct perfetto *trace, struct stamp stamp, int64_t *time_ns);

/* An unsigned time or duration; one too large for any clock stays so. */
static inline int64_t perfetto_signed(uint64_t value)
{
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

void perfetto_read_render_stage(struct perfetto *trace, const struct packet *packet,
                                struct proto event);
void perfetto_read_gpu_info(struct perfetto *trace, struct proto info);
void perfetto_write_stages(struct perfetto *trace);

void perfetto_read_track_event(struct perfetto *trace, const struct packet *packet,
                               struct proto bytes);
void perfetto_read_vulkan_call(struct perfetto *trace, const struct packet *packet,
                               struct proto call);
/* A line that a thread wrote to the kernel's trace marker, such as "B|1234|name". */
void perfetto_read_marker(struct perfetto *trace, struct stamp stamp, int64_t tid,
                          struct proto line);

void perfetto_read_track(struct perfetto *trace, struct proto descriptor);
/* The uuid of a thread's track, for events that name none. */
uint64_t perfetto_thread_track(struct perfetto *trace, int64_t pid, int64_t tid);
/* It comes before the stages, whose launches it finds. */
void perfetto_write_tracks(struct perfetto *trace);

void perfetto_read_counters(struct perfetto *trace, const struct packet *packet,
                            struct proto event);
void perfetto_add_reading(struct perfetto *trace, struct stamp stamp, int64_t gpu, const char *name,
                          const char *unit, double value);
void perfetto_write_readings(struct perfetto *trace);

/* Reads one TracePacket, other than a compressed one. */
void perfetto_read_packet(struct perfetto *trace, struct proto bytes);
