/* Nsight Systems' tables of GPU work, metrics and memory. */
#include "profiler/import/nsys/nsys.h"

#include "util/hash.h"
#include "util/number.h"

/* Every table of CUDA work is scanned with these columns first. */
#define WORK_COLUMNS "start end deviceId streamId? correlationId? globalPid? graphNodeId? "
enum {
    START,
    END,
    DEVICE,
    STREAM,
    CORRELATION,
    PROCESS,
    GRAPH_NODE,
    OWN_COLUMNS
};

/* Indexed by the values of ENUM_CUDA_MEMCPY_OPER and ENUM_CUDA_MEM_KIND. */
static const uint8_t directions[] = {
    COPY_UNKNOWN,
    COPY_HOST_TO_DEVICE,
    COPY_DEVICE_TO_HOST,
    COPY_HOST_TO_DEVICE,
    COPY_DEVICE_TO_HOST,
    COPY_DEVICE_TO_DEVICE,
    COPY_DEVICE_TO_DEVICE,
    COPY_DEVICE_TO_DEVICE,
    COPY_DEVICE_TO_DEVICE,
    COPY_HOST_TO_HOST,
    COPY_PEER,
    COPY_HOST_TO_DEVICE,
    COPY_DEVICE_TO_HOST,
    COPY_DEVICE_TO_DEVICE,
};
#define FIRST_UNIFIED_COPY 11
static const uint8_t memories[] = {MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_DEVICE,
                                   MEMORY_MANAGED,  MEMORY_DEVICE, MEMORY_MANAGED};

static struct activity work_in_row(struct nsys *nsys, enum activity_kind kind)
{
    struct tables *tables = nsys->tables;
    int64_t pid = nsys_pid(tables_integer(tables, PROCESS));
    int64_t number = nsys_cuda_device(nsys, pid, tables_integer(tables, DEVICE));
    struct device *device = roster_describe_device(&nsys->roster, number);

    nsys->activities++;
    if (device->rank == RANK_NONE)
        device->rank = roster_describe_process(&nsys->roster, pid)->rank;
    return (struct activity){
        .start_ns = tables_integer(tables, START),
        .end_ns = tables_integer(tables, END),
        .correlation = (uint64_t)tables_integer(tables, CORRELATION),
        .stream = tables_integer(tables, STREAM),
        .process = roster_process(&nsys->roster, pid),
        .device = roster_device(&nsys->roster, number),
        .kind = kind,
        .in_graph = tables_integer(tables, GRAPH_NODE) != 0,
    };
}

static void read_kernels(struct nsys *nsys)
{
    enum {
        NAME = OWN_COLUMNS,
        SHORT_NAME,
        REGISTERS,
        STATIC,
        DYNAMIC,
        GRID,
        BLOCK = GRID + 3
    };
    struct tables *tables = nsys->tables;

    tables_scan(tables, "CUPTI_ACTIVITY_KIND_KERNEL",
                WORK_COLUMNS "demangledName? shortName? registersPerThread? staticSharedMemory? "
                             "dynamicSharedMemory? gridX? gridY? gridZ? blockX? blockY? blockZ?");
    while (tables_next(tables)) {
        struct activity kernel = work_in_row(nsys, ACTIVITY_KERNEL);
        struct launch_shape shape = {
            .registers = (uint32_t)tables_integer(tables, REGISTERS),
            .shared_bytes = (uint32_t)tables_integer(tables, STATIC) +
                            (uint32_t)tables_integer(tables, DYNAMIC),
        };

        for (int axis = 0; axis < 3; axis++) {
            shape.grid[axis] = (uint32_t)tables_integer(tables, GRID + axis);
            shape.block[axis] = (uint32_t)tables_integer(tables, BLOCK + axis);
        }
        kernel.shape = shape.grid[0] ? writer_shape(nsys->writer, &shape) : 0;
        kernel.name = tables_string_id(tables, NAME, nsys->writer);
        if (!kernel.name) {
            const char *name = tables_string(tables, SHORT_NAME);

            kernel.name = roster_kernel_name(&nsys->roster, name, strlen(name));
        }
        roster_add_activity(&nsys->roster, &kernel);
    }
}

static enum memory_kind memory_in(struct tables *tables, int column)
{
    uint64_t kind = (uint64_t)tables_integer(tables, column);

    return tables_is_null(tables, column) || kind >= COUNT_OF(memories) ? MEMORY_UNKNOWN
                                                                        : memories[kind];
}

static void read_copies(struct nsys *nsys)
{
    enum {
        BYTES = OWN_COLUMNS,
        KIND,
        SOURCE,
        DESTINATION
    };
    struct tables *tables = nsys->tables;

    tables_scan(tables, "CUPTI_ACTIVITY_KIND_MEMCPY",
                WORK_COLUMNS "bytes? copyKind? srcKind? dstKind?");
    while (tables_next(tables)) {
        struct activity copy = work_in_row(nsys, ACTIVITY_COPY);
        uint64_t kind = (uint64_t)tables_integer(tables, KIND);

        copy.bytes = (uint64_t)tables_integer(tables, BYTES);
        copy.direction = kind < COUNT_OF(directions) ? directions[kind] : COPY_UNKNOWN;
        copy.memory =
            memory_in(tables, copy.direction == COPY_DEVICE_TO_HOST ? DESTINATION : SOURCE);
        if (kind >= FIRST_UNIFIED_COPY && kind < COUNT_OF(directions))
            copy.memory = MEMORY_MANAGED;
        roster_add_copy(&nsys->roster, copy);
    }
}

/* Work that has no name of its own. */
static void read_unnamed(struct nsys *nsys, const char *table, enum activity_kind kind,
                         const char *name)
{
    enum {
        BYTES = OWN_COLUMNS,
        GRAPH
    };
    struct tables *tables = nsys->tables;
    struct text text = {0};

    for (tables_scan(tables, table, WORK_COLUMNS "bytes? graphId?"); tables_next(tables);) {
        struct activity work = work_in_row(nsys, kind);

        text_truncate(&text, 0);
        text_printf(&text, "%s", name);
        if (kind == ACTIVITY_GRAPH)
            text_printf(&text, " %u", (unsigned)tables_integer(tables, GRAPH));
        work.name = writer_cstring(nsys->writer, text_string(&text));
        work.bytes = (uint64_t)tables_integer(tables, BYTES);
        work.in_graph |= kind == ACTIVITY_GRAPH;
        roster_add_activity(&nsys->roster, &work);
    }
    text_free(&text);
}

static void read_graphics(struct nsys *nsys, const char *table)
{
    enum {
        GPU = END + 1,
        THREAD,
        CALL,
        NAME,
        CONTEXT
    };
    struct tables *tables = nsys->tables;

    tables_scan(tables, table, "start end gpu? globalTid? correlationId? nameId? contextId?");
    while (tables_next(tables)) {
        string_id name = tables_string_id(tables, NAME, nsys->writer);
        struct activity stage = {
            .start_ns = tables_integer(tables, START),
            .end_ns = tables_integer(tables, END),
            .correlation = nsys_graphics_correlation(tables_integer(tables, CALL)),
            .stream = tables_integer(tables, CONTEXT),
            .process = roster_process(&nsys->roster, nsys_pid(tables_integer(tables, THREAD))),
            .device = roster_device(&nsys->roster, tables_integer(tables, GPU)),
            .name = name ? name : writer_cstring(nsys->writer, table),
            .kind = ACTIVITY_RENDER_STAGE,
        };

        nsys->activities++;
        roster_add_activity(&nsys->roster, &stage);
    }
}

static uint64_t metric_key(struct tables *tables)
{
    return hash_combine((uint64_t)tables_integer(tables, 0), (uint64_t)tables_integer(tables, 1));
}

static void read_metrics(struct nsys *nsys)
{
    struct tables *tables = nsys->tables;
    struct map names = {0};
    string_id clock = 0;

    tables_scan(tables, "TARGET_INFO_GPU_METRICS", "typeId metricId metricName");
    while (tables_next(tables)) {
        /* "SMs Active [Throughput %]" */
        const char *name = tables_text(tables, 2), *unit = strstr(name, " [");
        uint64_t name_id =
            writer_string(nsys->writer, name, unit ? (size_t)(unit - name) : strlen(name));
        uint64_t unit_id = unit ? writer_string(nsys->writer, unit + 2, strcspn(unit + 2, "]")) : 0;

        if (text_starts_with(name, "GPC Clock Frequency")) {
            name_id = clock = writer_cstring(nsys->writer, "sm_clock");
            unit_id = writer_cstring(nsys->writer, "MHz");
        }
        roster_check(&nsys->roster, map_put(&names, metric_key(tables), unit_id << 32 | name_id));
    }

    uint64_t skipped = 0;

    for (tables_scan(tables, "GPU_METRICS", "typeId metricId timestamp value");
         tables_next(tables);) {
        uint64_t name = map_get(&names, metric_key(tables));
        int64_t number = nsys_machine_device(nsys, tables_integer(tables, 0) & 0xff);
        struct counter_sample sample = {
            .time_ns = tables_integer(tables, 2),
            .name = (string_id)name,
            .unit = (string_id)(name >> 32),
            .value = tables_double(tables, 3),
        };

        if (!sample.name || number < 0) {
            skipped++;
            continue;
        }
        /* The clock is labelled MHz, but some versions store hertz. */
        if (sample.name == clock && sample.value > 1e5)
            sample.value /= 1e6;
        sample.device = roster_device(&nsys->roster, number);
        roster_add_counter(&nsys->roster, &sample);
    }
    roster_report_skipped(&nsys->roster, skipped, "GPU metrics without a name, or of hidden GPUs");
    map_free(&names);
}

static int compare_events(const void *left, const void *right)
{
    const struct memory_event *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(b->bytes, a->bytes);
}

/* The totals count from the start of the capture. */
static void read_allocations(struct nsys *nsys)
{
    enum {
        TIME,
        PID,
        NUMBER,
        BYTES,
        KIND,
        IS_RELEASE
    };
    struct tables *tables = nsys->tables;
    ARRAY_OF(struct memory_event) events = {0};
    struct map totals = {0};

    tables_scan(tables, "CUDA_GPU_MEMORY_USAGE_EVENTS",
                "start globalPid deviceId bytes memKind? memoryOperationType");
    while (tables_next(tables)) {
        enum memory_kind kind = memory_in(tables, KIND);
        int64_t number = nsys_cuda_device(nsys, nsys_pid(tables_integer(tables, PID)),
                                          tables_integer(tables, NUMBER));
        int64_t bytes = max_i64(tables_integer(tables, BYTES), 0);
        struct memory_event event = {
            .time_ns = tables_integer(tables, TIME),
            .bytes = tables_integer(tables, IS_RELEASE) ? -bytes : bytes,
        };

        if (kind != MEMORY_PAGEABLE && kind != MEMORY_PINNED)
            event.device = roster_device(&nsys->roster, number);
        roster_check(&nsys->roster, array_push(&events, event));
    }
    array_sort(&events, compare_events);
    for (size_t i = 0; i < events.count; i++) {
        struct memory_event *event = &events.items[i];
        int64_t total =
            max_i64(time_add((int64_t)map_get(&totals, event->device), event->bytes), 0);

        event->allocated_bytes = event->reserved_bytes = total;
        roster_check(&nsys->roster, map_put(&totals, event->device, (uint64_t)total));
        roster_add_memory_event(&nsys->roster, event);
    }
    array_free(&events);
    map_free(&totals);
}

void nsys_read_device_tables(struct nsys *nsys)
{
    read_kernels(nsys);
    read_copies(nsys);
    read_unnamed(nsys, "CUPTI_ACTIVITY_KIND_MEMSET", ACTIVITY_MEMSET, "Memset");

    uint64_t before_graphs = nsys->activities;

    read_unnamed(nsys, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", ACTIVITY_GRAPH, "CUDA graph");
    if (nsys->activities > before_graphs)
        writer_add_caveat(nsys->writer, "whole_graphs", nsys->activities - before_graphs,
                          "Graph replays were traced whole: their kernels are unknown, and gaps "
                          "inside them count as busy. Capture with --cuda-graph-trace=node.");
    read_graphics(nsys, "VULKAN_WORKLOAD");
    read_graphics(nsys, "OPENGL_WORKLOAD");
    read_graphics(nsys, "DX12_WORKLOAD");
    read_metrics(nsys);
    read_allocations(nsys);
}
