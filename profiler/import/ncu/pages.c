/* Nsight Compute's CSV: the details page, its summary by kernel, and the raw page. */
#include <inttypes.h>
#include <strings.h>

#include "profiler/import/format.h"
#include "profiler/import/ncu/ncu.h"
#include "profiler/import/reader/csv.h"
#include "util/hash.h"
#include "util/number.h"

/* The raw page's columns that are not metrics. */
static const char *const identity_columns[] = {
    "ID",          "Process ID", "Process Name", "Host Name", "Kernel Name",
    "Kernel Time", "Context",    "Stream",       "Device",    "CC"};

struct page {
    struct ncu_report report;
    struct csv *csv;
    struct map launch_by_key;
    int id, process, process_name, kernel, device, capability, grid, block, invocations;
};

static uint32_t keep(struct page *page, const char *text)
{
    uint32_t place = *text ? intern_add(&page->report.texts, text, strlen(text)) : 0;

    roster_check(&page->report.roster, place || !*text);
    return place;
}

static uint32_t keep_cell(struct page *page, int column)
{
    return keep(page, csv_text(page->csv, column));
}

/* `metric` comes with its launch and names. */
static void add_metric(struct page *page, struct ncu_metric metric, int column)
{
    metric.text = keep_cell(page, column);
    metric.line = csv_line(page->csv);
    if (metric.name && metric.text)
        roster_check(&page->report.roster, array_push(&page->report.metrics, metric));
}

/* The Device column holds a number, or a name such as "NVIDIA A100 (0)". */
static int64_t read_device(struct page *page)
{
    const char *text = csv_text(page->csv, page->device), *open = strrchr(text, '(');
    const char *capability = csv_text(page->csv, page->capability);
    bool is_name = text[strspn(text, "0123456789.,")] != '\0';
    int64_t number = strtol(!is_name ? text : open ? open + 1 : "", NULL, 10);
    struct device *device = roster_describe_device(&page->report.roster, number);
    char *minor;

    if (is_name)
        device->name =
            writer_string(page->report.writer, text,
                          open && open > text ? (size_t)(open - text) - 1 : strlen(text));
    device->compute_major = (int32_t)strtol(capability, &minor, 10);
    device->compute_minor = *minor && minor[1] >= '0' && minor[1] <= '9' ? minor[1] - '0' : 0;
    return number;
}

/* The index of the row's launch, which is added if it is new. False when out of memory. */
static bool find_launch(struct page *page, size_t *index)
{
    const int identity[] = {page->id,     page->process, page->kernel,
                            page->device, page->grid,    page->block};
    struct ncu_report *report = &page->report;
    struct csv *csv = page->csv;
    uint64_t key = 0;

    for (size_t i = 0; i < COUNT_OF(identity); i++)
        key = hash_combine(
            key, hash_bytes(csv_text(csv, identity[i]), strlen(csv_text(csv, identity[i]))));
    if ((*index = map_get(&page->launch_by_key, key))) {
        --*index;
        return true;
    }

    const char *name = csv_text(csv, page->kernel);
    int64_t pid = csv_integer_or(csv, page->process, 0);
    struct ncu_launch launch = {
        .number = (uint32_t)csv_integer_or(csv, page->id, (int64_t)report->launches.count),
        .device = read_device(page),
        .kernel = roster_kernel_name(&report->roster, name, strlen(name)),
        .invocations = (double)(uint32_t)csv_integer_or(csv, page->invocations, 1),
    };

    roster_process(&report->roster, pid);
    roster_name_process(&report->roster, pid, csv_text(csv, page->process_name));
    *index = report->launches.count;
    if (!roster_check(&report->roster, array_push(&report->launches, launch) &&
                                           map_put(&page->launch_by_key, key, *index + 1)))
        return false;
    add_metric(page, (struct ncu_metric){.launch = *index, .name = keep(page, "Grid Dimensions")},
               page->grid);
    add_metric(page, (struct ncu_metric){.launch = *index, .name = keep(page, "Block Dimensions")},
               page->block);
    return true;
}

/* A row is a metric, or a rule's finding. */
static void read_details(struct page *page, const char *value_column)
{
    struct csv *csv = page->csv;
    int section = csv_column(csv, "Section Name"), name = csv_column(csv, "Metric Name");
    int unit = csv_column(csv, "Metric Unit"), value = csv_column(csv, value_column);
    int rule = csv_column(csv, "Rule Name"), finding = csv_column(csv, "Rule Description");
    int speedup = csv_column(csv, "Estimated Speedup");
    struct text label = {0};
    size_t launch;

    while (csv_next(csv) && find_launch(page, &launch)) {
        struct ncu_metric metric = {.launch = launch,
                                    .section = keep_cell(page, section),
                                    .name = keep_cell(page, name),
                                    .unit = keep_cell(page, unit)};

        add_metric(page, metric, value);
        if (!*csv_text(csv, rule))
            continue;
        text_truncate(&label, 0);
        text_printf(&label, "Rule %s", csv_text(csv, rule));
        metric.name = keep(page, text_string(&label));
        metric.unit = 0;
        add_metric(page, metric, finding);
        text_printf(&label, " Estimated Speedup");
        metric.name = keep(page, text_string(&label));
        metric.unit = keep(page, "%");
        add_metric(page, metric, speedup);
    }
    text_free(&label);
}

/* A row is a launch and a column a metric. A row without an id gives the units. */
static void read_raw(struct page *page)
{
    struct csv *csv = page->csv;
    int count = csv_column_count(csv);
    struct ncu_metric *columns = calloc((size_t)count, sizeof(*columns));
    size_t launch;

    if (!columns) {
        page->report.roster.out_of_memory = true;
        return;
    }
    for (int column = 0; column < count; column++) {
        bool is_metric = column != page->grid && column != page->block;

        for (size_t i = 0; i < COUNT_OF(identity_columns); i++)
            is_metric &= strcasecmp(csv_column_name(csv, column), identity_columns[i]) != 0;
        columns[column].name = is_metric ? keep(page, csv_column_name(csv, column)) : 0;
    }
    while (csv_next(csv)) {
        bool units = !*csv_text(csv, page->id);

        if (!units && !find_launch(page, &launch))
            break;
        for (int column = 0; column < count; column++) {
            if (units) {
                columns[column].unit = keep_cell(page, column);
            } else {
                columns[column].launch = launch;
                add_metric(page, columns[column], column);
            }
        }
    }
    free(columns);
}

/* A value may be followed by its instances: "12 (4; 8)". Returns the value alone. */
static const char *value_text(const struct ncu_report *report, const struct ncu_metric *metric,
                              struct text *scratch)
{
    const char *text = intern_bytes(&report->texts, metric->text), *instances = strstr(text, " (");

    if (!instances)
        return text;
    text_truncate(scratch, 0);
    text_append(scratch, text, (size_t)(instances - text));
    return text_string(scratch);
}

/* ncu groups digits by the locale, so only the whole file tells what "279,484" is. */
static int parse_values(struct ncu_report *report, char separator, struct error *error)
{
    struct numeral_style style = {0};
    struct text scratch = {0};
    int result = 0;

    for (size_t i = 0; i < report->metrics.count; i++)
        numeral_learn(&style, value_text(report, &report->metrics.items[i], &scratch));
    for (size_t i = 0; i < report->metrics.count && !result; i++) {
        struct ncu_metric *metric = &report->metrics.items[i];
        const char *text = value_text(report, metric, &scratch);
        enum numeral_status status = numeral_double(text, &style, &metric->value);

        /* ncu never prints three decimals, and its own files separate cells with commas. */
        if (status == NUMERAL_AMBIGUOUS && separator == ',' && strchr(text, ','))
            status =
                numeral_double(text, &(struct numeral_style){.point_votes = 1}, &metric->value);
        if (status == NUMERAL_AMBIGUOUS)
            result = error_set(error, ERROR_INVALID, "line %" PRIu64 ": \"%s\" %s", metric->line,
                               text, numeral_problem(status));
        metric->is_number = status == NUMERAL_OK;
    }
    text_free(&scratch);
    return result;
}

bool ncu_metric_is(const struct ncu_report *report, const struct ncu_metric *metric,
                   const char *label, const char *name)
{
    const char *text = intern_bytes(&report->texts, metric->name), *open = strrchr(text, '(');

    return strcmp(text, label) == 0 || strcmp(text, name) == 0 ||
           (open && text_starts_with(open + 1, name) && strcmp(open + 1 + strlen(name), ")") == 0);
}

static void describe_device(struct ncu_report *report, const struct ncu_metric *metric,
                            struct device *device)
{
    const char *name = intern_bytes(&report->texts, metric->name);
    int32_t value = metric->is_number && metric->value > 0 && metric->value < INT32_MAX
                        ? (int32_t)metric->value
                        : 0;

    if (strcmp(name, "device__attribute_display_name") == 0)
        device->name = writer_cstring(report->writer, intern_bytes(&report->texts, metric->text));
    else if (ncu_metric_is(report, metric, "# SMs", "device__attribute_multiprocessor_count"))
        device->multiprocessors = value;
    else if (strcmp(name, "device__attribute_clock_rate") == 0)
        device->clock_khz = value;
    else if (strcmp(name, "device__attribute_max_threads_per_multiprocessor") == 0)
        device->threads_per_multiprocessor = value;
    else if (strcmp(name, "device__attribute_max_registers_per_multiprocessor") == 0)
        device->registers_per_multiprocessor = value;
    else if (strcmp(name, "device__attribute_max_shared_memory_per_multiprocessor") == 0)
        device->shared_bytes_per_multiprocessor = value;
}

static void write_metrics(struct ncu_report *report)
{
    struct writer *writer = report->writer;

    for (size_t i = 0; i < report->metrics.count; i++) {
        const struct ncu_metric *metric = &report->metrics.items[i];
        const struct ncu_launch *launch = &report->launches.items[metric->launch];
        struct kernel_metric stored = {
            .device = roster_device(&report->roster, launch->device),
            .launch_number = launch->number,
            .kernel = launch->kernel,
            .section = writer_cstring(writer, intern_bytes(&report->texts, metric->section)),
            .name = writer_cstring(writer, intern_bytes(&report->texts, metric->name)),
            .unit = writer_cstring(writer, intern_bytes(&report->texts, metric->unit)),
            .value = metric->value,
            .text = metric->is_number
                        ? 0
                        : writer_cstring(writer, intern_bytes(&report->texts, metric->text)),
        };

        describe_device(report, metric, roster_describe_device(&report->roster, launch->device));
        writer_add_kernel_metric(writer, &stored);
    }
}

static int compare_by_launch(const void *left, const void *right)
{
    const struct ncu_metric *a = left, *b = right;

    if (a->launch != b->launch)
        return COMPARE(a->launch, b->launch);
    return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->name, b->name);
}

enum {
    DETAILS,
    SUMMARY,
    RAW
};
static const struct csv_layout layouts[] = {
    [DETAILS] = {.columns = {"Metric Value", "Metric Name", "Kernel Name"}, .short_rows = true},
    [SUMMARY] = {.columns = {"Invocations", "Metric Name", "Kernel Name", "Average"}},
    [RAW] = {.columns = {"Kernel Name", "ID", "Process ID", "Context"}},
};

static size_t find_layout(const char *head, size_t size)
{
    size_t layout = 0;

    while (layout < COUNT_OF(layouts) && !csv_detect(head, size, &layouts[layout]))
        layout++;
    return layout;
}

static bool detect(const char *head, size_t size)
{
    return find_layout(head, size) < COUNT_OF(layouts);
}

static int read_page(struct input *input, struct writer *writer, struct error *error)
{
    size_t size;
    const char *head = input_head(input, &size);
    size_t layout = find_layout(head, size) % COUNT_OF(layouts);
    struct csv *csv = csv_open(input, &layouts[layout], error);

    if (!csv)
        return -1;

    struct page page = {
        .report = {.writer = writer,
                   .roster = {.writer = writer, .vendor = writer_cstring(writer, "NVIDIA")}},
        .csv = csv,
        .id = csv_column(csv, "ID"),
        .process = csv_column(csv, "Process ID"),
        .process_name = csv_column(csv, "Process Name"),
        .kernel = csv_column(csv, "Kernel Name"),
        .device = csv_column(csv, "Device"),
        .capability = csv_column(csv, "CC"),
        .grid = csv_column(csv, "Grid Size"),
        .block = csv_column(csv, "Block Size"),
        .invocations = csv_column(csv, "Invocations"),
    };
    struct ncu_report *report = &page.report;
    char separator = csv_separator(csv);

    if (layout == RAW)
        read_raw(&page);
    else
        read_details(&page, layout == SUMMARY ? "Average" : "Metric Value");

    int result = csv_finish(csv, writer, error);

    if (!result && !report->launches.count)
        result = error_set(error, ERROR_INVALID,
                           "this Nsight Compute page has a header but no launches");
    if (!result && !(result = parse_values(report, separator, error))) {
        array_sort(&report->metrics, compare_by_launch);
        write_metrics(report);
        ncu_write_stalls(report);
        roster_report_limits(&report->roster,
                             "Nsight Compute replays each kernel alone and has no timeline, so "
                             "nothing can be said about "
                             "busy or idle time. Use top_stalls, or query_sql for its metrics.");
    }
    map_free(&page.launch_by_key);
    intern_free(&report->texts);
    array_free(&report->launches);
    array_free(&report->metrics);
    return roster_finish(&report->roster, result, error);
}

const struct import_format ncu_format = {
    .name = "ncu",
    .description = "Nsight Compute CSV",
    .detect = detect,
    .read = read_page,
};
