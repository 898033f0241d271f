#include "queries/idle.h"

static const struct {
    const char *meaning, *remedy;
} advice[CAUSE_COUNT] = {
    [CAUSE_PROFILER_OVERHEAD] =
        {"the profiler itself held the job",
         "Nothing to change in the job. Profile with a warm-up phase, or with fewer options."},
    [CAUSE_DATA_LOADING] = {"the host was loading the next batch",
                            "Load batches in parallel with the GPU: raise DataLoader num_workers, "
                            "set pin_memory=True and "
                            "persistent_workers=True, and move heavy decoding or augmentation "
                            "offline or onto the GPU."},
    [CAUSE_COMPILATION] = {"the host was compiling or loading GPU code",
                           "Warm up before timing, and keep the compile cache. If it recurs, stop "
                           "recompiles: fix or pad input "
                           "shapes (TORCH_LOGS=recompiles says why)."},
    [CAUSE_MEMORY_ALLOCATION] = {"the host was allocating or freeing memory through the driver",
                                 "Reuse buffers or use a pool (cudaMallocAsync). In PyTorch, "
                                 "remove empty_cache() calls and set "
                                 "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."},
    [CAUSE_IO] = {"the host was reading or writing files or sockets",
                  "Move the I/O to another thread or process, or do it less often: prefetch input, "
                  "and write "
                  "checkpoints and logs asynchronously."},
    [CAUSE_GARBAGE_COLLECTION] =
        {"the host was collecting garbage",
         "Call gc.freeze() after start-up, or gc.disable() and collect by hand at long intervals."},
    [CAUSE_PAGEABLE_COPY] = {"the host was staging a copy through pageable memory",
                             "Use pinned host memory (pin_memory=True, cudaHostAlloc) and copy "
                             "with non_blocking=True on a side "
                             "stream, or keep the data on the GPU."},
    [CAUSE_HOST_WAIT] = {"the launching thread was asleep or waiting for a lock",
                         "Remove the sleep, or speed up whatever the thread waits for; queue GPU "
                         "work before waiting."},
    [CAUSE_HOST_SYNC] = {"a sync had drained its queue and the host had yet to refill it",
                         "Remove syncs from the loop (.item(), .cpu(), printing or branching on a "
                         "tensor, synchronize()): keep "
                         "values on the GPU and read them back together, or a step later."},
    [CAUSE_LAUNCH_OVERHEAD] = {"the host launched kernels more slowly than the GPU ran them",
                               "Launch fewer, larger kernels: CUDA graphs "
                               "(torch.compile(mode=\"reduce-overhead\")), fusion, fused "
                               "optimizers or a larger batch."},
    [CAUSE_HOST_COMPUTE] = {"the host was running other code",
                            "Speed that code up, move it to another thread or the GPU, or queue "
                            "GPU work before it runs."},
    [CAUSE_UNKNOWN] = {"the host did something that was not recorded",
                       "Capture the host's side: mark phases with NVTX or record_function, or use "
                       "torch.profiler with "
                       "with_stack=True."},
    [CAUSE_DEPENDENCY_WAIT] =
        {"its next work was launched but could not start yet",
         "Find what the stream waits for (an event on another stream or device, a host callback, "
         "another "
         "process on the GPU) and start that earlier. Blocked host calls are victims, not causes."},
};

const char *cause_meaning(enum idle_cause cause)
{
    return advice[cause].meaning;
}

const char *cause_remedy(enum idle_cause cause)
{
    return advice[cause].remedy;
}
