/* Nsight Systems' tables of host calls and ranges. */
#include "profiler/import/nsys/nsys.h"

#include "util/number.h"

#define SPAN_COLUMNS "start end globalTid? "
enum {
    START,
    END,
    THREAD,
    NAME
};

/* From ENUM_NSYS_EVENT_TYPE. */
enum {
    NVTX_MARK = 34,
    NVTX_PUSH_POP = 59,
    NVTX_START_END = 60,
    NVTXT_MARK = 65,
    NVTXT_PUSH_POP = 70,
    NVTXT_START_END = 71,
};

/* From ENUM_CUPTI_OVERHEAD_TYPE: the driver's own work, which happens without a profiler too. */
enum {
    OVERHEAD_COMPILER = 2,
    OVERHEAD_MODULE_LOADING = 6,
    OVERHEAD_FUNCTION_LOADING = 7,
    OVERHEAD_QUEUE_FULL = 8,
};

struct chain_frame {
    int64_t chain, depth;
    string_id name, file;
};

static struct span span_in_row(struct nsys *nsys, enum span_kind kind)
{
    int64_t thread = tables_integer(nsys->tables, THREAD);

    return (struct span){
        .start_ns = tables_integer(nsys->tables, START),
        .end_ns = tables_integer(nsys->tables, END),
        .thread = roster_thread(&nsys->roster, nsys_pid(thread), nsys_tid(thread)),
        .kind = kind,
    };
}

static int compare_outermost_first(const void *left, const void *right)
{
    const struct chain_frame *a = left, *b = right;

    return a->chain != b->chain ? COMPARE(a->chain, b->chain) : COMPARE(b->depth, a->depth);
}

static void read_call_chains(struct nsys *nsys, struct map *stacks)
{
    struct tables *tables = nsys->tables;
    ARRAY_OF(struct chain_frame) frames = {0};
    uint32_t stack = 0;

    for (tables_scan(tables, "CUDA_CALLCHAINS", "id stackDepth symbol module?");
         tables_next(tables);) {
        struct chain_frame frame = {
            .chain = tables_integer(tables, 0),
            .depth = tables_integer(tables, 1),
            .name = tables_string_id(tables, 2, nsys->writer),
            .file = writer_cstring(nsys->writer, basename(tables_string(tables, 3))),
        };

        roster_check(&nsys->roster, array_push(&frames, frame));
    }
    array_sort(&frames, compare_outermost_first);
    for (size_t i = 0; i < frames.count; i++) {
        const struct chain_frame *frame = &frames.items[i];

        if (i && frame[-1].chain != frame->chain)
            stack = 0;
        stack = writer_frame(nsys->writer, &(struct frame){.caller = stack,
                                                           .kind = FRAME_NATIVE,
                                                           .name = frame->name,
                                                           .file = frame->file});
        roster_check(&nsys->roster, map_put(stacks, (uint64_t)frame->chain, stack));
    }
    array_free(&frames);
}

/* Without the version that CUPTI appends: "cudaMemcpy_ptds_v7000" is cudaMemcpy. */
static size_t call_name_size(const char *name)
{
    size_t size = strlen(name), digits = 0;

    while (digits < size && name[size - 1 - digits] >= '0' && name[size - 1 - digits] <= '9')
        digits++;
    if (digits >= 4 && size > digits + 2 && memcmp(name + size - digits - 2, "_v", 2) == 0)
        size -= digits + 2;
    if (size > 5 && (!memcmp(name + size - 5, "_ptsz", 5) || !memcmp(name + size - 5, "_ptds", 5)))
        size -= 5;
    return size;
}

static void read_calls(struct nsys *nsys, const char *table, const struct map *stacks)
{
    enum {
        CORRELATION = NAME + 1,
        CHAIN
    };
    struct tables *tables = nsys->tables;
    struct map names = {0};

    tables_scan(tables, table, SPAN_COLUMNS "nameId correlationId? callchainId?");
    while (tables_next(tables)) {
        struct span call = span_in_row(nsys, SPAN_API);
        uint64_t *name = map_slot(&names, (uint64_t)tables_integer(tables, NAME));
        int64_t correlation = tables_integer(tables, CORRELATION);

        if (!name) {
            nsys->roster.out_of_memory = true;
            break;
        }
        if (!*name) {
            const char *text = tables_string(tables, NAME);

            *name = writer_string(nsys->writer, text, call_name_size(text));
        }
        call.name = (string_id)*name;
        call.correlation = stacks ? (uint64_t)correlation : nsys_graphics_correlation(correlation);
        if (stacks && !tables_is_null(tables, CHAIN))
            call.stack = (uint32_t)map_get(stacks, (uint64_t)tables_integer(tables, CHAIN));
        nsys->calls++;
        roster_add_span(&nsys->roster, &call);
    }
    map_free(&names);
}

static void read_spans(struct nsys *nsys, const char *table, const char *columns,
                       enum span_kind kind)
{
    struct tables *tables = nsys->tables;

    for (tables_scan(tables, table, columns); tables_next(tables);) {
        struct span span = span_in_row(nsys, kind);
        int64_t type = kind == SPAN_OVERHEAD ? tables_integer(tables, NAME + 1) : 0;

        if (type == OVERHEAD_COMPILER || type == OVERHEAD_MODULE_LOADING ||
            type == OVERHEAD_FUNCTION_LOADING || type == OVERHEAD_QUEUE_FULL)
            span.kind = SPAN_API;
        span.name = tables_string_id(tables, NAME, nsys->writer);
        roster_add_span(&nsys->roster, &span);
    }
}

static void read_nvtx(struct nsys *nsys)
{
    enum {
        TEXT = NAME + 1,
        TYPE
    };
    struct tables *tables = nsys->tables;
    uint64_t unclosed = 0, late = 0;

    tables_scan(tables, "NVTX_EVENTS", SPAN_COLUMNS "textId? text? eventType?");
    while (tables_next(tables)) {
        int64_t type = tables_is_null(tables, TYPE) ? NVTX_PUSH_POP : tables_integer(tables, TYPE);
        bool mark = type == NVTX_MARK || type == NVTXT_MARK;

        /* The other types name domains, categories and threads. */
        if (!mark && type != NVTX_PUSH_POP && type != NVTX_START_END && type != NVTXT_PUSH_POP &&
            type != NVTXT_START_END)
            continue;

        struct span range = span_in_row(nsys, SPAN_ANNOTATION);
        const char *text = tables_text(tables, TEXT);

        if (mark) {
            range.end_ns = range.start_ns;
        } else if (tables_is_null(tables, END)) {
            range.end_ns = max_i64(range.start_ns, nsys->roster.latest_ns);
            unclosed++;
        } else if (range.start_ns == range.end_ns && nsys->session_ns > 0 &&
                   range.start_ns > max_i64(nsys->session_ns, nsys->roster.latest_ns)) {
            /* Some versions give a range that was open at exit a time on another clock. */
            late++;
            continue;
        }
        roster_add_range(&nsys->roster, range, *text ? text : tables_string(tables, NAME));
    }
    roster_report_unclosed(&nsys->roster, unclosed);
    roster_report_skipped(&nsys->roster, late, "empty NVTX ranges dated after the capture ended");
}

void nsys_read_host_tables(struct nsys *nsys)
{
    static const char *const graphics[] = {"VULKAN_API", "OPENGL_API", "DX12_API"};
    static const char *const libraries[] = {"CUBLAS_EVENTS", "CUDNN_EVENTS"};
    static const char *const mpi[] = {"MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS",
                                      "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS"};
    struct map stacks = {0};

    read_call_chains(nsys, &stacks);
    read_calls(nsys, "CUPTI_ACTIVITY_KIND_RUNTIME", &stacks);
    map_free(&stacks);
    for (size_t i = 0; i < COUNT_OF(graphics); i++)
        read_calls(nsys, graphics[i], NULL);
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        read_spans(nsys, libraries[i], SPAN_COLUMNS "nameId", SPAN_OPERATOR);
    for (size_t i = 0; i < COUNT_OF(mpi); i++)
        read_spans(nsys, mpi[i], SPAN_COLUMNS "textId?", SPAN_OPERATOR);
    read_spans(nsys, "OSRT_API", SPAN_COLUMNS "nameId", SPAN_SYSTEM);
    read_spans(nsys, "PROFILER_OVERHEAD", SPAN_COLUMNS "nameId overheadType?", SPAN_OVERHEAD);
    read_spans(nsys, "CUPTI_ACTIVITY_KIND_OVERHEAD", SPAN_COLUMNS "nameId? overheadType?",
               SPAN_OVERHEAD);
    read_nvtx(nsys);
}
