#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/fake.h"
#include "util/clock.h"
#include "util/number.h"

#define GRAPH_NODES 8

struct CUevent_st {
    int64_t done_ns;
};

struct CUgraph_st {
    uint32_t id, count;
    CUfunction functions[GRAPH_NODES];
    uint64_t durations[GRAPH_NODES];
};

struct CUstream_st {
    CUgraph capture;
};

static struct gpu {
    struct CUctx_st context;
    bool active;
    int64_t first_ns, busy_until_ns, busy_ns;
    uint64_t activities;
} gpus[FAKE_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(const struct fake_tool *) tool;
static atomic_int inside, captures;
static atomic_uint graphs;
static atomic_bool endless;
static _Thread_local CUcontext current;
static _Thread_local int depth;

/* A call that CUPTI can see. */
struct call {
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    const struct fake_tool *tool;
    uint64_t scratch;
    CUresult result;
};

#define CALL_BEGIN(name, parameters)                                                               \
    struct call call = {.id = CUPTI_DRIVER_TRACE_CBID_##name};                                     \
    call_begin(&call, #name, parameters)

static void call_begin(struct call *call, const char *name, const void *parameters)
{
    inside++;
    depth++;
    call->data = (CUpti_CallbackData){.callbackSite = CUPTI_API_ENTER,
                                      .functionName = name,
                                      .functionParams = parameters,
                                      .functionReturnValue = &call->result,
                                      .correlationData = &call->scratch};
    if ((call->tool = tool))
        call->tool->call(call->id, &call->data);
}

static CUresult call_end(struct call *call)
{
    call->data.callbackSite = CUPTI_API_EXIT;
    if (call->tool && call->tool != tool)
        fake_violation(call->data.functionName, "CUPTI went away during the call");
    if (call->tool)
        call->tool->call(call->id, &call->data);
    depth--;
    inside--;
    return call->result;
}

void fake_violation(const char *what, const char *why)
{
    fprintf(stderr, "fake CUDA: %s: %s\n", what, why);
    abort();
}

void fake_set_tool(const struct fake_tool *given)
{
    tool = given;
}

static int64_t busy_until(int device)
{
    int64_t until_ns;

    pthread_mutex_lock(&lock);
    until_ns = gpus[device].busy_until_ns;
    pthread_mutex_unlock(&lock);
    return until_ns;
}

void fake_require_quiet(const char *action)
{
    if (inside > depth)
        fake_violation(action, "another thread is inside the driver");
    if (captures)
        fake_violation(action, "a stream is being captured");
    for (int device = 0; device < FAKE_DEVICES; device++)
        if (endless || busy_until(device) > clock_monotonic())
            fake_violation(action, "it would wait for the GPU, with no deadline");
}

void fake_release(void)
{
    endless = false;
}

void fake_truth(int device, uint64_t *activities, int64_t *busy_ns, int64_t *span_ns)
{
    *activities = gpus[device].activities;
    *busy_ns = gpus[device].busy_ns;
    *span_ns = gpus[device].busy_until_ns - gpus[device].first_ns;
}

static void work_run(const struct call *call, struct fake_work work, uint64_t duration_ns)
{
    struct gpu *gpu = &gpus[work.device = current->device];

    if (duration_ns == FAKE_FOREVER) {
        endless = true;
        return;
    }
    pthread_mutex_lock(&lock);
    work.start_ns = max_i64(clock_monotonic(), gpu->busy_until_ns);
    gpu->busy_until_ns = work.end_ns = work.start_ns + (int64_t)duration_ns;
    gpu->busy_ns += (int64_t)duration_ns;
    if (!gpu->activities++)
        gpu->first_ns = work.start_ns;
    pthread_mutex_unlock(&lock);
    if (call->tool)
        call->tool->work(&work, call->data.correlationId);
}

CUresult cuInit(unsigned flags)
{
    static atomic_bool started;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && !atomic_exchange(&started, true) ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

    return flags || (initialize && !initialize()) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    (void)version, (void)flags, (void)status;
    *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = FAKE_DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Fake GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    memset(uuid->bytes, device + 1, sizeof(uuid->bytes));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    (void)device;
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    (void)device;
    *bytes = (size_t)8 << 30;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    cuDeviceTotalMem(total_bytes, 0);
    *free_bytes = getenv("FAKE_LOW_MEMORY") ? 1 << 20 : *total_bytes;
    return CUDA_SUCCESS;
}

static void context_switch(CUdevice device, bool active, CUpti_CallbackId event)
{
    const struct fake_tool *attached = tool;
    bool changes;

    pthread_mutex_lock(&lock);
    changes = gpus[device].active != active;
    gpus[device].context.device = device;
    gpus[device].active = active;
    pthread_mutex_unlock(&lock);
    if (attached && changes)
        attached->resource(event, &gpus[device].context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    context_switch(device, true, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    *context = &gpus[device].context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    context_switch(device, false, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    if (!current || !gpus[current->device].active)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    *mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    return (*event = calloc(1, sizeof(**event))) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    if (captures)
        fake_violation("cuCtxRecordEvent", "it invalidates the capture under way");
    event->done_ns = busy_until(context->device);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    return endless || clock_monotonic() < event->done_ns ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CALL_BEGIN(cuModuleLoadData, NULL);
    *module = malloc(sizeof(**module));
    if (*module)
        (*module)->image = image;
    return call_end(&call);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    if (!(*function = malloc(sizeof(**function))))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **function = (struct CUfunc_st){name, module};
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    (void)flags;
    return (*stream = calloc(1, sizeof(**stream))) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    CALL_BEGIN(cuStreamBeginCapture_v2, &mode);
    stream->capture = calloc(1, sizeof(*stream->capture));
    captures++;
    return call_end(&call);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    CALL_BEGIN(cuStreamEndCapture, NULL);
    *graph = stream->capture;
    (*graph)->id = ++graphs;
    stream->capture = NULL;
    captures--;
    return call_end(&call);
}

/* A captured graph serves as its own executable. */
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    cuGraphLaunch_params parameters = {executable, stream};
    CUgraph graph = (CUgraph)executable;

    CALL_BEGIN(cuGraphLaunch, &parameters);
    for (uint32_t i = 0; i < graph->count; i++)
        work_run(&call, (struct fake_work){.function = graph->functions[i], .graph = graph->id},
                 graph->durations[i]);
    return call_end(&call);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    CUgraph graph = stream ? stream->capture : NULL;
    uint64_t duration_ns = *(uint64_t *)parameters[0];

    CALL_BEGIN(cuLaunchKernel, NULL);
    if (!grid_x || grid_y * grid_z * block_y * block_z != 1 || !block_x || shared_bytes || extra) {
        call.result = CUDA_ERROR_INVALID_VALUE;
    } else if (graph && graph->count < GRAPH_NODES) {
        graph->functions[graph->count] = function;
        graph->durations[graph->count++] = duration_ns;
    } else {
        work_run(&call, (struct fake_work){.function = function}, duration_ns);
    }
    return call_end(&call);
}

/* A byte takes a nanosecond. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream)
{
    CALL_BEGIN(cuMemcpyHtoDAsync_v2, NULL);
    (void)target, (void)source, (void)stream;
    work_run(&call, (struct fake_work){.bytes = bytes}, bytes);
    return call_end(&call);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    struct timespec until = clock_timespec(busy_until(current->device));
    struct timespec nap = clock_timespec(MILLISECOND);

    CALL_BEGIN(cuStreamSynchronize, &stream);
    while (endless)
        nanosleep(&nap, NULL);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    return call_end(&call);
}

/* The two calls whose arguments are hardest to pass on: floats, and a structure on the stack. */
CUresult cuTexRefSetMipmapLevelClamp(CUtexref texture, float low, float high)
{
    return !texture && low == 1.5F && high == 2.5F ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *sum, CUipcMemHandle handle, unsigned flags)
{
    *sum = flags;
    for (size_t i = 0; i < sizeof(handle.reserved); i++)
        *sum += (unsigned char)handle.reserved[i];
    return CUDA_SUCCESS;
}
