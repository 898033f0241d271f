#include "profiler/cuda/shim/devices.h"

#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"
#include "util/clock.h"

#define POLL_NS (30 * MICROSECOND)
#define NAME_BYTES 256 /* the driver's own limit */

static _Atomic uint64_t noted;
static uint64_t announced;

void devices_note(uint32_t ordinal)
{
    if (ordinal < WIRE_DEVICE_LIMIT && !(noted >> ordinal & 1))
        noted |= UINT64_C(1) << ordinal;
}

static int32_t device_attribute(CUdevice ordinal, CUdevice_attribute attribute)
{
    int value = 0;

    return driver.cuDeviceGetAttribute(&value, attribute, ordinal) ? 0 : value;
}

static void device_announce(CUdevice ordinal)
{
    struct wire_device device = {
        .ordinal = ordinal,
        .compute_major = device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        .compute_minor = device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        .multiprocessors = device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .clock_khz = device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        .threads_per_multiprocessor =
            device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
        .registers_per_multiprocessor =
            device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
        .shared_bytes_per_multiprocessor =
            device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
    };
    char name[NAME_BYTES + 1] = "";
    size_t memory = 0;
    CUuuid uuid;

    if (!driver.cuDeviceGetUuid_v2(&uuid, ordinal))
        memcpy(device.uuid, uuid.bytes, sizeof(device.uuid));
    driver.cuDeviceGetName(name, NAME_BYTES, ordinal);
    driver.cuDeviceTotalMem_v2(&memory, ordinal);
    device.memory_bytes = (int64_t)memory;
    outbox_put_control(WIRE_WITH_TEXT(WIRE_DEVICE, &device, name));
}

void devices_announce(void)
{
    uint64_t fresh = (noted | (shim.gate ? shim.gate->devices() : 0)) & ~announced;

    announced |= fresh;
    for (; fresh; fresh &= fresh - 1)
        device_announce(__builtin_ctzll(fresh));
}

bool devices_in_use(void)
{
    return announced != 0;
}

static CUresult context_drain(struct context *context, int64_t deadline_ns)
{
    struct timespec nap = clock_timespec(POLL_NS);
    CUresult result = driver.cuCtxSetCurrent(context->handle);
    CUevent event = NULL;
    size_t total;

    if (!result)
        result = driver.cuCtxGetDevice(&context->ordinal);
    if (!result)
        result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = driver.cuCtxRecordEvent(context->handle, event);
    if (!result)
        result = driver.cuMemGetInfo_v2(&context->free_bytes, &total);
    if (!result)
        while ((result = driver.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
               clock_monotonic() < deadline_ns)
            nanosleep(&nap, NULL);
    if (event)
        driver.cuEventDestroy_v2(event);
    driver.cuCtxSetCurrent(NULL);
    return result;
}

bool contexts_drain(struct contexts *contexts, int64_t deadline_ns)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    void *handles[GATE_CONTEXT_LIMIT];
    size_t count = shim.gate->contexts(handles);

    contexts->count = 0;
    if (count > GATE_CONTEXT_LIMIT)
        return false;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    for (size_t i = 0; i < count; i++) {
        struct context *context = &contexts->items[contexts->count];
        CUresult result;

        context->handle = handles[i];
        result = context_drain(context, deadline_ns);
        /* A primary context keeps its handle after a reset. */
        if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT)
            continue;
        if (result)
            return false;
        contexts->count++;
    }
    return true;
}
