/*
 * The vendor-neutral records that every source feeds to the writer. Times are integer nanoseconds
 * on one clock for the whole profile. Ids come from the writer and start at 1; 0 means none.
 * Enum values are stored: add new ones at the end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t string_id;

#define RANK_NONE (-1)

/* How much of the run a profile saw. */
enum profile_mode {
    PROFILE_IMPORTED,    /* one window; each device is observed over its active span */
    PROFILE_CONTINUOUS,  /* windows whose coverage tiles each device's active span */
    PROFILE_DUTY_CYCLED, /* windows with unobserved time between them */
};

struct process {
    string_id host, name;
    int64_t pid;
    int64_t started_ns; /* with host and pid, tells processes apart; 0 if unknown */
    int32_t rank;       /* or RANK_NONE */
};

struct thread {
    uint32_t process;
    int64_t tid;
    string_id name;
};

/* Zero stands for an unknown property. */
struct device {
    int32_t number; /* as the job or the trace numbers it */
    int32_t rank;   /* of the first process seen on it, or RANK_NONE */
    string_id host, uuid, name, vendor;
    int32_t compute_major, compute_minor;
    int32_t multiprocessors, clock_khz;
    int32_t threads_per_multiprocessor, registers_per_multiprocessor;
    int64_t shared_bytes_per_multiprocessor, memory_bytes;
};

enum activity_kind {
    ACTIVITY_KERNEL,
    ACTIVITY_COPY,
    ACTIVITY_MEMSET,
    ACTIVITY_COMMUNICATION, /* sources may say KERNEL: the join tells by name and by operator */
    ACTIVITY_RENDER_STAGE,
    ACTIVITY_GRAPH, /* a whole graph replay whose kernels were not traced */
};

enum copy_direction {
    COPY_UNKNOWN,
    COPY_HOST_TO_DEVICE,
    COPY_DEVICE_TO_HOST,
    COPY_DEVICE_TO_DEVICE,
    COPY_PEER,
    COPY_HOST_TO_HOST,
};

/* The kind of host memory in a copy, or MEMORY_DEVICE if it touches none. */
enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_MANAGED,
};

struct launch_shape {
    uint32_t grid[3], block[3];
    uint32_t registers;    /* a thread */
    uint32_t shared_bytes; /* a block, static and dynamic */
};

/* Work on a GPU. Annotations and sync records on GPU tracks are not activities. */
struct activity {
    int64_t start_ns, end_ns;
    uint64_t correlation; /* equals its launch's, within a process and window; 0 if unknown */
    uint64_t bytes;
    int64_t stream;
    uint32_t process, device;
    string_id name;       /* in full, demangled */
    string_id attributes; /* a JSON object, as in a span */
    uint32_t shape;
    uint32_t launch; /* set by the join: 1 + the index of its span in the window */
    uint8_t kind;    /* enum activity_kind */
    uint8_t direction, memory;
    bool in_graph;
};

enum span_kind {
    SPAN_API,        /* a call into the GPU runtime or driver */
    SPAN_OPERATOR,   /* a framework's operator */
    SPAN_ANNOTATION, /* a range that the program named: NVTX, record_function */
    SPAN_STEP,
    SPAN_FRAME,
    SPAN_PYTHON,   /* a Python function or nn.Module call */
    SPAN_OVERHEAD, /* the profiler held or delayed the job */
    SPAN_SYSTEM,   /* a call into the operating system */
};

struct span {
    int64_t start_ns, end_ns;
    /* An API call's correlation id. An operator's sequence number plus 1, which ties backward
     * to forward. 0 if it has none. */
    uint64_t correlation;
    uint32_t thread;
    string_id name;
    /* A JSON object of the few arguments that analyses use; docs/store.md lists the keys. */
    string_id attributes;
    uint32_t stack;  /* the innermost frame at the call */
    uint32_t parent; /* set by the join: 1 + the index of the enclosing span on its thread */
    uint8_t kind;    /* enum span_kind */
    bool carried;    /* repeats a span of an earlier window, as context: never count it again */
};

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
    FRAME_RANGE, /* an annotation that was open at the call; these come outermost in a stack */
    FRAME_OS_KERNEL,
};

/* A stack is its innermost frame. */
struct frame {
    uint32_t caller;
    uint32_t kind; /* enum frame_kind */
    string_id name;
    string_id file; /* the source file, else the library's base name */
    uint32_t line;
};

enum coverage_kind {
    COVERAGE_ACTIVITY,
    COVERAGE_STALLS,
};

/*
 * A stretch in which a device was observed. Busy and idle time count only inside
 * COVERAGE_ACTIVITY. Kernel totals count activities whole: all that the window holds, or when
 * duty-cycled, those that start inside it.
 */
struct coverage {
    int64_t start_ns, end_ns;
    uint32_t process; /* 0: every process that uses the device */
    uint32_t device;
    uint32_t kind; /* enum coverage_kind */
};

/* What a window cost the job. */
struct window_cost {
    int64_t pause_ns;    /* measured; outside the coverage */
    int64_t slowdown_ns; /* estimated; the part of the coverage that tracing itself added */
};

/* Exact samples of one kernel and reason in a window. `not_issued` is a subset of `samples`. */
struct stall_total {
    uint32_t device;
    string_id kernel;
    string_id reason; /* without the vendor's prefix: "long_scoreboard" */
    uint64_t samples, not_issued;
};

/* Samples of one instruction and reason. A thinned row stands for samples * weight. */
struct stall_sample {
    struct stall_total at;
    uint64_t offset; /* in the function */
    double weight;
    uint32_t code;  /* its code object */
    uint32_t stack; /* where the source itself attributes samples to a host stack */
    string_id instruction, file;
    uint32_t line;
};

/* One reading of a device counter. Clocks are named "sm_clock", in "MHz". */
struct counter_sample {
    int64_t time_ns;
    uint32_t device;
    string_id name, unit;
    double value;
};

/* A framework's allocation (positive bytes) or release, and its totals afterwards. */
struct memory_event {
    int64_t time_ns;
    uint32_t device; /* 0 for host memory */
    int64_t bytes, allocated_bytes, reserved_bytes;
};

/* A figure that a kernel profiler measured for one launch. */
struct kernel_metric {
    uint32_t device, launch_number;
    string_id kernel, section, name, unit;
    double value;
    string_id text; /* set where the value is not a number */
};
