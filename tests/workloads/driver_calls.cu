// Prints the nanoseconds that the cheapest driver call takes: the best of many rounds.
#include <algorithm>

#include <cuda.h>

#include "workload.cuh"

constexpr int CALLS = 1000000;

int main()
{
    CUresult (*get_current)(CUcontext *);
    CUcontext context;
    double best = 1;

    CHECK(cudaFree(nullptr));
    CHECK(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", (void **)&get_current, 12000, 0));
    for (int round = 0; round < 20; round++) {
        double start = seconds_now();

        for (int i = 0; i < CALLS; i++)
            get_current(&context);
        best = std::min(best, seconds_now() - start);
    }
    printf("%.1f\n", best / CALLS * 1e9);
    return 0;
}
