/*
 * One process's part of rocprofv3's JSON. Records refer to tables that may come after them, so all
 * of it is read before any of it is written.
 */
#pragma once

#include "profiler/import/rocm/rocm.h"
#include "profiler/import/scanner.h"

enum rocprof_record_type {
    ROCPROF_KERNEL,
    ROCPROF_COPY,
    ROCPROF_CALL,
    ROCPROF_MARKER,
    ROCPROF_COUNTED_KERNEL, /* a dispatch in the counter collection */
};

struct rocprof_record {
    int64_t start_ns, end_ns, thread, kind, operation;
    uint64_t correlation, stream, queue, agent, destination, kernel, dispatch, bytes;
    struct launch_shape shape;
    enum rocprof_record_type type;
};

struct rocprof_agent {
    uint64_t handle;
    int64_t type, index;
    struct device device;
};

struct rocprof_count {
    size_t record;
    uint64_t counter;
    double value;
};

struct rocprof_process {
    struct roster *roster;
    int64_t pid;
    ARRAY_OF(struct rocprof_record) records;
    ARRAY_OF(struct rocprof_agent) agents;
    ARRAY_OF(struct rocprof_count) counts;
    /* The maps' values are places in `texts`; a kernel's has its registers in the upper half. */
    struct intern texts;
    struct map kernels, operations, markers, counters;
};

static inline uint64_t rocprof_operation_key(int64_t kind, int64_t operation)
{
    return (uint64_t)kind << 32 ^ (uint64_t)operation;
}

/* Reads the object that the scanner is at. */
void rocprof_parse_process(struct scanner *scanner, struct rocprof_process *process);
