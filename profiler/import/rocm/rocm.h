/* What ROCm's formats share. */
#pragma once

#include "profiler/import/reader/roster.h"

#define ROCPROF_LIMITS                                                                             \
    "rocprofv3 records no stall samples, does not say whether host memory is pinned, and has "     \
    "operators only where the program emits ROCTx ranges."
#define ROCPROF_LIMITS_WITHOUT_CALLS                                                               \
    "This trace has no API calls, so nothing ties GPU work to the host, and it has copies only "   \
    "if they were asked for. Capture with `rocprofv3 --runtime-trace`."

#define ROCPROF_SERIALISED                                                                         \
    "Collecting counters runs kernels one at a time with pauses between them, so idle time is "    \
    "not the job's own."

/* ROCm counts a grid in work-items; the profile counts it in blocks. */
static inline uint32_t rocm_shape(struct writer *writer, struct launch_shape shape)
{
    for (int axis = 0; axis < 3; axis++) {
        if (!shape.block[axis])
            return 0;
        shape.grid[axis] =
            shape.grid[axis] / shape.block[axis] + (shape.grid[axis] % shape.block[axis] != 0);
    }
    return writer_shape(writer, &shape);
}

/* Adds a copy on the GPU that it involves. `source` and `destination` are devices' numbers. */
static inline void rocm_add_copy(struct roster *roster, struct activity copy, const char *name,
                                 int64_t source, int64_t destination)
{
    copy.direction = copy_direction_in(name);
    if (copy.direction == COPY_HOST_TO_HOST) {
        roster_report_skipped(roster, 1, "copies from host to host, which no GPU took part in");
        return;
    }
    if (copy.direction == COPY_DEVICE_TO_DEVICE && source != destination)
        copy.direction = COPY_PEER;
    copy.device =
        roster_device(roster, copy.direction == COPY_HOST_TO_DEVICE ? destination : source);
    roster_add_copy(roster, copy);
}

static inline void rocm_describe_device(struct device *device, int64_t compute_units,
                                        int64_t clock_mhz, int64_t waves, int64_t wave_size)
{
    device->multiprocessors = (int32_t)compute_units;
    device->clock_khz = (uint16_t)clock_mhz * 1000;
    device->threads_per_multiprocessor = (uint16_t)waves * (uint8_t)wave_size;
}
