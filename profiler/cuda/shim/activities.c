#include "profiler/cuda/shim/activities.h"

#include "profiler/cuda/shim/devices.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"
#include "util/array.h"
#include "util/clock.h"

/* Small, because CUPTI keeps a buffer until every record in it is finished. */
#define BUFFER_BYTES ((size_t)64 << 10)

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMSET};

static _Atomic int64_t clock_offset_ns; /* CUPTI's clock minus the monotonic one */
static _Atomic int64_t keep_until_ns;

/* The best of a few readings, in case the thread loses its processor during one. */
static void clock_calibrate(void)
{
    int64_t narrowest = INT64_MAX, offset = clock_offset_ns;

    for (int i = 0; i < 3; i++) {
        int64_t before = clock_monotonic(), width;
        uint64_t theirs;

        if (cupti.cuptiGetTimestamp(&theirs))
            return;
        width = clock_monotonic() - before;
        if (width < narrowest) {
            narrowest = width;
            offset = (int64_t)theirs - (before + width / 2);
        }
    }
    /* Only a step of the wall clock is worth a change that could reorder records. */
    if (llabs(offset - clock_offset_ns) > narrowest + 20 * MICROSECOND)
        clock_offset_ns = offset;
}

static uint8_t memory_of(unsigned kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
        return WIRE_MEMORY_PAGEABLE;
    case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
        return WIRE_MEMORY_PINNED;
    case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE:
    case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC:
    case CUPTI_ACTIVITY_MEMORY_KIND_ARRAY:
        return WIRE_MEMORY_DEVICE;
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
        return WIRE_MEMORY_MANAGED;
    default:
        return WIRE_MEMORY_UNKNOWN;
    }
}

static uint8_t direction_of(unsigned kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return WIRE_HOST_TO_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return WIRE_DEVICE_TO_HOST;
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
        return WIRE_DEVICE_TO_DEVICE;
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
        return WIRE_PEER_TO_PEER;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return WIRE_HOST_TO_HOST;
    default:
        return WIRE_DIRECTION_UNKNOWN;
    }
}

/* Newer record types only add fields, so the oldest supported ones serve for all. */
#define COMMON_FIELDS(record)                                                                      \
    .start_ns = (int64_t)(record)->start, .end_ns = (int64_t)(record)->end,                        \
    .correlation = (record)->correlationId, .stream = (record)->streamId,                          \
    .graph = (record)->graphId, .ordinal = (record)->deviceId
#define COPY_FIELDS(record)                                                                        \
    COMMON_FIELDS(record), .kind = WIRE_COPY, .bytes = (record)->bytes,                            \
                           .direction = direction_of((record)->copyKind),                          \
                           .source = memory_of((record)->srcKind),                                 \
                           .target = memory_of((record)->dstKind)

static bool record_convert(const CUpti_Activity *record, struct wire_activity *activity)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    const CUpti_ActivityMemcpy5 *copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *peer_copy = (const void *)record;
    const CUpti_ActivityMemset4 *fill = (const void *)record;

    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        *activity = (struct wire_activity){
            COMMON_FIELDS(kernel),
            .kind = WIRE_KERNEL,
            .name = kernel->name ? outbox_name(kernel->name) : 0,
            .grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
            .block = {kernel->blockX, kernel->blockY, kernel->blockZ},
            .registers = kernel->registersPerThread,
            .shared_bytes = kernel->staticSharedMemory + kernel->dynamicSharedMemory,
        };
        return true;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        *activity = (struct wire_activity){COPY_FIELDS(copy)};
        return true;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        *activity = (struct wire_activity){COPY_FIELDS(peer_copy)};
        return true;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        *activity =
            (struct wire_activity){COMMON_FIELDS(fill), .kind = WIRE_MEMSET, .bytes = fill->bytes,
                                   .target = memory_of(fill->memoryKind)};
        return true;
    default:
        return false;
    }
}

static void record_send(const CUpti_Activity *record)
{
    struct wire_activity activity;

    if (!record_convert(record, &activity))
        return;
    if (!activity.start_ns || activity.end_ns < activity.start_ns) {
        outbox_count_lost(1);
        return;
    }
    activity.start_ns -= clock_offset_ns;
    activity.end_ns -= clock_offset_ns;
    devices_note(activity.ordinal);
    if (activity.start_ns <= keep_until_ns)
        outbox_put(WIRE_MESSAGE(WIRE_ACTIVITY, &activity));
}

static void CUPTIAPI buffer_request(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *record_limit = 0;
}

static void CUPTIAPI buffer_complete(CUcontext context, uint32_t stream, uint8_t *buffer,
                                     size_t size, size_t used)
{
    CUpti_Activity *record = NULL;

    (void)context, (void)stream, (void)size;
    while (!shim.off && used && !cupti.cuptiActivityGetNextRecord(buffer, used, &record))
        record_send(record);
    free(buffer);
}

CUptiResult activities_enable(void)
{
    CUptiResult result = cupti.cuptiActivityRegisterCallbacks(buffer_request, buffer_complete);

    keep_until_ns = INT64_MAX;
    clock_calibrate();
    for (size_t i = 0; !result && i < COUNT_OF(kinds); i++)
        result = cupti.cuptiActivityEnable(kinds[i]);
    return result;
}

void activities_disable(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        cupti.cuptiActivityDisable(kinds[i]);
}

void activities_flush(bool all)
{
    size_t dropped = 0;

    clock_calibrate();
    if (cupti.cuptiActivityFlushAll(all ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0))
        outbox_count_lost(1);
    if (!cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped))
        outbox_count_lost(dropped);
}

void activities_keep_until(int64_t time_ns)
{
    keep_until_ns = time_ns;
}
