#include "queries/stall_reasons.h"

#include <string.h>

#include "util/array.h"

#define NVIDIA_DOCS                                                                                \
    "https://docs.nvidia.com/nsight-compute/ProfilingGuide/index.html#warp-stall-reasons"
#define INTEL_DOCS                                                                                 \
    "https://intel.com/content/www/us/en/docs/oneapi/optimization-guide-gpu/2024-0/"               \
    "hardware-assisted-stall-sampling.html"

#define NVIDIA(name, meaning, remedy)                                                              \
    {                                                                                              \
        name, "NVIDIA", meaning, remedy, NVIDIA_DOCS, false                                        \
    }
#define INTEL(name, meaning, remedy)                                                               \
    {                                                                                              \
        name, "Intel", meaning, remedy, INTEL_DOCS, false                                          \
    }

const struct stall_reason stall_reasons[] = {
    {"selected", "NVIDIA", "Not a stall: the warp issued an instruction.", "None.", NVIDIA_DOCS,
     true},
    NVIDIA("not_selected", "The warp was ready, but the scheduler chose another.",
           "None by itself: there are enough warps. Look at the other reasons."),
    NVIDIA("long_scoreboard",
           "Waiting for a global, local or texture memory access. The sampled line uses the value; "
           "the load is earlier.",
           "Coalesce accesses, improve locality, reuse data through shared memory, or keep more "
           "loads in flight."),
    NVIDIA("short_scoreboard",
           "Waiting for shared memory, a special math function or an indirect branch.",
           "Remove shared-memory bank conflicts by padding or swizzling, and keep hot values in "
           "registers."),
    NVIDIA("wait", "Waiting out the fixed latency of an earlier instruction.",
           "Usually minor. Unroll, interleave independent work, or run more warps."),
    NVIDIA("barrier", "Waiting at __syncthreads() for the rest of its block.",
           "Balance the work before the barrier across warps, or use smaller blocks or fewer "
           "barriers."),
    NVIDIA("membar", "Waiting at a memory fence for earlier accesses to complete.",
           "Use fewer fences, or ones of narrower scope."),
    NVIDIA("math_pipe_throttle", "The arithmetic pipeline that it needs is saturated.",
           "The kernel is compute-bound on one pipe: do less arithmetic, avoid FP64, or move to "
           "lower precision or tensor cores."),
    NVIDIA("mio_throttle", "The queue for shared-memory and special math instructions is full.",
           "Remove bank conflicts, and use fewer, wider shared-memory accesses."),
    NVIDIA("lg_throttle", "The queue for global and local memory instructions is full.",
           "Use fewer, wider accesses, and remove register spills."),
    NVIDIA("tex_throttle", "The queue of the texture unit is full.",
           "Issue fewer or wider texture and surface fetches. On some GPUs FP64 math shares this "
           "queue."),
    NVIDIA("imc_miss",
           "Waiting for a miss in the constant cache, which holds kernel parameters too.",
           "Have a warp read one constant address at a time. In very short kernels it is start-up "
           "cost: fuse them."),
    NVIDIA("no_instructions", "Waiting for its next instruction to be fetched.",
           "In very short kernels it is start-up cost: fuse them. In large ones, unroll and inline "
           "less."),
    NVIDIA("branch_resolving", "Waiting for the target of a branch to be computed.",
           "Branch less, and keep the threads of a warp on one path."),
    NVIDIA("dispatch_stall",
           "The dispatcher held the instruction back, as for a register conflict.",
           "Seldom fixable directly; look at the other reasons."),
    NVIDIA("drain", "The warp has exited, and waits for its stores to complete.",
           "Coalesce the final stores, or spread them through the kernel."),
    NVIDIA("sleeping", "Every thread of the warp is asleep, yielded or blocked.",
           "Shorten __nanosleep() calls and spin-waits. Idle producer or consumer warps show here "
           "by design."),
    NVIDIA("warpgroup_arrive", "Waiting for its warpgroup's asynchronous matrix instructions.",
           "Expected in a GEMM that keeps the tensor cores busy. Otherwise, overlap more stages of "
           "loads and math."),
    NVIDIA("misc", "A hardware reason with no counter of its own.",
           "None; look at the other reasons."),

    {"active", "Intel", "Not a stall: the vector engine was dispatching an instruction.", "None.",
     INTEL_DOCS, true},
    INTEL("sbid", "Waiting on a scoreboard token, typically for an earlier load.",
          "Coalesce accesses, improve locality, prefetch, or reuse data through shared local "
          "memory."),
    INTEL("send", "The unit that sends memory and sampler messages is busy.",
          "Use fewer, wider block loads and stores, and remove register spills."),
    INTEL("dist_acc",
          "Waiting for the result of a recent instruction, in a register or accumulator.",
          "Unroll, and interleave independent arithmetic."),
    INTEL("pipestall", "The instruction could not enter its ALU, as for a register bank conflict.",
          "Change the instruction mix: less extended math and FP64, or lower precision."),
    INTEL("control", "Waiting for the branch unit.",
          "Branch less, and keep the lanes of a sub-group on one path."),
    INTEL("sync", "Waiting to synchronise with other threads.",
          "Balance the work before each barrier, or use smaller work-groups or fewer barriers."),
    INTEL("inst_fetch", "Waiting for the instruction cache.",
          "Make the kernel smaller: unroll and inline less."),
    INTEL("tdr", "A pixel shader waits for an earlier one on the same pixels.",
          "Reduce overdraw, and ordered access to overlapping pixels."),
    INTEL("other", "A hardware reason with no counter of its own.",
          "None; look at the other reasons."),
    {"unlisted", "NVIDIA", "Reasons that this Nsight Compute report does not break out.",
     "Profile with `ncu --set full --page raw --csv` to get every reason.", NVIDIA_DOCS, false},
    {0},
};

const struct stall_reason *stall_reason_find(const char *name)
{
    /* Other counters and tools spell some reasons differently. */
    static const char *const spellings[][2] = {
        {"no_instruction", "no_instructions"}, {"gmma", "warpgroup_arrive"},
        {"dispatch", "dispatch_stall"},        {"pipe", "pipestall"},
        {"instr_fetch", "inst_fetch"},
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        name = strcmp(name, spellings[i][0]) == 0 ? spellings[i][1] : name;
    for (const struct stall_reason *reason = stall_reasons; reason->name; reason++) {
        if (strcmp(reason->name, name) == 0)
            return reason;
    }
    return NULL;
}
