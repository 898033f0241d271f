/* What the parts of the Nsight Systems importer share. */
#pragma once

#include "profiler/import/reader/roster.h"
#include "profiler/import/reader/tables.h"

struct nsys {
    struct tables *tables;
    struct writer *writer;
    struct roster roster;
    struct map gpu_by_cuda_device; /* (pid, CUDA's number) to 1 + the machine's number */
    struct map cuda_number_by_gpu; /* the machine's number to 1 + CUDA's */
    bool numbers_clash;            /* processes number the GPUs differently */
    bool maps_devices;             /* the two maps have entries */
    int64_t session_ns;            /* how long the capture ran; 0 if unknown */
    uint64_t activities, calls;
};

/* A global id packs hardware, VM, process and thread into 8, 8, 24 and 24 bits. */
static inline int64_t nsys_pid(int64_t global_id)
{
    return (int64_t)((uint64_t)global_id >> 24 & 0xffffff);
}

static inline int64_t nsys_tid(int64_t global_id)
{
    return global_id & 0xffffff;
}

/* Graphics APIs count their calls apart from CUDA. */
static inline uint64_t nsys_graphics_correlation(int64_t id)
{
    return id ? (uint64_t)id | UINT64_C(1) << 40 : 0;
}

/* Hosts, processes, threads and devices. It comes first. */
void nsys_read_target(struct nsys *nsys);
/* The profile's number for a device that a process calls `cuda_number`. */
int64_t nsys_cuda_device(const struct nsys *nsys, int64_t pid, int64_t cuda_number);
/* The profile's number for a device that the machine calls `gpu`; -1 if the job hid it. */
int64_t nsys_machine_device(const struct nsys *nsys, int64_t gpu);

void nsys_read_device_tables(struct nsys *nsys);
/* It comes last: open ranges end where the trace does. */
void nsys_read_host_tables(struct nsys *nsys);

/* Reads an export. */
int nsys_read(struct input *input, struct writer *writer, struct error *error);
