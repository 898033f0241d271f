// Four kernels, each with one planted stall and one launching function. Usage: planted SECONDS
// A "planted:" comment marks the line that should collect the samples.
#include <nvtx3/nvToolsExt.h>

#include "workload.cuh"

constexpr int BLOCKS = 528, THREADS = 256;
constexpr unsigned LINKS = 1u << 28; // 1 GiB

__global__ void fill_links(unsigned *next)
{
    for (unsigned i = blockIdx.x * THREADS + threadIdx.x; i < LINKS; i += BLOCKS * THREADS)
        next[i] = (i * 1664525u + 1013904223u) % LINKS;
}

__global__ void pointer_chase(const unsigned *next, unsigned *out, int hops)
{
    unsigned id = blockIdx.x * THREADS + threadIdx.x, at = id * 1999 % LINKS;
#pragma unroll 1
    for (int i = 0; i < hops; i++)
        at = next[at]; // planted: pointer_chase
    out[id] = at;
}

__global__ void bank_conflicts(unsigned *out, int rounds)
{
    __shared__ volatile unsigned tile[32][32];
    unsigned lane = threadIdx.x % 32, sum = 0;

    for (int i = threadIdx.x; i < 32 * 32; i += THREADS)
        tile[i / 32][i % 32] = i;
    __syncthreads();
    for (int i = 0; i < rounds; i++)
        sum += tile[lane][i % 32]; // planted: bank_conflicts
    out[blockIdx.x * THREADS + threadIdx.x] = sum;
}

__global__ void barrier_imbalance(float *out, int work)
{
    __shared__ float result;

    if (threadIdx.x < 32) {
        float value = threadIdx.x;
        for (int i = 0; i < work; i++)
            value = value * 0.999f + 1.0f;
        result = value;
    }
    // A warp that waits at a barrier is sampled at the instruction after it.
    __syncthreads();
    out[blockIdx.x * THREADS + threadIdx.x] = result; // planted: barrier_imbalance
}

__global__ void fp64_chain(double *out, double k, int rounds)
{
    double a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;

    for (int i = 0; i < rounds; i++)
        a = a * k + k, b = b * k + k, c = c * k + k, d = d * k + k; // planted: fp64_chain
    out[blockIdx.x * THREADS + threadIdx.x] = a + b + c + d;
}

__attribute__((noinline)) void run_pointer_chase(const unsigned *next, void *out)
{
    pointer_chase<<<BLOCKS, THREADS>>>(next, (unsigned *)out, 64);
    CHECK(cudaGetLastError());
}

__attribute__((noinline)) void run_bank_conflicts(void *out)
{
    bank_conflicts<<<BLOCKS, THREADS>>>((unsigned *)out, 512);
    CHECK(cudaGetLastError());
}

__attribute__((noinline)) void run_barrier_imbalance(void *out)
{
    barrier_imbalance<<<BLOCKS, THREADS>>>((float *)out, 60000);
    CHECK(cudaGetLastError());
}

__attribute__((noinline)) void run_fp64_chain(void *out)
{
    fp64_chain<<<BLOCKS, THREADS>>>((double *)out, 0.5, 5000);
    CHECK(cudaGetLastError());
}

int main(int argc, char **argv)
{
    unsigned *next;
    void *out;

    CHECK(cudaMalloc(&next, LINKS * sizeof(*next)));
    CHECK(cudaMalloc(&out, BLOCKS * THREADS * sizeof(double)));
    fill_links<<<BLOCKS, THREADS>>>(next);
    nvtxRangePushA("solve");
    for (double end = seconds_now() + (argc > 1 ? atof(argv[1]) : 5); seconds_now() < end;) {
        nvtxRangePushA("iteration");
        run_pointer_chase(next, out);
        run_bank_conflicts(out);
        run_barrier_imbalance(out);
        run_fp64_chain(out);
        CHECK(cudaDeviceSynchronize());
        nvtxRangePop();
    }
    nvtxRangePop();
    return 0;
}
