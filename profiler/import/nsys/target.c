/* The machine that Nsight Systems profiled. */
#include "profiler/import/nsys/nsys.h"

#include "util/hash.h"

static uint64_t cuda_device_key(int64_t pid, int64_t cuda_number)
{
    return hash_combine((uint64_t)pid, (uint64_t)cuda_number);
}

/*
 * Devices keep the numbers that the job gave them. Where CUDA_VISIBLE_DEVICES makes those disagree
 * between processes, the machine's numbers stand instead.
 */
static void read_device_numbers(struct nsys *nsys)
{
    struct tables *tables = nsys->tables;
    struct map gpu_by_number = {0};

    for (tables_scan(tables, "TARGET_INFO_CUDA_DEVICE", "gpuId? cudaId pid");
         tables_next(tables);) {
        uint64_t gpu = (uint32_t)tables_integer(tables, 0);
        uint64_t number = (uint32_t)tables_integer(tables, 1);
        uint64_t known_gpu = map_get(&gpu_by_number, number);
        uint64_t known_number = map_get(&nsys->cuda_number_by_gpu, gpu);
        uint64_t key = cuda_device_key(tables_integer(tables, 2), (int64_t)number);

        if (tables_is_null(tables, 0))
            continue;
        nsys->maps_devices = true;
        nsys->numbers_clash |=
            (known_gpu && known_gpu != gpu + 1) || (known_number && known_number != number + 1);
        roster_check(&nsys->roster, map_put(&gpu_by_number, number, gpu + 1) &&
                                        map_put(&nsys->cuda_number_by_gpu, gpu, number + 1) &&
                                        map_put(&nsys->gpu_by_cuda_device, key, gpu + 1));
    }
    map_free(&gpu_by_number);
}

int64_t nsys_cuda_device(const struct nsys *nsys, int64_t pid, int64_t cuda_number)
{
    uint64_t gpu = nsys->numbers_clash
                       ? map_get(&nsys->gpu_by_cuda_device, cuda_device_key(pid, cuda_number))
                       : 0;

    return gpu ? (int64_t)gpu - 1 : cuda_number;
}

int64_t nsys_machine_device(const struct nsys *nsys, int64_t gpu)
{
    if (nsys->numbers_clash || !nsys->maps_devices)
        return gpu;
    return (int64_t)map_get(&nsys->cuda_number_by_gpu, (uint64_t)gpu) - 1;
}

static void read_gpus(struct nsys *nsys)
{
    enum {
        ID,
        CUDA_NUMBER,
        NAME,
        UUID,
        MAJOR,
        MINOR,
        SMS,
        HERTZ,
        WARPS,
        REGISTERS,
        SHARED,
        MEMORY
    };
    struct tables *tables = nsys->tables;

    tables_scan(tables, "TARGET_INFO_GPU",
                "id? cuDevice? name? uuid? computeMajor? computeMinor? smCount? clockRate? "
                "maxWarpsPerSm? maxRegistersPerSm? maxShmemPerSm? totalMemory?");
    while (tables_next(tables)) {
        int64_t number = nsys_machine_device(nsys, tables_integer(tables, ID));

        if (!nsys->maps_devices && !tables_is_null(tables, CUDA_NUMBER))
            number = tables_integer(tables, CUDA_NUMBER);

        struct device *device = roster_describe_device(&nsys->roster, number);

        device->name = writer_cstring(nsys->writer, tables_text(tables, NAME));
        device->uuid = writer_cstring(nsys->writer, tables_text(tables, UUID));
        device->compute_major = (int32_t)tables_integer(tables, MAJOR);
        device->compute_minor = (int32_t)tables_integer(tables, MINOR);
        device->multiprocessors = (int32_t)tables_integer(tables, SMS);
        device->clock_khz = (int32_t)(tables_integer(tables, HERTZ) / 1000);
        device->threads_per_multiprocessor = (uint16_t)tables_integer(tables, WARPS) * 32;
        device->registers_per_multiprocessor = (int32_t)tables_integer(tables, REGISTERS);
        device->shared_bytes_per_multiprocessor = tables_integer(tables, SHARED);
        device->memory_bytes = tables_integer(tables, MEMORY);
    }
}

static void read_processes(struct nsys *nsys)
{
    struct tables *tables = nsys->tables;
    struct roster *roster = &nsys->roster;

    for (tables_scan(tables, "PROCESSES", "globalPid name?"); tables_next(tables);)
        roster_name_process(roster, nsys_pid(tables_integer(tables, 0)), tables_text(tables, 1));
    for (tables_scan(tables, "ThreadNames", "globalTid nameId"); tables_next(tables);) {
        int64_t id = tables_integer(tables, 0);

        roster_name_thread(roster, nsys_pid(id), nsys_tid(id), tables_string(tables, 1));
    }
    for (tables_scan(tables, "MPI_RANKS", "globalTid rank"); tables_next(tables);) {
        int32_t rank = (int32_t)tables_integer(tables, 1);

        if (rank >= 0)
            roster_describe_process(roster, nsys_pid(tables_integer(tables, 0)))->rank = rank;
    }
}

void nsys_read_target(struct nsys *nsys)
{
    struct tables *tables = nsys->tables;

    nsys->roster.vendor = writer_cstring(nsys->writer, "NVIDIA");
    /* The rest of this table is the environment, which is never stored. */
    for (tables_scan(tables, "TARGET_INFO_SYSTEM_ENV", "name? value?"); tables_next(tables);)
        if (strcmp(tables_text(tables, 0), "Hostname") == 0)
            nsys->roster.host = writer_cstring(nsys->writer, tables_text(tables, 1));
    tables_scan(tables, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs?");
    if (tables_next(tables) && tables_integer(tables, 0) > 0)
        writer_set_wall_zero(nsys->writer, tables_integer(tables, 0));
    tables_scan(tables, "ANALYSIS_DETAILS", "duration?");
    if (tables_next(tables))
        nsys->session_ns = tables_integer(tables, 0);
    read_device_numbers(nsys);
    read_gpus(nsys);
    read_processes(nsys);
}
