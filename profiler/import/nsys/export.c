/* Nsight Systems' SQLite export. Any table may be absent, and columns vary by version. */
#include "profiler/import/format.h"
#include "profiler/import/nsys/nsys.h"

/* These repeat what the API calls already say. */
static const char *const redundant_tables[] = {"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION",
                                               "CUPTI_ACTIVITY_KIND_CUDA_EVENT",
                                               "CUDA_GRAPH_EVENTS", "CUDA_GRAPH_NODE_EVENTS"};

static void report_lost_events(struct nsys *nsys)
{
    static const char *const signs[] = {"Not all CUDA", "Not all NVTX", "dropped", "were lost",
                                        "incomplete CUPTI"};
    struct tables *tables = nsys->tables;

    for (tables_scan(tables, "DIAGNOSTIC_EVENT", "text?"); tables_next(tables);) {
        const char *text = tables_text(tables, 0);
        bool lost = false;

        for (size_t i = 0; i < COUNT_OF(signs); i++)
            lost |= strcasestr(text, signs[i]) != NULL;
        if (lost)
            writer_add_caveat(nsys->writer, "records_lost", 1,
                              "Lost records look like idle time. Nsight Systems said: %.200s",
                              text);
    }
}

static void report_other_tables(struct nsys *nsys)
{
    struct tables *tables = nsys->tables;
    const char *table;

    for (size_t index = 0; (table = tables_name(tables, index)); index++) {
        bool known = tables_scanned(tables, table);

        for (size_t i = 0; i < COUNT_OF(redundant_tables); i++)
            known |= strcmp(table, redundant_tables[i]) == 0;
        if (!known && (tables_have_column(tables, table, "start") ||
                       tables_have_column(tables, table, "timestamp")))
            roster_report_skipped(&nsys->roster, tables_count(tables, table), table);
    }
}

int nsys_read(struct input *input, struct writer *writer, struct error *error)
{
    struct nsys nsys = {
        .tables = tables_open(input, error), .writer = writer, .roster = {.writer = writer}};

    if (!nsys.tables)
        return -1;
    if (!tables_have(nsys.tables, "StringIds"))
        tables_fail(nsys.tables, "this SQLite database is not a trace: it has neither Nsight "
                                 "Systems' StringIds table nor ROCm's rocpd tables");
    tables_load_strings(nsys.tables, "StringIds", "id value");
    nsys_read_target(&nsys);
    nsys_read_device_tables(&nsys);
    nsys_read_host_tables(&nsys);
    report_lost_events(&nsys);
    report_other_tables(&nsys);
    roster_report_limits(&nsys.roster,
                         nsys.calls
                             ? "Nsight Systems records no stall samples, and operators only where "
                               "the program emits NVTX ranges."
                             : "This export has no API calls, so nothing ties GPU work to the "
                               "host. Capture with `nsys profile -t cuda,nvtx,osrt`.");
    map_free(&nsys.gpu_by_cuda_device);
    map_free(&nsys.cuda_number_by_gpu);
    return roster_finish(&nsys.roster, tables_finish(nsys.tables, writer, error), error);
}

/* It follows ROCm's databases in the table, because the schema may lie beyond the head. */
const struct import_format nsys_format = {
    .name = "nsys",
    .description = "Nsight Systems SQLite",
    .detect = tables_detect,
    .read = nsys_read,
};
