/*
 * A CUDA program for the fake driver: fake_job SCENARIO SECONDS [ARGUMENT]. It prints what each GPU
 * really did, as JSON. It reaches the driver as the CUDA runtime does, or if LINKED, directly.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

#include "tests/cuda/fake.h"
#include "util/array.h"
#include "util/clock.h"

#define STRING(name) #name
#ifdef LINKED
#define DRIVER(name) name
#else
#define DRIVER(name) ((__typeof__(name) *)function_find(STRING(name)))
#endif
#define CALL(name, ...) check(DRIVER(name)(__VA_ARGS__), #name)
#define NOT_INLINED __attribute__((noinline))

static void *library;
static int64_t end_ns;
static const char *argument;
static CUfunction first_kernel, second_kernel;

static void check(int result, const char *what)
{
    if (!result)
        return;
    fprintf(stderr, "fake_job: %s failed with %d\n", what, result);
    exit(1);
}

__attribute__((unused)) static void *function_find(const char *name)
{
    static __typeof__(cuGetProcAddress) *find;
    void *function;

    if (!find)
        find = dlsym(library, "cuGetProcAddress_v2");
    check(find(name, &function, 13000, 0, NULL), name);
    return function;
}

static bool is_running(void)
{
    return clock_monotonic() < end_ns;
}

static void sleep_for(int64_t ns)
{
    struct timespec length = clock_timespec(ns);

    nanosleep(&length, NULL);
}

static void device_use(int device)
{
    CUcontext context;

    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
}

NOT_INLINED static void launch(CUfunction function, uint64_t duration_ns, CUstream stream)
{
    CALL(cuLaunchKernel, function, 8, 1, 1, 32, 1, 1, 0, stream, (void *[]){&duration_ns}, NULL);
}

/* Two callers with frames of the same size: only their return addresses tell them apart. */
NOT_INLINED static void forward_pass(void)
{
    launch(first_kernel, 1500 * MICROSECOND, NULL);
}

NOT_INLINED static void backward_pass(void)
{
    launch(second_kernel, 500 * MICROSECOND, NULL);
}

static void step(void)
{
    nvtxRangePushA("step");
    forward_pass();
    backward_pass();
    CALL(cuStreamSynchronize, NULL);
    nvtxRangePop();
}

/* 2 ms of work, then ARGUMENT milliseconds of sleep. */
static void run_steps(void)
{
    nvtxRangePushW(L"\u00e9poque");
    while (is_running()) {
        step();
        sleep_for((int64_t)(strtod(argument, NULL) * MILLISECOND));
    }
    nvtxRangePop();
}

/* The host runs ARGUMENT milliseconds ahead of the GPU. */
static void run_queue(void)
{
    while (is_running()) {
        CALL(cuMemcpyHtoDAsync, 0, NULL, 1000000, NULL);
        for (long i = strtol(argument, NULL, 10) / 2; i > 0; i--) {
            forward_pass();
            backward_pass();
        }
        CALL(cuStreamSynchronize, NULL);
    }
}

static void *thread_run(void *device)
{
    device_use((int)(intptr_t)device);
    while (is_running()) {
        launch(first_kernel, 50 * MICROSECOND, NULL);
        CALL(cuStreamSynchronize, NULL);
    }
    return NULL;
}

/* Four threads, over ARGUMENT devices. */
static void run_threads(void)
{
    pthread_t threads[4];

    for (intptr_t i = 0; i < 4; i++)
        check(
            pthread_create(&threads[i], NULL, thread_run, (void *)(i % strtol(argument, NULL, 10))),
            "pthread_create");
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

NOT_INLINED static void replay(CUgraph graph)
{
    CALL(cuGraphLaunch, (CUgraphExec)graph, NULL);
}

/* Slow captures, each replayed for a while. */
static void run_graphs(void)
{
    CUstream stream;
    CUgraph graph;

    CALL(cuStreamCreate, &stream, 0);
    while (is_running()) {
        CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        launch(first_kernel, 300 * MICROSECOND, stream);
        sleep_for(15 * MILLISECOND);
        launch(second_kernel, 100 * MICROSECOND, stream);
        CALL(cuStreamEndCapture, stream, &graph);
        for (int i = 0; i < 100; i++) {
            replay(graph);
            CALL(cuStreamSynchronize, NULL);
        }
    }
}

static void *endless_wait(void *unused)
{
    device_use(0);
    CALL(cuStreamSynchronize, NULL);
    return unused;
}

/* A kernel that ends only after later launches, and if ARGUMENT is 1, a thread that waits for it.
 */
static void run_endless(void)
{
    bool waited_for = argument[0] == '1';
    pthread_t waiter;

    launch(first_kernel, FAKE_FOREVER, NULL);
    if (waited_for)
        check(pthread_create(&waiter, NULL, endless_wait, NULL), "pthread_create");
    for (int i = 0; i < 300; i++) {
        launch(second_kernel, MICROSECOND, NULL);
        sleep_for(MILLISECOND);
    }
    ((__typeof__(fake_release) *)dlsym(library, "fake_release"))();
    if (waited_for)
        pthread_join(waiter, NULL);
    run_steps();
}

/* Children that use NVTX and exit in the ordinary way, as a data loader's workers do. */
static void run_forks(void)
{
    while (is_running()) {
        int status;
        pid_t child;

        step();
        if ((child = fork()) == 0) {
            nvtxRangePushA("load");
            exit(0);
        }
        check(waitpid(child, &status, 0) != child || status, "a child");
    }
}

static void run_resets(void)
{
    while (is_running()) {
        for (int i = 0; i < 20; i++)
            step();
        CALL(cuDevicePrimaryCtxReset, 0);
        sleep_for(5 * MILLISECOND);
        device_use(0);
    }
}

static void CUPTIAPI neighbour_callback(void *unused, CUpti_CallbackDomain domain,
                                        CUpti_CallbackId id, const void *data)
{
    (void)unused, (void)domain, (void)id, (void)data;
}

/* Subscribes to CUPTI half way through, as torch.profiler does, and must succeed. */
static void run_neighbour(void)
{
    void *cupti = dlopen("libcupti.so.13", RTLD_LAZY);
    int64_t half_ns = (clock_monotonic() + end_ns) / 2;
    CUpti_SubscriberHandle subscriber;

    while (clock_monotonic() < half_ns)
        step();
    check(((__typeof__(cuptiSubscribe) *)dlsym(cupti, "cuptiSubscribe"))(&subscriber,
                                                                         neighbour_callback, NULL),
          "cuptiSubscribe");
    run_steps();
}

/* Closes every descriptor, and gets the shim's number back for the file ARGUMENT. */
static void run_descriptors(void)
{
    step();
    sleep_for(100 * MILLISECOND);
    closefrom(3);
    for (int i = 0; i < 32; i++)
        check(open(argument, O_WRONLY | O_CREAT | O_APPEND, 0600) < 0, "open");
    while (is_running())
        step();
}

/* Launches through an address that the gate never saw. */
static void run_bypass(void)
{
    void *(*real_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
    __typeof__(cuStreamSynchronize) *wait = real_dlsym(library, "cuStreamSynchronize");

    while (is_running()) {
        step();
        check(wait(NULL), "cuStreamSynchronize");
    }
}

static void run_arguments(void)
{
    CUipcMemHandle handle;
    CUdeviceptr sum;

    for (size_t i = 0; i < sizeof(handle.reserved); i++)
        handle.reserved[i] = (char)i;
    CALL(cuTexRefSetMipmapLevelClamp, NULL, 1.5F, 2.5F);
    CALL(cuIpcOpenMemHandle, &sum, handle, 5);
    check(sum != 5 + 63 * 64 / 2, "passing a structure");
    check(DRIVER(cuLaunchKernel)(first_kernel, 0, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&sum}, NULL) !=
              CUDA_ERROR_INVALID_VALUE,
          "returning an error");
    check(dlsym(RTLD_DEFAULT, "cuGraphClone") || !dlerror(), "looking up what is not there");
    check(dlsym(RTLD_NEXT, "puts") != (void *)puts, "RTLD_NEXT");
}

/* More records than any buffer holds. */
static void run_flood(void)
{
    for (long i = strtol(argument, NULL, 10); i > 0; i--)
        launch(first_kernel, 100, NULL);
    run_steps();
}

static const void *image_read(const char *path)
{
    int fd = path ? open(path, O_RDONLY) : -1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return "// PTX";
    return mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
}

static void truth_print(void)
{
    for (int device = 0; device < FAKE_DEVICES; device++) {
        int64_t busy_ns, span_ns;
        uint64_t activities;

        ((__typeof__(fake_truth) *)dlsym(library, "fake_truth"))(device, &activities, &busy_ns,
                                                                 &span_ns);
        printf("%s{\"activities\": %llu, \"busy_ns\": %lld, \"active_span_ns\": %lld}",
               device ? ", " : "[", (unsigned long long)activities, (long long)busy_ns,
               (long long)span_ns);
    }
    puts("]");
}

static void *thread_exit(void *unused)
{
    truth_print();
    exit(0);
    return unused;
}

static void run_exit_elsewhere(void)
{
    pthread_t thread;

    run_steps();
    check(pthread_create(&thread, NULL, thread_exit, NULL), "pthread_create");
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"steps", run_steps},
        {"queue", run_queue},
        {"threads", run_threads},
        {"graphs", run_graphs},
        {"endless", run_endless},
        {"forks", run_forks},
        {"resets", run_resets},
        {"bypass", run_bypass},
        {"neighbour", run_neighbour},
        {"exit_elsewhere", run_exit_elsewhere},
        {"arguments", run_arguments},
        {"flood", run_flood},
        {"descriptors", run_descriptors},
    };
    const char *rank = getenv("LOCAL_RANK");
    CUmodule module;

    library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (argc < 3 || !library)
        return 2;
    argument = argc > 3 ? argv[3] : "0";
    CALL(cuInit, 0);
    device_use(rank ? (int)strtol(rank, NULL, 10) : 0);
    CALL(cuModuleLoadData, &module, image_read(getenv("FAKE_IMAGE")));
    CALL(cuModuleGetFunction, &first_kernel, module, "_Z13pointer_chasePKjPji");
    CALL(cuModuleGetFunction, &second_kernel, module, "second");
    end_ns = clock_monotonic() + (int64_t)(strtod(argv[2], NULL) * SECOND);
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            truth_print();
            return 0;
        }
    return 2;
}
