/*
 * The test program behind `stallscope doctor`. Alone, it reports on the driver and the GPUs; given
 * a number of seconds, it keeps the first GPU busy for that long.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/clock.h"

#define OLDEST_DRIVER 12080
#define NAME_BYTES 256 /* the driver's own limit */

/* Calls a driver function that is looked up on the spot. */
#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

static const char spin_ptx[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                               ".visible .entry spin(.param .u64 ns) {\n"
                               "  .reg .u64 %now, %end; .reg .pred %early;\n"
                               "  ld.param.u64 %end, [ns];\n"
                               "  mov.u64 %now, %globaltimer;\n"
                               "  add.u64 %end, %end, %now;\n"
                               "again:\n"
                               "  mov.u64 %now, %globaltimer;\n"
                               "  setp.lt.u64 %early, %now, %end;\n"
                               "  @%early bra again;\n"
                               "  ret;\n"
                               "}\n";

static bool driver_report(void *library)
{
    int version = 0, count = 0;
    CUresult result = CALL(cuInit, 0);
    const char *problem = NULL;

    CALL(cuDriverGetVersion, &version);
    if (result || CALL(cuDeviceGetCount, &count) || !count) {
        CALL(cuGetErrorName, result ? result : CUDA_ERROR_NO_DEVICE, &problem);
        printf("FAILED  driver: %s. Check nvidia-smi and CUDA_VISIBLE_DEVICES.\n",
               problem ? problem : "it did not start");
        return false;
    }
    printf("%-7s driver: CUDA %d.%d%s\n", version >= OLDEST_DRIVER ? "ok" : "FAILED",
           version / 1000, version % 1000 / 10,
           version >= OLDEST_DRIVER ? "" : "; recording needs 12.8 (driver 570)");
    for (int device = 0; device < count; device++) {
        char name[NAME_BYTES + 1] = "";

        CALL(cuDeviceGetName, name, NAME_BYTES, device);
        printf("ok      GPU %d: %s\n", device, name);
    }
    return version >= OLDEST_DRIVER;
}

static bool spin(void *library, double seconds)
{
    uint64_t kernel_ns = MILLISECOND;
    void *parameters[] = {&kernel_ns};
    CUfunction function;
    CUcontext context;
    CUmodule module;
    int64_t end_ns;

    if (CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, &context, 0) ||
        CALL(cuCtxSetCurrent, context) || CALL(cuModuleLoadData, &module, spin_ptx) ||
        CALL(cuModuleGetFunction, &function, module, "spin"))
        return false;
    for (end_ns = clock_monotonic() + (int64_t)(seconds * SECOND); clock_monotonic() < end_ns;)
        if (CALL(cuLaunchKernel, function, 64, 1, 1, 64, 1, 1, 0, NULL, parameters, NULL) ||
            CALL(cuStreamSynchronize, NULL))
            return false;
    return true;
}

int main(int argc, char **argv)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);

    if (!library) {
        puts("FAILED  driver: libcuda.so.1 was not found. Install NVIDIA's driver; in a container, "
             "pass the GPU in (docker run --gpus all).");
        return 1;
    }
    return (argc > 1 ? spin(library, strtod(argv[1], NULL)) : driver_report(library)) ? 0 : 1;
}
