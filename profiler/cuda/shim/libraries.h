/* The driver's and CUPTI's functions, found at run time. */
#pragma once

#include <stdbool.h>

#include <cupti.h>
#include <cupti_pcsampling.h>

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuDriverGetVersion)                                                                          \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem_v2)                                                                         \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxRecordEvent)                                                                            \
    X(cuMemGetInfo_v2)                                                                             \
    X(cuEventCreate)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventDestroy_v2)                                                                           \
    X(cuThreadExchangeStreamCaptureMode)

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiGetVersion)                                                                             \
    X(cuptiGetResultString)                                                                        \
    X(cuptiGetTimestamp)                                                                           \
    X(cuptiGetDeviceId)                                                                            \
    X(cuptiSubscribe)                                                                              \
    X(cuptiGetCallbackName)                                                                        \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)                                                           \
    X(cuptiFinalize)                                                                               \
    X(cuptiPCSamplingEnable)                                                                       \
    X(cuptiPCSamplingDisable)                                                                      \
    X(cuptiPCSamplingStart)                                                                        \
    X(cuptiPCSamplingStop)                                                                         \
    X(cuptiPCSamplingGetData)                                                                      \
    X(cuptiPCSamplingGetNumStallReasons)                                                           \
    X(cuptiPCSamplingGetStallReasons)                                                              \
    X(cuptiPCSamplingSetConfigurationAttribute)                                                    \
    X(cuptiPCSamplingGetConfigurationAttribute)

#define FUNCTION_POINTER(name) __typeof__(name) *(name);

struct driver {
    DRIVER_FUNCTIONS(FUNCTION_POINTER)
};

struct cupti {
    CUPTI_FUNCTIONS(FUNCTION_POINTER)
    const char *path;
};

extern struct driver driver;
extern struct cupti cupti;

/* Each loads once and never unloads. On failure it sends a notice that says what to do. */
bool driver_load(void);
bool cupti_load(void);
/* Reads the libraries behind stall sampling into memory, so that a paused job need not wait. */
void cupti_preload_sampling(void);
const char *cupti_describe(CUptiResult result);
