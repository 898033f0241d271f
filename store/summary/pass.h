/*
 * The state of one summary_compute(), shared by the files of this folder. A span is named by 1 +
 * its index, as in span.parent, and 0 is none. Running out of memory sets `failed`, which sticks.
 */
#pragma once

#include "store/summary/intervals.h"
#include "store/summary/names.h"
#include "store/summary/summary.h"
#include "util/map.h"

/* Walks up through enclosing spans stop here, so that absurd nesting stays cheap. */
#define MAX_DEPTH 1024

struct ids {
    uint32_t *items;
    size_t count, capacity;
};

enum span_flag {
    SPAN_SYNCS = 1 << 0,       /* it waits for the device */
    SPAN_LAUNCHED = 1 << 1,    /* an activity names it as its launch */
    SPAN_COUNTED = 1 << 2,     /* an operator whose call is in a launch_row */
    SPAN_IN_BACKWARD = 1 << 3, /* it is, or is inside, a backward operator */
};

struct host_thread {
    struct ids spans, syncs; /* by start */
    size_t hint;             /* where the last search of `spans` ended */
    uint32_t process;
    bool launches, runs_backward;
};

/* Causes that hold up every thread of a process, wherever their spans are. */
enum {
    HOLD_OVERHEAD,
    HOLD_MODULE_LOADING,
    HOLD_COLLECTION,
    HOLD_COUNT
};

struct host_process {
    uint32_t main_thread; /* runs the steps; else is the first of the process, or launches first */
    bool uses_device, launches;   /* it has activities; and launch records for some */
    struct ids holds[HOLD_COUNT]; /* by start, and by end */
};

struct step {
    int64_t start_ns, end_ns;
    uint32_t process, thread; /* thread 0: the whole process */
    string_id name;
    enum step_source source;
    bool whole;
};

struct pass {
    struct summary *summary;
    const struct timeline *timeline;
    const struct summary_options *options;
    struct name_cache names;
    bool failed;

    struct host_thread *threads;    /* by id; 0 holds spans with no thread */
    struct host_process *processes; /* by id, likewise */
    size_t thread_count, process_count;
    /* By span. */
    uint8_t *causes;    /* the first in priority of its own and its ancestors'; or CAUSE_COUNT */
    uint8_t *flags;     /* enum span_flag */
    uint32_t *forwards; /* the forward operator of the backward one that it is in */
    uint32_t *paths;    /* 1 + the index of its path_row, once that is made */
    struct map folded;  /* a name's id to the hash of its folded form */

    ARRAY_OF(struct step) steps;
    uint32_t *activity_steps; /* by activity: 1 + the index of its step */
};

static inline const struct span *pass_span(const struct pass *pass, uint32_t span)
{
    return &pass->timeline->spans.items[span - 1];
}

static inline struct host_thread *pass_thread(const struct pass *pass, uint32_t thread)
{
    return &pass->threads[thread < pass->thread_count ? thread : 0];
}

static inline struct host_process *pass_process(const struct pass *pass, uint32_t process)
{
    return &pass->processes[process < pass->process_count ? process : 0];
}

static inline enum span_role pass_role(struct pass *pass, uint32_t span)
{
    return name_cache_span(&pass->names, pass_span(pass, span)).role;
}

static inline bool pass_check(struct pass *pass, bool allocated)
{
    pass->failed |= !allocated;
    return allocated;
}

static inline void pass_add(struct pass *pass, enum summary_table table, const void *row)
{
    pass_check(pass, summary_merge(pass->summary, table, row));
}

/* host.c: what each thread was doing. */
void host_index(struct pass *pass);
void host_free(struct pass *pass);
/* How many of the spans start at or before the time. */
size_t spans_started(const struct pass *pass, const struct ids *spans, int64_t time_ns);
/* The innermost span open on a thread. Lowers *until_ns to when that next changes. */
uint32_t host_span_at(struct pass *pass, uint32_t thread, int64_t time_ns, int64_t *until_ns);
/* The id of a span's path_row, which it adds along with those of the spans around it. */
int64_t host_path(struct pass *pass, uint32_t span);
/* Equal for names that differ only by a counter. */
uint64_t host_folded_name(struct pass *pass, string_id name);

/* steps.c and iterations.c */
void steps_find(struct pass *pass);
/* Adds the process's steps from a sequence of launches that repeats, if there is one. */
void iterations_detect(struct pass *pass, uint32_t process);

/* gaps.c: the cause of each idle nanosecond. */
struct gap {
    int64_t start_ns, end_ns;
    const struct activity *previous, *next; /* either may be NULL */
};

/* Lasts through one device's gaps, which must come in order. Starts zeroed but for `device`. */
struct gap_finder {
    uint32_t device, process;
    uint32_t sync; /* the last one that drained the queue */
    ARRAY_OF(struct long_gap) longest;
    int64_t shortest_kept_ns;
};

/* Call for each gap, observed or not, before gap_explain(). */
void gap_note_sync(struct pass *pass, struct gap_finder *finder, const struct gap *gap);
/* Adds `part` of a gap to idle_ns by cause, and to the idle and gap rows. */
void gap_explain(struct pass *pass, struct gap_finder *finder, const struct gap *gap,
                 struct interval part, int64_t idle_ns[CAUSE_COUNT]);
/* Adds the rows of the longest gaps, and frees the finder. */
void gap_finish(struct pass *pass, struct gap_finder *finder);

/* device.c: `activities` are the device's own, as indexes. */
void device_summarise(struct pass *pass, uint32_t device, const struct ids *activities);
/* Whether an activity counts under the pass's options. */
bool activity_in_scope(const struct pass *pass, uint32_t index);
