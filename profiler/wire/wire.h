/*
 * The messages between a profiled process and a collector. This folder needs libc alone.
 *
 * A message is a header, a fixed part and a tail of bytes, padded to a multiple of 8, all
 * little-endian. A fixed part may grow at its end: readers zero what a shorter one lacks, and skip
 * types they do not know. Anything else needs a new WIRE_VERSION. Times are CLOCK_MONOTONIC.
 *
 * Names, stacks and ranges have ids that are local to a process, defined before their first use.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/text.h"

#define WIRE_VERSION 1
#define WIRE_MESSAGE_LIMIT ((size_t)48 << 20)
#define WIRE_DEVICE_LIMIT 64 /* ordinals are below this */

/* The collector's socket, and the settings that a process needs from its start. */
#define WIRE_SOCKET_VARIABLE "STALLSCOPE_SOCKET"
#define WIRE_FULL_VARIABLE "STALLSCOPE_FULL" /* the sampling factor, or 0 for no stall samples */
#define WIRE_PYTHON_VARIABLE "STALLSCOPE_PYTHON_FRAMES" /* set: stacks get Python frames */

#define WIRE_FACTOR_MIN 5
#define WIRE_FACTOR_MAX 31

enum wire_type {
    /* From a process. */
    WIRE_HELLO = 1, /* tail: the program's name */
    WIRE_NAME,      /* wire_id; tail: the text */
    WIRE_DEVICE,    /* tail: its name */
    WIRE_THREAD,    /* wire_id; tail: its name */
    WIRE_STACK,     /* wire_id; tail: wire_address[], innermost first */
    WIRE_RANGE,     /* tail: its name */
    WIRE_RANGE_END,
    WIRE_CALL,
    WIRE_ACTIVITY,
    WIRE_SAMPLES,
    WIRE_SAMPLING, /* tail: the path of the library that names code objects */
    WIRE_IMAGE,    /* wire_address; tail: GPU code, unless it is in a module */
    WIRE_ATTACHED,
    WIRE_DETACHED,
    WIRE_TICK,
    WIRE_NOTICE,  /* tail: the caveat's code, a NUL, and its message */
    WIRE_GOODBYE, /* wire_time: nothing is left unsent */

    /* From the collector. */
    WIRE_OPEN = 64,
    WIRE_CLOSE,

    /* Made by the collector, and found only in saved events. */
    WIRE_RUN = 128, /* tail: the host's name */
    WIRE_FRAMES,    /* wire_id; tail: name, file and line, each ending in NUL; outermost first */
    WIRE_CODE,      /* tail: a code object */
    WIRE_WINDOW,
    WIRE_GONE,  /* wire_time: the process's connection ended */
    WIRE_CLOCK, /* wire_time: the run has lasted until then */
};

struct wire_header {
    uint16_t type;
    uint16_t fixed_size;
    uint32_t tail_size;
};

struct wire_id {
    uint32_t id;
};

struct wire_time {
    int64_t time_ns;
};

struct wire_hello {
    uint32_t version;
    int32_t rank; /* -1 if none */
    int64_t pid, started_ns;
};

/* Sent soon after the process first gives a device work. */
struct wire_device {
    uint8_t uuid[16];
    int32_t ordinal;
    int32_t compute_major, compute_minor, multiprocessors, clock_khz;
    int32_t threads_per_multiprocessor, registers_per_multiprocessor;
    int32_t shared_bytes_per_multiprocessor;
    int64_t memory_bytes;
};

enum wire_frame_kind {
    WIRE_FRAME_NATIVE,
    WIRE_FRAME_PYTHON, /* the module is its file; the address, its function's name << 32 | its line
                        */
};

struct wire_address {
    uint64_t address; /* as linked; in a stack, inside the call instruction */
    uint32_t module;  /* a name: the library's path; 0 if it is in none */
    uint32_t kind;
};

/* Follows the line's digits in WIRE_FRAMES. */
#define WIRE_PYTHON_MARK 'p'

/* A range that the program named. Its id is never reused. */
struct wire_range {
    uint64_t id, parent;
    int64_t start_ns;
    uint32_t thread, unused;
};

struct wire_range_end {
    uint64_t id;
    int64_t end_ns;
};

/* What a call surely gave the GPU to do: nothing if it failed, or may have been captured. */
enum wire_work {
    WIRE_WORK_NONE,
    WIRE_WORK_KERNEL,
    WIRE_WORK_GRAPH,
    WIRE_WORK_MEMORY,
};

struct wire_call {
    int64_t start_ns, end_ns;
    uint64_t range; /* the innermost open one */
    uint64_t graph; /* the handle that was launched */
    uint32_t correlation, thread, name, stack;
    uint32_t work, unused;
};

enum wire_activity_kind {
    WIRE_KERNEL,
    WIRE_COPY,
    WIRE_MEMSET,
};

enum wire_memory {
    WIRE_MEMORY_UNKNOWN,
    WIRE_MEMORY_PAGEABLE,
    WIRE_MEMORY_PINNED,
    WIRE_MEMORY_DEVICE,
    WIRE_MEMORY_MANAGED,
};

enum wire_direction {
    WIRE_DIRECTION_UNKNOWN,
    WIRE_HOST_TO_DEVICE,
    WIRE_DEVICE_TO_HOST,
    WIRE_DEVICE_TO_DEVICE,
    WIRE_PEER_TO_PEER,
    WIRE_HOST_TO_HOST,
};

struct wire_activity {
    int64_t start_ns, end_ns;
    uint64_t bytes;
    uint32_t correlation, name, stream, graph;
    uint32_t ordinal;
    uint8_t kind, direction, source, target;
    uint32_t grid[3], block[3], registers, shared_bytes;
};

/* The samples of one instruction and reason. */
struct wire_samples {
    uint64_t code, offset;
    uint32_t function, reason; /* names */
    uint32_t samples, not_issued;
    uint32_t ordinal;
    uint32_t line; /* the collector adds this, and the source file as the tail */
};

struct wire_sampling {
    uint32_t ordinal;
    uint32_t factor; /* as read back from the driver */
};

enum wire_outcome {
    WIRE_DONE,
    WIRE_BUSY,        /* the job could not be paused in time; try later, with more patience */
    WIRE_LATER,       /* a bad moment, such as a stream capture */
    WIRE_UNAVAILABLE, /* do not ask again: a notice has said why */
};

/* What holding the job cost. Draining is the held time in which the GPU still had work. */
struct wire_pause {
    int64_t start_ns; /* when the gate began to close */
    int64_t end_ns, held_ns, drain_ns;
};

struct wire_attached {
    uint32_t window, outcome;
    struct wire_pause pause;
    double submissions_per_second; /* since the last window, untraced; 0 if unknown */
};

/* Everything that the window recorded has been sent. */
struct wire_detached {
    uint32_t window;
    uint32_t complete; /* 0: work may be missing, so the window says nothing about idle time */
    struct wire_pause pause; /* held_ns and drain_ns include failed attempts */
    int64_t traced_until_ns;
    uint64_t submissions;
};

/* While observing everything: every submission that began before this time has been sent. */
struct wire_tick {
    int64_t time_ns;
    uint64_t lost; /* records, since the last tick */
};

struct wire_notice {
    uint64_t count;
};

struct wire_open {
    uint32_t window;
    uint32_t factor;         /* 0: no stall samples */
    uint64_t sampled_mask;   /* by device ordinal: where this process may take stall samples */
    int64_t hold_limit_ns;   /* give up rather than wait longer for threads and queues */
    int64_t attach_limit_ns; /* close unasked after this long */
};

struct wire_close {
    uint32_t window, unused;
    int64_t time_ns;
};

struct wire_run {
    uint32_t version, full;
    int64_t origin_ns, wall_zero_ns;
    double rows_per_second; /* of stall samples by instruction; 0 keeps all */
    double overhead_limit;  /* a share of the run */
};

struct wire_code {
    uint64_t code;
};

/* A window is over; this is the stretch that was meant to be observed. */
struct wire_window {
    uint32_t window, unused;
    int64_t start_ns, end_ns;
};

struct wire_message {
    uint32_t type;
    const void *fixed;
    size_t fixed_size;
    const char *tail; /* not terminated, and not aligned */
    size_t tail_size;
};

/* Builds a message from a pointer to its fixed part, and a string or bytes for its tail. */
#define WIRE_MESSAGE(type, fixed) WIRE_WITH_TAIL(type, fixed, NULL, 0)
#define WIRE_WITH_TEXT(type, fixed, string) WIRE_WITH_TAIL(type, fixed, string, strlen(string))
#define WIRE_WITH_TAIL(type, fixed, tail, size)                                                    \
    (&(struct wire_message){type, fixed, sizeof(*(fixed)), (const char *)(tail), size})

/* Copies the fixed part into *out, zeroing any fields that it lacks. */
#define wire_read(message, out) wire_read_fixed(message, out, sizeof(*(out)))
void wire_read_fixed(const struct wire_message *message, void *out, size_t size);

size_t wire_size(const struct wire_message *message);
void wire_append(struct text *stream, const struct wire_message *message);

/*
 * Points `message` into the bytes. Returns its size, 0 if it is not all there yet, or -1 if it is
 * over WIRE_MESSAGE_LIMIT.
 */
ptrdiff_t wire_parse(const char *bytes, size_t size, struct wire_message *message);
/* Removes the first `size` bytes of a stream, once they have been handled. */
void wire_consume(struct text *stream, size_t size);
