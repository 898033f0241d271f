/* The assembler's insides: records that wait for their window to be committed. */
#pragma once

#include "profiler/collector/assembler.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/random.h"

#define DEVICE_LIMIT 1024

struct pending_range {
    struct span span; /* its end is 0 while it is open */
    uint64_t id, parent;
    uint32_t frame; /* made at first use */
};

/* One process of the job. */
struct source {
    uint32_t process; /* the writer's */
    int32_t rank;
    int64_t gone_ns; /* 0 while it is connected */
    bool said_goodbye;

    struct map names;   /* its id -> assembler.texts */
    struct map threads; /* its id -> the writer's */
    struct map stacks;  /* its id -> assembler.stacks */
    struct map range_indexes;
    ARRAY_OF(struct pending_range) ranges;
    uint32_t devices[WIRE_DEVICE_LIMIT]; /* by ordinal: 1 + an index in assembler.devices */

    struct wire_attached attached;
    struct wire_detached detached;
    int64_t settled_ns; /* its last tick */
};

struct job_device {
    uint32_t id; /* the writer's */
    int32_t number;
    uint8_t uuid[16];
    struct coverage coverage; /* of the window being committed */
    bool sampled;             /* likewise */
    int64_t covered_until_ns; /* when observing everything; 0 at first */
};

struct pending_activity {
    struct activity activity; /* without its device, which may be described later */
    struct source *source;
    uint32_t ordinal, graph;
};

struct pending_call {
    struct span span;
    struct source *source;
    uint64_t graph;
    uint32_t work;
    bool answered;  /* some of its work has been seen */
    bool is_needed; /* by an activity that is not yet committed */
};

struct pending_stall {
    struct stall_sample sample;
    struct source *source;
    uint32_t ordinal;
};

struct assembler {
    struct writer *writer;
    struct wire_run run;
    string_id host;
    bool out_of_memory;
    bool sampling;  /* stall sampling started in this window */
    int64_t now_ns; /* the latest that the collector has vouched for */

    ARRAY_OF(struct source *) sources; /* by number - 1; NULL until its hello */
    ARRAY_OF(struct job_device) devices;
    struct intern texts;
    struct map symbols;      /* a text -> the writer's string of it, demangled */
    struct intern stacks;    /* of struct frame[], outermost first */
    struct map whole_stacks; /* a range's frame and a stack -> the writer's frame */
    struct map codes;        /* a checksum -> the writer's code */

    ARRAY_OF(struct pending_activity) activities;
    ARRAY_OF(struct pending_call) calls;
    ARRAY_OF(struct pending_stall) stalls;
    struct map call_indexes; /* see call_key(); rebuilt by launches_match() */

    struct window_report report;
    int64_t unreported_ns; /* the cost of windows that observed nothing */
    struct assembler_totals totals;
    int64_t committed_ns, lossy_until_ns, synced_ns;
    double stall_rows; /* kept so far */
    struct random random;
};

/* A monotonic time or a duration of under nine years, so that sums of a few cannot overflow. */
static inline bool time_is_sane(int64_t ns)
{
    return ns >= 0 && ns < INT64_C(1) << 58;
}

/* What tracing usually adds to a job, for when there is no untraced pace to compare with. */
static inline int64_t slowdown_usual(int64_t calls, int64_t activities)
{
    return calls * 3000 + activities * 1500;
}

static inline bool assembler_check(struct assembler *assembler, bool allocated)
{
    assembler->out_of_memory |= !allocated;
    return allocated;
}

/* sources.c: turns a process's messages into pending records. */
struct source *source_create(struct assembler *assembler, const struct wire_message *message);
void source_destroy(struct source *source);
void source_feed(struct assembler *assembler, struct source *source,
                 const struct wire_message *message);
/* NULL when out of memory. A device that was never described is made up on the spot. */
struct job_device *source_device(struct assembler *assembler, struct source *source,
                                 uint32_t ordinal);

/* ranges.c */
void range_begin(struct assembler *assembler, struct source *source, uint32_t thread,
                 const struct wire_message *message);
void range_end(struct source *source, const struct wire_message *message);
/* The frame of an open range, under those around it. 0 for an unknown id. */
uint32_t range_frame(struct assembler *assembler, struct source *source, uint64_t id);
/*
 * Adds the ranges that began before `until_ns`; one that is still open lasts until `open_end_ns`.
 * Those that end by `forget_ns` are forgotten; INT64_MAX forgets the open ones too.
 */
void ranges_commit(struct assembler *assembler, struct source *source, int64_t until_ns,
                   int64_t open_end_ns, int64_t forget_ns);

/* launches.c: joins activities to calls, and distrusts ids that do not add up. */
void launches_match(struct assembler *assembler);
void launches_verify(struct assembler *assembler, bool drained);
struct pending_call *launch_of(const struct assembler *assembler,
                               const struct pending_activity *pending);

/* stalls.c: adds the pending samples, as exact totals and thinned rows. */
void stalls_commit(struct assembler *assembler);

/* pace.c: fills in the report's step_ns, queue_ns and had_work. */
void pace_measure(struct assembler *assembler, int64_t start_ns, int64_t end_ns);

/* window.c and slice.c: commit a duty-cycled window, and the settled part of a full recording. */
int window_commit(struct assembler *assembler, const struct wire_window *window,
                  struct error *error);
int slice_commit(struct assembler *assembler, bool last, struct error *error);
