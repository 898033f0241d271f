// Attaches and finalizes CUPTI, with nothing enabled, and prints how much memory each cycle leaks.
#include <malloc.h>

#include <cupti.h>

#include "workload.cuh"

constexpr int CYCLES = 100;

static void cycle()
{
    CUpti_SubscriberHandle subscriber;
    CUpti_CallbackFunc ignore = [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {};

    if (cuptiSubscribe(&subscriber, ignore, nullptr) || cuptiFinalize())
        exit(1);
}

int main()
{
    size_t free_before, free_after, total;

    CHECK(cudaFree(nullptr));
    cycle();
    CHECK(cudaMemGetInfo(&free_before, &total));
    long heap_before = mallinfo2().uordblks;
    for (int i = 0; i < CYCLES; i++)
        cycle();
    CHECK(cudaMemGetInfo(&free_after, &total));
    printf("{\"device_kb\": %ld, \"host_kb\": %ld}\n", long(free_before - free_after) / CYCLES >> 10,
           (long(mallinfo2().uordblks) - heap_before) / CYCLES >> 10);
    return 0;
}
