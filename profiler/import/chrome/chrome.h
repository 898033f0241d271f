/*
 * Chrome's JSON trace format, as PyTorch (Kineto), JAX and others write it.
 *
 * Keys come in any order and a track's name may follow its events, so an event is first parsed
 * whole (event.c). Host events of a known category go straight to the writer; the rest are held
 * until the file ends (settle.c), when the tracks (tracks.c) can say what they are.
 */
#pragma once

#include "profiler/import/scanner.h"
#include "util/intern.h"
#include "util/map.h"

#define NUMBER_NONE INT64_MIN

enum category {
    CATEGORY_UNKNOWN, /* its track decides */
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_MEMSET,
    CATEGORY_API,
    CATEGORY_OPERATOR,
    CATEGORY_ANNOTATION,
    CATEGORY_STEP,
    CATEGORY_PYTHON,
    CATEGORY_OVERHEAD,
    CATEGORY_GPU_NOTE, /* on a GPU track, but not work */
    CATEGORY_METRICS,  /* a kernel's counters, with made-up times */
    CATEGORY_SESSION,  /* the profiler's own marker */
};

/* A pid or a tid. A number in quotes is that number. */
struct label {
    int64_t number;
    uint64_t text; /* a string_id; 0 for a number */
};

/* What is kept of an event with a duration. */
struct event {
    int64_t start_ns, end_ns;
    uint64_t correlation, bytes;
    int64_t stream; /* or NUMBER_NONE */
    int32_t device; /* or -1 */
    uint32_t track;
    string_id name, attributes;
    uint32_t shape, stack;
    uint8_t category, direction, memory;
    bool in_graph, marks_step;
};

/* A pid. */
struct track_group {
    struct label pid;
    string_id name, labels;
    uint32_t process; /* the writer's; 0 until a span needs it */
    bool has_streams, calls_api;
};

/* A pid and a tid. */
struct track {
    struct label tid;
    uint32_t group;
    string_id name;
    uint32_t thread;             /* the writer's; 0 until a span needs it */
    ARRAY_OF(struct event) open; /* begun and not yet ended */
    int32_t gpu;                 /* track_gpu_number(), once the file has ended */
    int64_t stream;              /* track_stream_number(), likewise */
};

struct tracks {
    struct intern group_keys, track_keys;
    ARRAY_OF(struct track_group) groups; /* by id - 1 */
    ARRAY_OF(struct track) all;          /* by id - 1 */
    struct label last_key[2];
    uint32_t last;
    struct map device_ids;          /* by number */
    ARRAY_OF(int32_t) devices;      /* the numbers in use */
    ARRAY_OF(struct device) listed; /* as the file describes them */
};

/* What an API call says about the activity that it launches. */
struct call_hint {
    uint64_t bytes;
    uint32_t shape;
    bool is_graph;
};

struct call {
    uint64_t correlation;
    uint32_t group;
};

enum omission {
    OMITTED_UNREADABLE,
    OMITTED_ZERO_TIME,
    OMITTED_UNMATCHED_END,
    OMITTED_UNFINISHED_WORK,
    OMITTED_UNKNOWN_GPU_EVENT,
    OMITTED_DERIVED_ROW,
    OMITTED_INSTANT,
    OMITTED_COUNTER,
    OMITTED_ASYNC,
    OMITTED_OTHER_PHASE,
    OMISSION_COUNT,
};

struct chrome {
    struct scanner *scanner;
    struct writer *writer;
    struct tracks tracks;
    ARRAY_OF(struct event) held;
    ARRAY_OF(struct call) calls;
    ARRAY_OF(struct call_hint) hints;
    struct map hint_ids; /* by correlation */
    struct map stacks;   /* by the id of their text */
    uint32_t metric_launches;
    uint64_t omitted[OMISSION_COUNT];
    uint64_t events, complete_events;
    int64_t first_positive_ns, last_ns;
    int64_t base_ns; /* or NUMBER_NONE */
    int32_t rank;
    string_id host;
    const char *vendor;
    bool has_events, has_known_work, out_of_memory;
};

/* Takes the outcome of an allocation. */
static inline bool chrome_check(struct chrome *chrome, bool success)
{
    chrome->out_of_memory |= !success;
    if (!success)
        scanner_fail(chrome->scanner, "out of memory");
    return success;
}

static inline const char *chrome_string(const struct chrome *chrome, string_id id)
{
    return writer_text(chrome->writer, id);
}

/* Reads a string value. 0 for any other. */
static inline string_id chrome_read_string(struct chrome *chrome)
{
    struct slice text;

    return scanner_text(chrome->scanner, &text)
               ? writer_string(chrome->writer, text.bytes, text.size)
               : 0;
}

/* rounds.c: reads the rest of the entered array of events. */
void chrome_read_events(struct chrome *chrome);

/* details.c: facts that tracers put into strings. */
void copy_describe(struct event *event, const char *name);
/* XLA's "regs:16 grid:1,1,1 ..." and "kind_src:pinned size:4 ...". */
void xla_details_read(const char *details, struct event *event, struct launch_shape *shape);
/* Kineto's "file(line): function;...", innermost first. */
uint32_t call_stack_read(struct writer *writer, const char *stack);

/* settle.c */
void chrome_add_event(struct chrome *chrome, const struct event *event);
void chrome_begin_event(struct chrome *chrome, const struct event *event);
void chrome_end_event(struct chrome *chrome, const struct event *end);
void chrome_settle_events(struct chrome *chrome);

/* tracks.c. Ids are 0 after a failure. */
uint32_t track_find(struct chrome *chrome, struct label pid, struct label tid);
uint32_t track_thread(struct chrome *chrome, uint32_t track, bool is_overhead);
uint32_t track_device(struct chrome *chrome, int32_t number);
/* The number of the GPU that a track lies under, by its names, or -1. */
int32_t track_gpu_number(const struct chrome *chrome, uint32_t track);
/* The number of the stream that a track is named as, or NUMBER_NONE. */
int64_t track_stream_number(const struct chrome *chrome, uint32_t id);
void tracks_read_devices(struct chrome *chrome);
/* Tells the writer the names, ranks and properties. */
void tracks_finish(struct chrome *chrome);
void tracks_free(struct tracks *tracks);

static inline struct track *track_get(const struct chrome *chrome, uint32_t track)
{
    return &chrome->tracks.all.items[track - 1];
}

static inline struct track_group *track_group(const struct chrome *chrome, uint32_t track)
{
    return &chrome->tracks.groups.items[track_get(chrome, track)->group - 1];
}
