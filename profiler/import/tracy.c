/* The outputs of tracy-csvexport. It never quotes, so names and texts may hold the separator. */
#include "profiler/import/format.h"
#include "profiler/import/reader/csv.h"
#include "profiler/import/reader/roster.h"

/* An export is one process with one GPU, and names neither. */
#define PID 0
#define GPU 0
#define FRAME_THREAD (INT64_C(1) << 32)

struct export
{
    struct writer *writer;
    struct roster roster;
    uint64_t gpu_zones, frames;
};

/* Every layout starts with the name, so cells beyond the header's count are parts of it. */
static int excess_cells(const struct csv *csv)
{
    int cells = csv_cell_count(csv);

    while (cells > csv_column_count(csv) && !*csv_text(csv, cells - 1))
        cells--;
    return cells > csv_column_count(csv) ? cells - csv_column_count(csv) : 0;
}

/* Where a column is in a row whose name has `excess` more cells. */
static int column_after(const struct csv *csv, const char *column, const char *name, int excess)
{
    int place = csv_column(csv, column);

    return place > csv_column(csv, name) ? place + excess : place;
}

static const char *name_in(struct csv *csv, const char *name, int excess)
{
    return csv_join(csv, csv_column(csv, name), csv_column(csv, name) + excess);
}

static bool holds_a_number(const struct csv *csv, int column)
{
    int64_t value;

    return numeral_integer(csv_text(csv, column), &(struct numeral_style){0}, &value) !=
           NUMERAL_INVALID;
}

/* Every zone has a source file, so a row without one is not Tracy's, or has slipped a cell. */
static void check_source(struct csv *csv, int excess)
{
    int file = column_after(csv, "src_file", "name", excess);

    if (file != CSV_ABSENT && !*csv_text(csv, file))
        csv_fail(csv, "a zone has no src_file; is this a row of totals?");
    else if (excess && holds_a_number(csv, file))
        csv_fail(csv, "too many cells; a number that holds '%c' needs quotes", csv_separator(csv));
}

/* -g */
static void read_gpu_zone(struct export *export, struct csv *csv)
{
    int excess = excess_cells(csv);
    int64_t start_ns =
        csv_integer(csv, column_after(csv, "Time from start of program", "name", excess));
    int64_t duration_ns = csv_integer(csv, column_after(csv, "GPU execution time", "name", excess));
    const char *name = name_in(csv, "name", excess);
    struct activity zone = {
        .start_ns = start_ns,
        /* A zone whose timestamps never came back starts at -1. */
        .end_ns = start_ns < 0 ? INT64_MIN : time_add(start_ns, duration_ns),
        .name = writer_cstring(export->writer, name),
        .kind = ACTIVITY_RENDER_STAGE,
    };

    check_source(csv, excess);
    if (names_a_frame(name)) {
        export->frames++;
        roster_name_thread(&export->roster, PID, FRAME_THREAD, "GPU frames");
        roster_add_span(&export->roster,
                        &(struct span){.start_ns = zone.start_ns,
                                       .end_ns = zone.end_ns,
                                       .thread = roster_thread(&export->roster, PID, FRAME_THREAD),
                                       .name = zone.name,
                                       .kind = SPAN_FRAME});
    } else {
        export->gpu_zones++;
        zone.process = roster_process(&export->roster, PID);
        zone.device = roster_device(&export->roster, GPU);
        roster_add_activity(&export->roster, &zone);
    }
}

/* -u, and with -p also plots: rows with a value and no duration. */
static void read_cpu_zone(struct export *export, struct csv *csv)
{
    int excess = 0, most = excess_cells(csv);

    /* Both the name and the value may hold separators: find where the numbers are. */
    while (excess < most &&
           !(holds_a_number(csv, column_after(csv, "ns_since_start", "name", excess)) &&
             (holds_a_number(csv, column_after(csv, "src_line", "name", excess)) ||
              !*csv_text(csv, column_after(csv, "src_line", "name", excess)))))
        excess++;

    int duration = column_after(csv, "exec_time_ns", "name", excess);
    int value = column_after(csv, "value", "name", excess);
    int64_t start_ns = csv_integer(csv, column_after(csv, "ns_since_start", "name", excess));
    struct counter_sample plot = {.time_ns = start_ns};

    if (!*csv_text(csv, duration) && *csv_text(csv, value)) {
        plot.name = writer_cstring(export->writer, name_in(csv, "name", excess));
        if (csv_double(csv, value, &plot.value))
            roster_add_counter(&export->roster, &plot);
        else
            roster_report_skipped(&export->roster, 1, "plot values that are not numbers");
        return;
    }
    check_source(csv, excess);

    int64_t tid = csv_integer_or(csv, column_after(csv, "thread", "name", excess), 0);
    struct span zone = {.start_ns = start_ns,
                        .end_ns = time_add(start_ns, csv_integer(csv, duration)),
                        .thread = roster_thread(&export->roster, PID, tid)};

    roster_add_range(&export->roster, zone, name_in(csv, "name", excess));
}

/* The default output: totals for each CPU zone. */
static void read_totals(struct export *export, struct csv *csv)
{
    int excess = excess_cells(csv);
    struct kernel_metric metric = {.kernel =
                                       writer_cstring(export->writer, name_in(csv, "name", excess)),
                                   .section = writer_cstring(export->writer, "Tracy CPU zone")};

    for (int column = 0; column < csv_column_count(csv); column++) {
        const char *name = csv_column_name(csv, column);

        if (!text_ends_with(name, "_ns") && strcmp(name, "counts") != 0 &&
            strcmp(name, "total_perc") != 0)
            continue;
        metric.name = writer_cstring(export->writer, name);
        metric.unit = writer_cstring(export->writer, text_ends_with(name, "_ns") ? "ns"
                                                     : name[0] == 't'            ? "%"
                                                                                 : "");
        if (csv_double(csv, column_after(csv, name, "name", excess), &metric.value))
            writer_add_kernel_metric(export->writer, &metric);
        else
            csv_fail(csv, "column %.60s does not hold a number", name);
    }
}

/* -m */
static void read_message(struct export *export, struct csv *csv)
{
    int excess = excess_cells(csv);
    int64_t time_ns = csv_integer(csv, column_after(csv, "total_ns", "MessageName", excess));
    struct span mark = {
        .start_ns = time_ns, .end_ns = time_ns, .thread = roster_thread(&export->roster, PID, 0)};

    roster_add_range(&export->roster, mark, name_in(csv, "MessageName", excess));
}

static const struct output {
    struct csv_layout layout;
    void (*read_row)(struct export *export, struct csv *csv);
} outputs[] = {
    {{.columns = {"GPU execution time", "Time from start of program", "name"},
      .loose_separators = true},
     read_gpu_zone},
    {{.columns = {"exec_time_ns", "ns_since_start", "name"},
      .short_rows = true,
      .loose_separators = true},
     read_cpu_zone},
    {{.columns = {"total_perc", "total_ns", "counts", "name"}, .loose_separators = true},
     read_totals},
    {{.columns = {"MessageName", "total_ns"}, .loose_separators = true}, read_message},
};

static const struct output *find_output(const char *head, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (csv_detect(head, size, &outputs[i].layout))
            return &outputs[i];
    return NULL;
}

static bool detect(const char *head, size_t size)
{
    return find_output(head, size) != NULL;
}

static int read_file(struct export *export, struct input *input, struct error *error)
{
    size_t size;
    const char *head = input_head(input, &size);
    const struct output *output = find_output(head, size);
    struct csv *csv = csv_open(input, &(output ? output : outputs)->layout, error);

    if (!csv)
        return -1;
    while (output && csv_next(csv))
        output->read_row(export, csv);
    return csv_finish(csv, export->writer, error);
}

/* The exports of one capture share its clock, so together they make one process. */
static int read_files(struct input *const *inputs, size_t count, struct writer *writer,
                      struct error *error)
{
    struct export export = {.writer = writer, .roster = {.writer = writer}};
    int result = 0;

    for (size_t i = 0; i < count && !result; i++)
        if (read_file(&export, inputs[i], error) < 0)
            result = count > 1 ? error_wrap(error, "%s", basename(input_path(inputs[i]))) : -1;
    roster_report_frames(&export.roster, export.frames);
    roster_report_limits(
        &export.roster,
        export.gpu_zones
            ? "Tracy's export has only the zones that the program marked, with no queues, launches "
              "or stall samples. Unmarked work looks idle, and zones may nest."
            : "This Tracy export has no GPU zones. Import the output of `tracy-csvexport -g`, with "
              "that of `-u` for the host's zones.");
    return roster_finish(&export.roster, result, error);
}

const struct import_format tracy_format = {
    .name = "tracy",
    .description = "Tracy CSV",
    .detect = detect,
    .read_together = read_files,
};
