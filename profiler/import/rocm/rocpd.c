/*
 * rocpd, the SQLite file that rocprofv3 writes by default from ROCm 7 on. Each process has its own
 * set of tables, whose names end in its id; views that we do not run unite them.
 */
#include "profiler/import/format.h"
#include "profiler/import/reader/tables.h"
#include "profiler/import/rocm/rocm.h"

#include <jansson.h>

#define STRING_TABLE "rocpd_string"

struct rocpd {
    struct tables *tables;
    struct writer *writer;
    struct roster *roster;
    const char *suffix;
    struct map pids, tids, device_numbers, kernels, correlations, message_by_event;
    struct intern messages;
    uint64_t calls;
};

static void scan(struct rocpd *rocpd, const char *table, const char *columns)
{
    char *name = text_format("%s%s", table, rocpd->suffix);

    tables_scan(rocpd->tables, roster_check(rocpd->roster, name != NULL) ? name : "", columns);
    free(name);
}

/* Maps the row's first column to the value. */
static void remember(struct rocpd *rocpd, struct map *map, uint64_t value)
{
    roster_check(rocpd->roster, map_put(map, (uint64_t)tables_integer(rocpd->tables, 0), value));
}

static int64_t recall(struct rocpd *rocpd, const struct map *map, int column)
{
    return (int64_t)map_get(map, (uint64_t)tables_integer(rocpd->tables, column));
}

static void read_descriptions(struct rocpd *rocpd)
{
    struct tables *tables = rocpd->tables;

    for (scan(rocpd, "rocpd_info_node", "hostname?"); tables_next(tables);)
        rocpd->roster->host = writer_cstring(rocpd->writer, tables_text(tables, 0));
    for (scan(rocpd, "rocpd_info_process", "id pid"); tables_next(tables);)
        remember(rocpd, &rocpd->pids, (uint64_t)tables_integer(tables, 1));
    for (scan(rocpd, "rocpd_info_thread", "id tid"); tables_next(tables);)
        remember(rocpd, &rocpd->tids, (uint64_t)tables_integer(tables, 1));
    for (scan(rocpd, "rocpd_info_agent", "id type type_index product_name?");
         tables_next(tables);) {
        if (strcmp(tables_text(tables, 1), "GPU") != 0)
            continue;
        remember(rocpd, &rocpd->device_numbers, (uint64_t)tables_integer(tables, 2));
        roster_describe_device(rocpd->roster, tables_integer(tables, 2))->name =
            writer_cstring(rocpd->writer, tables_text(tables, 3));
    }
    scan(rocpd, "rocpd_info_kernel_symbol", "id kernel_name arch_vgpr_count? accum_vgpr_count?");
    while (tables_next(tables)) {
        const char *name = tables_text(tables, 1);
        uint64_t registers =
            (uint64_t)tables_integer(tables, 2) + (uint64_t)tables_integer(tables, 3);

        remember(rocpd, &rocpd->kernels,
                 registers << 32 | roster_kernel_name(rocpd->roster, name, strlen(name)));
    }
}

static void read_events(struct rocpd *rocpd)
{
    struct tables *tables = rocpd->tables;

    /* stack_id is the id that other outputs call the correlation id. */
    for (scan(rocpd, "rocpd_event", "id stack_id extdata?"); tables_next(tables);) {
        const char *details = tables_text(tables, 2);
        json_t *json = strstr(details, "\"message\"") ? json_loads(details, 0, NULL) : NULL;
        const char *message = json_string_value(json_object_get(json, "message"));

        remember(rocpd, &rocpd->correlations, (uint64_t)tables_integer(tables, 1));
        if (message)
            remember(rocpd, &rocpd->message_by_event,
                     intern_add(&rocpd->messages, message, strlen(message)));
        json_decref(json);
    }
}

#define RECORD_COLUMNS "start end pid event_id? "
enum {
    START,
    END,
    PROCESS,
    EVENT,
    OWN_COLUMNS
};

static void read_regions(struct rocpd *rocpd)
{
    enum {
        THREAD = OWN_COLUMNS,
        NAME
    };
    struct tables *tables = rocpd->tables;

    for (scan(rocpd, "rocpd_region", RECORD_COLUMNS "tid name_id"); tables_next(tables);) {
        uint32_t message = (uint32_t)recall(rocpd, &rocpd->message_by_event, EVENT);
        struct span span = {
            .start_ns = tables_integer(tables, START),
            .end_ns = tables_integer(tables, END),
            .thread = roster_thread(rocpd->roster, recall(rocpd, &rocpd->pids, PROCESS),
                                    recall(rocpd, &rocpd->tids, THREAD)),
        };

        if (message) {
            roster_add_range(rocpd->roster, span, intern_bytes(&rocpd->messages, message));
            continue;
        }
        span.correlation = (uint64_t)recall(rocpd, &rocpd->correlations, EVENT);
        span.name = tables_string_id(tables, NAME, rocpd->writer);
        rocpd->calls++;
        roster_add_span(rocpd->roster, &span);
    }
}

static struct activity work_in_row(struct rocpd *rocpd)
{
    return (struct activity){
        .start_ns = tables_integer(rocpd->tables, START),
        .end_ns = tables_integer(rocpd->tables, END),
        .correlation = (uint64_t)recall(rocpd, &rocpd->correlations, EVENT),
        .stream = tables_integer(rocpd->tables, OWN_COLUMNS),
        .process = roster_process(rocpd->roster, recall(rocpd, &rocpd->pids, PROCESS)),
    };
}

static void read_kernels(struct rocpd *rocpd)
{
    enum {
        AGENT = OWN_COLUMNS + 1,
        KERNEL,
        SHARED,
        GRID,
        BLOCK = GRID + 3
    };
    struct tables *tables = rocpd->tables;

    scan(rocpd, "rocpd_kernel_dispatch",
         RECORD_COLUMNS
         "stream_id? agent_id kernel_id group_segment_size? grid_size_x? grid_size_y? "
         "grid_size_z? workgroup_size_x? workgroup_size_y? workgroup_size_z?");
    while (tables_next(tables)) {
        struct activity kernel = work_in_row(rocpd);
        uint64_t symbol = (uint64_t)recall(rocpd, &rocpd->kernels, KERNEL);
        struct launch_shape shape = {.registers = (uint32_t)(symbol >> 32),
                                     .shared_bytes = (uint32_t)tables_integer(tables, SHARED)};

        for (int axis = 0; axis < 3; axis++) {
            shape.grid[axis] = (uint32_t)tables_integer(tables, GRID + axis);
            shape.block[axis] = (uint32_t)tables_integer(tables, BLOCK + axis);
        }
        kernel.device = roster_device(rocpd->roster, recall(rocpd, &rocpd->device_numbers, AGENT));
        kernel.name = symbol ? (string_id)symbol : roster_kernel_name(rocpd->roster, "", 0);
        kernel.shape = rocm_shape(rocpd->writer, shape);
        roster_add_activity(rocpd->roster, &kernel);
    }
}

static void read_copies(struct rocpd *rocpd)
{
    enum {
        NAME = OWN_COLUMNS + 1,
        SOURCE,
        DESTINATION,
        BYTES
    };
    struct tables *tables = rocpd->tables;

    scan(rocpd, "rocpd_memory_copy",
         RECORD_COLUMNS "stream_id? name_id src_agent_id dst_agent_id size");
    while (tables_next(tables)) {
        struct activity copy = work_in_row(rocpd);

        copy.bytes = (uint64_t)tables_integer(tables, BYTES);
        rocm_add_copy(rocpd->roster, copy, tables_string(tables, NAME),
                      recall(rocpd, &rocpd->device_numbers, SOURCE),
                      recall(rocpd, &rocpd->device_numbers, DESTINATION));
    }
}

/* Returns the number of API calls. */
static uint64_t read_process(struct tables *tables, struct roster *roster, const char *string_table)
{
    static const char *const unused[] = {"rocpd_pmc_event", "rocpd_sample",
                                         "rocpd_memory_allocate"};
    struct rocpd rocpd = {.tables = tables,
                          .writer = roster->writer,
                          .roster = roster,
                          .suffix = string_table + strlen(STRING_TABLE)};

    tables_load_strings(tables, string_table, "id string");
    read_descriptions(&rocpd);
    read_events(&rocpd);
    read_regions(&rocpd);
    read_kernels(&rocpd);
    read_copies(&rocpd);
    for (size_t i = 0; i < COUNT_OF(unused); i++) {
        uint64_t count = 0;

        for (scan(&rocpd, unused[i], "id?"); tables_next(tables);)
            count++;
        roster_report_skipped(roster, count, unused[i]);
    }
    map_free(&rocpd.pids);
    map_free(&rocpd.tids);
    map_free(&rocpd.device_numbers);
    map_free(&rocpd.kernels);
    map_free(&rocpd.correlations);
    map_free(&rocpd.message_by_event);
    intern_free(&rocpd.messages);
    return rocpd.calls;
}

static int read_rocpd(struct input *input, struct writer *writer, struct error *error)
{
    struct tables *tables = tables_open(input, error);
    struct roster roster = {.writer = writer, .vendor = writer_cstring(writer, "AMD")};
    uint64_t processes = 0, calls = 0;
    const char *table;

    if (!tables)
        return -1;
    for (size_t index = 0; (table = tables_name(tables, index)); index++) {
        if (text_starts_with(table, STRING_TABLE)) {
            calls += read_process(tables, &roster, table);
            processes++;
        }
    }
    if (!processes)
        tables_fail(tables, "a rocpd database needs a table " STRING_TABLE);
    roster_report_limits(&roster, calls ? ROCPROF_LIMITS : ROCPROF_LIMITS_WITHOUT_CALLS);
    return roster_finish(&roster, tables_finish(tables, writer, error), error);
}

static bool detect(const char *head, size_t size)
{
    return tables_detect(head, size) && memmem(head, size, "rocpd_info_", 11);
}

const struct import_format rocpd_format = {
    .name = "rocpd",
    .description = "rocprofv3 rocpd",
    .detect = detect,
    .read = read_rocpd,
};
