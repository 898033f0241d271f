#include "profiler/cuda/calls.h"

#include "util/array.h"
#include "util/text.h"

/* The first match wins. Prefixes also cover the _v2 and _ptsz variants. */
static const struct {
    const char *prefix;
    enum call_class class;
} classes[] = {
    {"cuLaunchHostFunc", CALL_SLOW},
    {"cuLaunch", CALL_KERNEL},
    {"cuGraphLaunch", CALL_GRAPH},
    {"cuMemcpy", CALL_MEMORY},
    {"cuMemset", CALL_MEMORY},
    {"cuLibraryLoadData", CALL_LOAD},
    {"cuModuleLoadData", CALL_LOAD},
    {"cuModuleLoadFatBinary", CALL_LOAD},
    {"cuGetProcAddress", CALL_LOOKUP},
    {"cuStreamBeginCapture", CALL_CAPTURE_BEGIN},
    {"cuStreamEndCapture", CALL_CAPTURE_END},
    {"cuStreamDestroy", CALL_STREAM_DESTROY},
    {"cuCtxDestroy", CALL_CONTEXT_DESTROY},
    {"cuDevicePrimaryCtxRelease", CALL_CONTEXT_RELEASE},
    {"cuDevicePrimaryCtxReset", CALL_CONTEXT_RELEASE},
    {"cuGreenCtxDestroy", CALL_CONTEXT_DESTROY},
    {"cuCtxSynchronize", CALL_SLOW},
    {"cuStreamSynchronize", CALL_SLOW},
    {"cuEventSynchronize", CALL_SLOW},
    {"cuStreamWait", CALL_SLOW},
    {"cuMemAlloc", CALL_SLOW},
    {"cuMemFree", CALL_SLOW},
    {"cuMemHostAlloc", CALL_SLOW},
    {"cuMemHostRegister", CALL_SLOW},
    {"cuMemHostUnregister", CALL_SLOW},
    {"cuMemCreate", CALL_SLOW},
    {"cuMemRelease", CALL_SLOW},
    {"cuMemMap", CALL_SLOW},
    {"cuMemUnmap", CALL_SLOW},
    {"cuMemSetAccess", CALL_SLOW},
    {"cuModuleLoad", CALL_SLOW},
    {"cuLibraryLoad", CALL_SLOW},
    {"cuLinkAdd", CALL_SLOW},
    {"cuLinkComplete", CALL_SLOW},
    {"cuGraphInstantiate", CALL_SLOW},
    {"cuGraphExecUpdate", CALL_SLOW},
    {"cuptiSubscribe", CALL_NEIGHBOUR},
    {"cuptiActivityRegister", CALL_NEIGHBOUR},
    {"cuptiActivityEnable", CALL_NEIGHBOUR},
    {"cuptiActivitySetAttribute", CALL_NEIGHBOUR},
    {"cuptiProfilerInitialize", CALL_NEIGHBOUR},
    {"cuptiPCSamplingEnable", CALL_NEIGHBOUR},
    {"cuptiFinalize", CALL_NEIGHBOUR},
};

enum call_class call_classify(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (text_starts_with(name, classes[i].prefix))
            return classes[i].class;
    return CALL_OTHER;
}
