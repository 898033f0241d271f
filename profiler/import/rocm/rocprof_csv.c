/*
 * rocprofv3's CSV output: one file for each kind of record and each process, named
 * PREFIX_kernel_trace.csv and so on, in one folder for each host.
 */
#include "profiler/import/format.h"
#include "profiler/import/reader/csv.h"
#include "profiler/import/rocm/rocm.h"
#include "util/hash.h"

struct output {
    struct writer *writer;
    struct roster roster;
    struct intern prefixes;
    struct map timed_dispatches;
    int64_t process; /* the key of the current file's process */
    uint64_t calls, records;
    bool several_files;
};

/* "Agent 2", or just "2" before ROCm 6.4. */
static int64_t agent_in(struct csv *csv, int column)
{
    const char *text = csv_text(csv, column), *space = strrchr(text, ' ');

    return space ? strtoll(space, NULL, 10) : csv_integer(csv, column);
}

struct record_columns {
    int start, end, correlation, stream, queue;
};

static struct record_columns find_record_columns(const struct csv *csv)
{
    return (struct record_columns){csv_column(csv, "Start_Timestamp"),
                                   csv_column(csv, "End_Timestamp"),
                                   csv_column(csv, "Correlation_Id"), csv_column(csv, "Stream_Id"),
                                   csv_column(csv, "Queue_Id")};
}

static struct activity work_in_row(struct output *output, struct csv *csv,
                                   const struct record_columns *columns)
{
    output->records++;
    return (struct activity){
        .start_ns = csv_integer_or(csv, columns->start, 0),
        .end_ns = csv_integer_or(csv, columns->end, 0),
        .correlation = (uint64_t)csv_integer_or(csv, columns->correlation, 0),
        .stream = csv_integer_or(
            csv, columns->stream != CSV_ABSENT ? columns->stream : columns->queue, 0),
        .process = roster_process(&output->roster, output->process),
    };
}

static string_id kernel_in(struct output *output, struct csv *csv, int column)
{
    return roster_kernel_name(&output->roster, csv_text(csv, column),
                              strlen(csv_text(csv, column)));
}

static uint64_t dispatch_key(const struct output *output, int64_t dispatch)
{
    return hash_combine((uint64_t)output->process, (uint64_t)dispatch);
}

static void read_kernels(struct output *output, struct csv *csv)
{
    static const char *const axes[] = {"Grid_Size_X",      "Grid_Size_Y",      "Grid_Size_Z",
                                       "Workgroup_Size_X", "Workgroup_Size_Y", "Workgroup_Size_Z"};
    struct record_columns columns = find_record_columns(csv);
    int agent = csv_column(csv, "Agent_Id"), name = csv_column(csv, "Kernel_Name");
    int registers = csv_column(csv, "VGPR_Count"),
        accumulators = csv_column(csv, "Accum_VGPR_Count");
    int shared = csv_column(csv, "LDS_Block_Size"), sizes[COUNT_OF(axes)];

    if (shared == CSV_ABSENT)
        shared = csv_column(csv, "Group_Segment_Size");
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        sizes[i] = csv_column(csv, axes[i]);
    while (csv_next(csv)) {
        struct activity kernel = work_in_row(output, csv, &columns);
        struct launch_shape shape = {
            .registers = (uint32_t)csv_integer_or(csv, registers, 0) +
                         (uint32_t)csv_integer_or(csv, accumulators, 0),
            .shared_bytes = (uint32_t)csv_integer_or(csv, shared, 0),
        };

        for (int axis = 0; axis < 3; axis++) {
            shape.grid[axis] = (uint32_t)csv_integer_or(csv, sizes[axis], 0);
            shape.block[axis] = (uint32_t)csv_integer_or(csv, sizes[3 + axis], 0);
        }
        kernel.device = roster_device(&output->roster, agent_in(csv, agent));
        kernel.name = kernel_in(output, csv, name);
        kernel.shape = rocm_shape(output->writer, shape);
        roster_add_activity(&output->roster, &kernel);
    }
    roster_check(&output->roster, map_put(&output->timed_dispatches, dispatch_key(output, -1), 1));
}

/* One row for each dispatch and counter. Its times count unless a kernel trace gave them. */
static void read_counters(struct output *output, struct csv *csv)
{
    struct record_columns columns = find_record_columns(csv);
    int agent = csv_column(csv, "Agent_Id"), kernel = csv_column(csv, "Kernel_Name");
    int dispatch = csv_column(csv, "Dispatch_Id"), name = csv_column(csv, "Counter_Name");
    int value = csv_column(csv, "Counter_Value");
    bool timed =
        columns.start == CSV_ABSENT || map_get(&output->timed_dispatches, dispatch_key(output, -1));

    while (csv_next(csv)) {
        struct activity work = work_in_row(output, csv, &columns);
        struct kernel_metric metric = {
            .device = roster_device(&output->roster, agent_in(csv, agent)),
            .launch_number = (uint32_t)csv_integer(csv, dispatch),
            .kernel = kernel_in(output, csv, kernel),
            .name = writer_cstring(output->writer, csv_text(csv, name)),
        };
        uint64_t key = dispatch_key(output, metric.launch_number);

        if (!csv_double(csv, value, &metric.value))
            metric.text = writer_cstring(output->writer, csv_text(csv, value));
        writer_add_kernel_metric(output->writer, &metric);
        if (timed || map_get(&output->timed_dispatches, key))
            continue;
        roster_check(&output->roster, map_put(&output->timed_dispatches, key, 1));
        work.device = metric.device;
        work.name = metric.kernel;
        roster_add_activity(&output->roster, &work);
    }
    writer_add_caveat(output->writer, "serialised_kernels", 1, ROCPROF_SERIALISED);
}

static void read_copies(struct output *output, struct csv *csv)
{
    struct record_columns columns = find_record_columns(csv);
    int direction = csv_column(csv, "Direction"), bytes = csv_column(csv, "Bytes");
    int source = csv_column(csv, "Source_Agent_Id"),
        destination = csv_column(csv, "Destination_Agent_Id");

    while (csv_next(csv)) {
        struct activity copy = work_in_row(output, csv, &columns);

        copy.bytes = (uint64_t)csv_integer_or(csv, bytes, 0);
        rocm_add_copy(&output->roster, copy, csv_text(csv, direction), agent_in(csv, source),
                      agent_in(csv, destination));
    }
    if (bytes == CSV_ABSENT)
        roster_report_limits(&output->roster,
                             "rocprofv3's CSV gives no sizes for copies; its JSON does.");
}

static void read_calls(struct output *output, struct csv *csv)
{
    struct record_columns columns = find_record_columns(csv);
    int domain = csv_column(csv, "Domain"), name = csv_column(csv, "Function");
    int process = csv_column(csv, "Process_Id"), thread = csv_column(csv, "Thread_Id");

    while (csv_next(csv)) {
        struct activity record = work_in_row(output, csv, &columns);
        struct span span = {
            .start_ns = record.start_ns,
            .end_ns = record.end_ns,
            .thread = roster_thread(&output->roster, output->process, csv_integer(csv, thread)),
        };

        roster_describe_process(&output->roster, output->process)->pid =
            csv_integer_or(csv, process, 0);
        if (text_starts_with(csv_text(csv, domain), "MARKER")) {
            roster_add_range(&output->roster, span, csv_text(csv, name));
            continue;
        }
        span.correlation = record.correlation;
        span.name = writer_cstring(output->writer, csv_text(csv, name));
        output->calls++;
        roster_add_span(&output->roster, &span);
    }
}

static void read_agents(struct output *output, struct csv *csv)
{
    int number = csv_column(csv, "Logical_Node_Id"), type = csv_column(csv, "Agent_Type");

    while (csv_next(csv)) {
        if (strcmp(csv_text(csv, type), "GPU") != 0)
            continue;

        struct device *device = roster_describe_device(&output->roster, csv_integer(csv, number));

        device->name =
            writer_cstring(output->writer, csv_text(csv, csv_column(csv, "Product_Name")));
        rocm_describe_device(device, csv_integer_or(csv, csv_column(csv, "Cu_Count"), 0),
                             csv_integer_or(csv, csv_column(csv, "Max_Engine_Clk_Fcompute"), 0),
                             csv_integer_or(csv, csv_column(csv, "Max_Waves_Per_Cu"), 0),
                             csv_integer_or(csv, csv_column(csv, "Wave_Front_Size"), 0));
    }
}

/* Statistics only sum up the traces beside them. */
static void read_statistics(struct output *output, struct csv *csv)
{
    (void)output;
    (void)csv;
}

static void read_unused(struct output *output, struct csv *csv)
{
    uint64_t rows = 0;

    while (csv_next(csv))
        rows++;
    roster_report_skipped(&output->roster, rows,
                          "rocprofv3's allocation and scratch memory records");
}

/* In the order of reading. A file belongs to the first kind that fits. */
static const struct file_kind {
    struct csv_layout layout;
    void (*read)(struct output *output, struct csv *csv);
} kinds[] = {
    {{.columns = {"Kernel_Name", "Kind", "Agent_Id", "Start_Timestamp", "End_Timestamp"}},
     read_kernels},
    {{.columns = {"Counter_Name", "Counter_Value", "Agent_Id", "Dispatch_Id", "Kernel_Name"}},
     read_counters},
    {{.columns = {"Kernel_Name", "Agent_Id", "Start_Timestamp", "End_Timestamp"}}, read_kernels},
    {{.columns = {"Source_Agent_Id", "Destination_Agent_Id", "Direction", "Start_Timestamp",
                  "End_Timestamp"}},
     read_copies},
    {{.columns = {"Start_Timestamp", "End_Timestamp", "Domain", "Function", "Thread_Id"}},
     read_calls},
    {{.columns = {"Logical_Node_Id", "Agent_Type"}}, read_agents},
    {{.columns = {"TotalDurationNs", "Name", "Calls"}}, read_statistics},
    {{.columns = {"Start_Timestamp", "End_Timestamp", "Kind", "Operation"}}, read_unused},
};

static const struct file_kind *find_kind(const char *head, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (csv_detect(head, size, &kinds[i].layout))
            return &kinds[i];
    return NULL;
}

static bool detect(const char *head, size_t size)
{
    return find_kind(head, size) != NULL;
}

/* Files with the same prefix are one process's, and share correlation ids. */
static void choose_process(struct output *output, const char *path)
{
    static const char *const endings[] = {
        "kernel_trace",   "memory_copy_trace",   "counter_collection",
        "hip_api_trace",  "hsa_api_trace",       "marker_api_trace",
        "rccl_api_trace", "rocdecode_api_trace", "rocjpeg_api_trace"};
    const char *name = basename(path), *ending = NULL;

    for (size_t i = 0; i < COUNT_OF(endings) && !ending; i++)
        ending = strstr(name, endings[i]);

    uint32_t known = intern_count(&output->prefixes);

    output->process = intern_add(&output->prefixes, name, ending ? (size_t)(ending - name) : 0);
    roster_check(&output->roster, output->process);
    if (output->process > known)
        roster_describe_process(&output->roster, output->process)->pid = strtoll(name, NULL, 10);
}

static bool share_a_folder(const struct input *first, const struct input *second)
{
    const char *a = input_path(first), *b = input_path(second);
    size_t size = (size_t)(basename(a) - a);

    return size == (size_t)(basename(b) - b) && memcmp(a, b, size) == 0;
}

static int read_file(struct output *output, struct input *input, const struct file_kind *kind,
                     struct error *error)
{
    struct csv *csv = csv_open(input, &kind->layout, error);

    if (csv) {
        choose_process(output, input_path(input));
        kind->read(output, csv);
    }
    return csv ? csv_finish(csv, output->writer, error) : -1;
}

/* Reads the files that lie beside the first. */
static int read_folder(struct output *output, struct input *const *inputs, size_t count,
                       const struct file_kind *const *kind_of, struct error *error)
{
    int result = 0;

    output->roster =
        (struct roster){.writer = output->writer, .vendor = writer_cstring(output->writer, "AMD")};
    for (size_t k = 0; k < COUNT_OF(kinds); k++)
        for (size_t i = 0; i < count && !result; i++)
            if (kind_of[i] == &kinds[k] && share_a_folder(inputs[0], inputs[i]) &&
                read_file(output, inputs[i], &kinds[k], error) < 0)
                result = output->several_files
                             ? error_wrap(error, "%s", basename(input_path(inputs[i])))
                             : -1;
    intern_free(&output->prefixes);
    map_free(&output->timed_dispatches);
    return roster_finish(&output->roster, result, error);
}

static int read_files(struct input *const *inputs, size_t count, struct writer *writer,
                      struct error *error)
{
    struct output output = {.writer = writer, .several_files = count > 1};
    const struct file_kind **kind_of = calloc(count, sizeof(void *));
    int result = 0;

    if (!kind_of)
        return error_no_memory(error);
    for (size_t i = 0, size; i < count; i++) {
        const char *head = input_head(inputs[i], &size);

        kind_of[i] = find_kind(head, size);
    }
    for (size_t i = 0; i < count && !result; i++) {
        size_t first = 0;

        while (!share_a_folder(inputs[first], inputs[i]))
            first++;
        if (first == i)
            result = read_folder(&output, inputs + i, count - i, kind_of + i, error);
    }
    free(kind_of);
    if (!result && !output.records)
        return error_set(error, ERROR_INVALID,
                         "this rocprofv3 output has no timed records; import the folder that "
                         "`rocprofv3 --runtime-trace --output-format csv` writes");
    roster_report_limits(&output.roster,
                         output.calls ? ROCPROF_LIMITS : ROCPROF_LIMITS_WITHOUT_CALLS);
    return result;
}

const struct import_format rocprof_csv_format = {
    .name = "rocprofv3-csv",
    .description = "rocprofv3 CSV",
    .detect = detect,
    .read_together = read_files,
};
