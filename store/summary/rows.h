/*
 * The rows of a summary. Every field is 8 bytes and one column of summary_schema.sql, in the same
 * order; the key comes first. Names are string ids; devices, processes, threads and stacks are ids
 * too.
 */
#pragma once

#include <stdint.h>

/* Below this, a gap with no specific cause is the cost of dispatching the next launch. */
#define SHORT_GAP_NS INT64_C(200000)
/* How long after it returns a sync that drained the queue still owns the idle time. */
#define SYNC_REFILL_NS INT64_C(100000)

struct interval {
    int64_t start_ns, end_ns;
};

/* The specific causes come first, in their order of priority. Stored. */
enum idle_cause {
    CAUSE_PROFILER_OVERHEAD,
    CAUSE_DATA_LOADING,
    CAUSE_COMPILATION,
    CAUSE_MEMORY_ALLOCATION,
    CAUSE_IO,
    CAUSE_GARBAGE_COLLECTION,
    CAUSE_PAGEABLE_COPY,
    CAUSE_HOST_WAIT,
    CAUSE_HOST_SYNC,
    CAUSE_LAUNCH_OVERHEAD,
    CAUSE_HOST_COMPUTE,
    CAUSE_UNKNOWN,
    CAUSE_DEPENDENCY_WAIT,
    CAUSE_COUNT,
};

/* Busy time, split in this order of priority. The three add up to the union. */
struct busy_split {
    int64_t compute_ns, exposed_communication_ns, exposed_copy_ns;
};

static inline int64_t busy_total(const struct busy_split *busy)
{
    return busy->compute_ns + busy->exposed_communication_ns + busy->exposed_copy_ns;
}

/* One device in one window. observed_ns is the sum of `busy` and the two kinds of idle. */
struct device_row {
    int64_t window, device;   /* key */
    int64_t start_ns, end_ns; /* around the observed time */
    int64_t observed_ns;
    struct busy_split busy;
    int64_t idle_before_launch_ns, idle_after_launch_ns;
    int64_t communication_ns, copy_ns; /* unions, hidden parts included */
    int64_t activities, unlaunched;    /* unlaunched: without a launch record */
    int64_t unlaunched_idle_ns;        /* the gaps that those end; part of idle_before_launch_ns */
    int64_t gaps, short_gaps, short_gap_ns;
};

/* Activities of one name and kind, copies included. */
struct kernel_row {
    int64_t device, name, kind; /* key */
    int64_t count, total_ns;
    int64_t min_ns, max_ns;
    double squares; /* the sum of each duration squared */
    int64_t in_graph;
    /* Launches with fewer blocks than the device has multiprocessors. unused_ns weighs the time in
     * which one ran alone by the share of multiprocessors that it left without a block. */
    int64_t small_grids, small_grid_ns, unused_ns;
    int64_t shape; /* of one launch */
};

/* Idle time of one cause behind one host span. */
struct idle_row {
    int64_t device, cause; /* key */
    int64_t path;          /* key: the host span, or 0 */
    int64_t stack;         /* key: the stack at that span or at the next launch, or 0 */
    int64_t idle_ns, gaps;
};

/* One of a window's longest gaps. */
struct gap_row {
    int64_t device, start_ns; /* key */
    int64_t end_ns;
    int64_t cause, cause_ns;        /* the cause with the largest part */
    int64_t thread, path, stack;    /* the host span behind it, as in idle_row */
    int64_t previous, next, stream; /* the activities' names, and the next one's stream */
    int64_t launch, launch_start_ns, launch_end_ns; /* the next one's call, as a path; or 0 */
    int64_t wait;              /* the call that made its stream wait, if one was seen */
    int64_t victim, victim_ns; /* the host call that was blocked longest after the launch */
};

/* A host span with all that enclose it. Annotations that differ only by a counter share a row. */
struct path_row {
    int64_t id;               /* key: a hash, the same in every window */
    int64_t parent;           /* or 0 */
    int64_t kind;             /* enum span_kind */
    int64_t name, other_name; /* they differ if names were folded */
    int64_t attributes;
};

/* Activities of one name that were launched from one place. */
struct launch_row {
    int64_t device, name, kind; /* key */
    int64_t path;               /* key: the launch call; 0 without a launch record */
    int64_t forward;            /* key: a backward operator's forward operator, or 0 */
    int64_t stack;              /* key */
    int64_t count, gpu_ns;
    int64_t calls; /* calls of the innermost operator whose first activity is in this row */
};

/* How steps were found, best first. */
enum step_source {
    STEPS_NAMED, /* by summary_options.step_name */
    STEPS_SERVING,
    STEPS_MARKED,
    STEPS_FRAMES,
    STEPS_RANGES,   /* an annotation that repeats and launches most of the work */
    STEPS_DETECTED, /* a sequence of launches that repeats */
};

/* What one step launched on one device. */
struct step_row {
    int64_t start_ns, process, device; /* key; the start is the host's */
    int64_t end_ns;
    int64_t name, source;
    int64_t number; /* the one in its name, or -1 */
    int64_t whole;  /* 1 if all of it was observed */
    int64_t activities;
    int64_t gpu_start_ns, gpu_end_ns; /* from the gap before its first activity */
    struct busy_split busy;
    int64_t idle_ns[CAUSE_COUNT]; /* the gaps that its activities end */
};

struct step_kernel_row {
    int64_t step_start_ns, process, device, name; /* key */
    int64_t count, total_ns;
};

/* Copies of one direction, kind of memory and size class. */
struct transfer_row {
    int64_t device, direction, memory; /* key */
    int64_t size_class;                /* key: the bits in `bytes`; 0 if the size is unknown */
    int64_t count, bytes, total_ns;
    int64_t exposed_ns; /* adds up to the device's exposed_copy_ns */
    int64_t host_ns;    /* inside the calls that launched them */
};

/* One communication activity. */
struct collective_row {
    int64_t device, start_ns, stream; /* key */
    int64_t end_ns, process, name;
    int64_t operation;       /* the name of the communication operator that launched it, or 0 */
    int64_t attributes;      /* the activity's own, else those of the nearest span around it */
    int64_t launch_start_ns; /* start_ns without a launch record */
    int64_t exposed_ns;      /* adds up to the device's exposed_communication_ns */
    int64_t overhead_ns;     /* profiler_overhead on the device since its previous collective */
};

/* API calls of one name. */
struct call_row {
    int64_t process, name; /* key */
    int64_t count, total_ns, max_ns;
};

/* A framework's memory events. Device 0 is the host. */
struct memory_row {
    int64_t device; /* key */
    int64_t allocations, allocated_bytes, releases, released_bytes;
    int64_t peak_allocated_bytes, peak_reserved_bytes;
};

/* Readings of "sm_clock". */
struct clock_row {
    int64_t device; /* key */
    int64_t highest_mhz;
    int64_t busy_ns;    /* busy time with a reading in force */
    double busy_mhz_ns; /* that time, weighted by the reading */
};
