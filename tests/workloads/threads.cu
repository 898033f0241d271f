// Four threads launch, copy, capture and replay on their own streams, and check every result. It
// prints its memory use after 3 s and at the end. Usage: threads SECONDS
#include <thread>
#include <unistd.h>
#include <vector>

#include "workload.cuh"

constexpr int BATCH = 20;

__global__ void advance(unsigned *state)
{
    *state = *state * 1664525u + 1013904223u;
}

static void work(unsigned expected, double end)
{
    cudaGraphExec_t replay = nullptr;
    cudaStream_t stream;
    unsigned *state, found;

    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&state, sizeof(*state)));
    CHECK(cudaMemcpyAsync(state, &expected, sizeof(expected), cudaMemcpyHostToDevice, stream));
    for (long round = 0; seconds_now() < end; round++) {
        if (round % 500 == 0) {
            cudaGraph_t graph;

            if (replay)
                CHECK(cudaGraphExecDestroy(replay));
            CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
            for (int i = 0; i < BATCH; i++)
                advance<<<1, 1, 0, stream>>>(state);
            CHECK(cudaStreamEndCapture(stream, &graph));
            CHECK(cudaGraphInstantiate(&replay, graph));
            CHECK(cudaGraphDestroy(graph));
        }
        for (int i = 0; i < BATCH; i++)
            advance<<<1, 1, 0, stream>>>(state);
        CHECK(cudaGraphLaunch(replay, stream));
        CHECK(cudaMemcpyAsync(&found, state, sizeof(found), cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
        for (int i = 0; i < 2 * BATCH; i++)
            expected = expected * 1664525u + 1013904223u;
        if (found != expected) {
            fprintf(stderr, "wrong result in round %ld\n", round);
            exit(1);
        }
    }
}

static void memory_print(const char *when)
{
    FILE *file = fopen("/proc/self/statm", "r");
    size_t free_bytes, total_bytes;
    long pages = 0;

    if (!file || fscanf(file, "%*s %ld", &pages) != 1)
        exit(1);
    fclose(file);
    CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    printf("{\"when\": \"%s\", \"host_mb\": %ld, \"device_mb\": %zu}\n", when,
           pages * getpagesize() >> 20, (total_bytes - free_bytes) >> 20);
}

int main(int argc, char **argv)
{
    std::vector<std::thread> threads;

    CHECK(cudaFree(nullptr));
    for (unsigned seed = 0; seed < 4; seed++)
        threads.emplace_back(work, seed, seconds_now() + (argc > 1 ? atof(argv[1]) : 5));
    sleep(3);
    memory_print("start");
    for (auto &thread : threads)
        thread.join();
    memory_print("end");
    return 0;
}
