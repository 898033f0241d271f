// Keeps the GPU busy for a given share of each period, and prints the share by the GPU's own clock.
// Usage: duty PERCENT PERIOD_MS SECONDS
#include "workload.cuh"

struct ledger {
    unsigned long long first_ns, last_ns, busy_ns;
};

__global__ void spin(unsigned long long length_ns, ledger *total)
{
    unsigned long long start = device_ns(), now;

    while ((now = device_ns()) < start + length_ns)
        continue;
    if (!total->first_ns)
        total->first_ns = start;
    total->last_ns = now;
    total->busy_ns += now - start;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    double share = atof(argv[1]) / 100, period = atof(argv[2]) / 1000;
    ledger *total, result;

    CHECK(cudaMalloc(&total, sizeof(*total)));
    for (double end = seconds_now() + atof(argv[3]); seconds_now() < end;) {
        spin<<<1, 1>>>(share * period * 1e9, total);
        CHECK(cudaDeviceSynchronize());
        for (double wake = seconds_now() + (1 - share) * period; seconds_now() < wake;)
            continue;
    }
    CHECK(cudaMemcpy(&result, total, sizeof(result), cudaMemcpyDeviceToHost));
    printf("{\"busy_pct\": %.2f}\n", 100.0 * result.busy_ns / (result.last_ns - result.first_ns));
    return 0;
}
