/* rocprofv3's own JSON, which is not Chrome's. */
#include "profiler/import/rocm/rocprof_json.h"

#include <inttypes.h>
#include <stdio.h>

#include "profiler/import/format.h"
#include "util/number.h"

#define TOP_KEY "rocprofiler-sdk-tool"
#define AGENT_IS_GPU 2

struct output {
    struct rocprof_process process;
    struct roster roster;
    struct map number_by_agent; /* 1 + the device's number */
    uint64_t calls;
    bool has_streams;
};

static const char *text_of(const struct output *output, const struct map *names, uint64_t id)
{
    return intern_bytes(&output->process.texts, (uint32_t)map_get(names, id));
}

static void describe_devices(struct output *output)
{
    uint32_t gpus = 0;

    for (size_t i = 0; i < output->process.agents.count; i++) {
        struct rocprof_agent *agent = &output->process.agents.items[i];

        if (agent->type != AGENT_IS_GPU)
            continue;
        agent->device.number = (int32_t)(agent->index >= 0 ? agent->index & INT32_MAX : gpus);
        agent->device.rank = RANK_NONE;
        *roster_describe_device(&output->roster, agent->device.number) = agent->device;
        roster_check(&output->roster, map_put(&output->number_by_agent, agent->handle,
                                              (uint64_t)agent->device.number + 1));
        gpus++;
    }
}

static int64_t device_number(const struct output *output, uint64_t agent)
{
    uint64_t number = map_get(&output->number_by_agent, agent);

    return (int64_t)(number ? number - 1 : agent);
}

static string_id kernel_name(struct output *output, const struct rocprof_record *record)
{
    const char *name = text_of(output, &output->process.kernels, record->kernel);
    char numbered[sizeof("kernel 18446744073709551615")];

    if (!*name) {
        snprintf(numbered, sizeof(numbered), "kernel %" PRIu64, record->kernel);
        name = numbered;
    }
    return roster_kernel_name(&output->roster, name, strlen(name));
}

static void write_record(struct output *output, const struct rocprof_record *record)
{
    const struct rocprof_process *process = &output->process;
    struct roster *roster = &output->roster;
    const char *operation = text_of(output, &process->operations,
                                    rocprof_operation_key(record->kind, record->operation));

    if (record->type == ROCPROF_CALL || record->type == ROCPROF_MARKER) {
        const char *message = text_of(output, &process->markers, record->correlation);
        struct span span = {.start_ns = record->start_ns,
                            .end_ns = record->end_ns,
                            .thread = roster_thread(roster, process->pid, record->thread)};

        if (record->type == ROCPROF_MARKER) {
            roster_add_range(roster, span, *message ? message : operation);
            return;
        }
        span.correlation = record->correlation;
        span.name = writer_cstring(roster->writer, operation);
        output->calls++;
        roster_add_span(roster, &span);
        return;
    }

    /* Streams are known only while HIP calls are traced; otherwise all are 0. */
    struct activity work = {
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .correlation = record->correlation,
        .bytes = record->bytes,
        .stream = (int64_t)(output->has_streams ? record->stream : record->queue),
        .process = roster_process(roster, process->pid),
    };
    struct launch_shape shape = record->shape;

    if (record->type == ROCPROF_COPY) {
        rocm_add_copy(roster, work, operation, device_number(output, record->agent),
                      device_number(output, record->destination));
        return;
    }
    shape.registers = (uint32_t)(map_get(&process->kernels, record->kernel) >> 32);
    work.device = roster_device(roster, device_number(output, record->agent));
    work.name = kernel_name(output, record);
    work.shape = rocm_shape(roster->writer, shape);
    roster_add_activity(roster, &work);
}

static int compare_counts(const void *left, const void *right)
{
    const struct rocprof_count *a = left, *b = right;

    return a->record != b->record ? COMPARE(a->record, b->record) : COMPARE(a->counter, b->counter);
}

/* A counter has a value for each hardware instance; their sum is the dispatch's. */
static void write_counts(struct output *output)
{
    struct rocprof_process *process = &output->process;
    struct writer *writer = output->roster.writer;
    double sum = 0;

    array_sort(&process->counts, compare_counts);
    for (size_t i = 0; i < process->counts.count; i++) {
        const struct rocprof_count *count = &process->counts.items[i];

        sum += count->value;
        if (count->record >= process->records.count ||
            (i + 1 < process->counts.count && compare_counts(count, count + 1) == 0))
            continue;

        const struct rocprof_record *record = &process->records.items[count->record];
        struct kernel_metric metric = {
            .device = roster_device(&output->roster, device_number(output, record->agent)),
            .launch_number = (uint32_t)record->dispatch,
            .kernel = kernel_name(output, record),
            .name = writer_cstring(writer, text_of(output, &process->counters, count->counter)),
            .value = sum,
        };

        writer_add_kernel_metric(writer, &metric);
        sum = 0;
    }
    if (process->counts.count)
        writer_add_caveat(writer, "serialised_kernels", 1, ROCPROF_SERIALISED);
}

static void read_process(struct scanner *scanner, struct output *output)
{
    struct rocprof_process *process = &output->process;
    bool traced_kernels = false;

    *process = (struct rocprof_process){.roster = &output->roster};
    rocprof_parse_process(scanner, process);
    describe_devices(output);
    output->has_streams = false;
    for (size_t i = 0; i < process->records.count; i++) {
        traced_kernels |= process->records.items[i].type == ROCPROF_KERNEL;
        output->has_streams |= process->records.items[i].stream != 0;
    }
    for (size_t i = 0; i < process->records.count; i++)
        if (process->records.items[i].type != ROCPROF_COUNTED_KERNEL || !traced_kernels)
            write_record(output, &process->records.items[i]);
    write_counts(output);
    array_free(&process->records);
    array_free(&process->agents);
    array_free(&process->counts);
    intern_free(&process->texts);
    map_free(&process->kernels);
    map_free(&process->operations);
    map_free(&process->markers);
    map_free(&process->counters);
    map_free(&output->number_by_agent);
}

static int read_json(struct input *input, struct writer *writer, struct error *error)
{
    struct scanner *scanner = scanner_open(input, error);
    struct output output = {.roster = {.writer = writer, .vendor = writer_cstring(writer, "AMD")}};
    struct slice key;

    if (!scanner)
        return -1;
    if (scanner_enter_object(scanner)) {
        while (scanner_next_key(scanner, &key)) {
            if (!slice_is(key, TOP_KEY))
                scanner_skip(scanner);
            else if (scanner_peek(scanner) == SCANNER_OBJECT)
                read_process(scanner, &output);
            else if (scanner_enter_array(scanner))
                while (scanner_next_item(scanner))
                    read_process(scanner, &output);
        }
    }
    roster_report_limits(&output.roster,
                         output.calls ? ROCPROF_LIMITS : ROCPROF_LIMITS_WITHOUT_CALLS);

    int result = scanner_finish(scanner, writer, error);

    scanner_close(scanner);
    return roster_finish(&output.roster, result, error);
}

static bool detect(const char *head, size_t size)
{
    const char *key = memmem(head, size, "\"" TOP_KEY "\"", strlen(TOP_KEY) + 2);

    if (!key || head[strspn(head, "\xef\xbb\xbf \t\r\n")] != '{')
        return false;
    key += strlen(TOP_KEY) + 2;
    return key[strspn(key, " \t\r\n")] == ':';
}

const struct import_format rocprof_json_format = {
    .name = "rocprofv3-json",
    .description = "rocprofv3 JSON",
    .detect = detect,
    .read = read_json,
};
