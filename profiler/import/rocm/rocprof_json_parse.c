#include "profiler/import/rocm/rocprof_json.h"

/* Ids are numbers, or objects such as {"handle": 7} and {"internal": 7, "external": 0}. */
static void parse_id(struct scanner *scanner, uint64_t *id)
{
    struct slice key;

    if (scanner_peek(scanner) != SCANNER_OBJECT) {
        scanner_unsigned(scanner, id);
        return;
    }
    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "handle") || slice_is(key, "internal") || slice_is(key, "value"))
                scanner_unsigned(scanner, id);
            else
                scanner_skip(scanner);
        }
}

static int64_t parse_integer(struct scanner *scanner)
{
    int64_t value = 0;

    scanner_integer(scanner, &value);
    return value;
}

static uint32_t parse_text(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice text;

    if (!scanner_string(scanner, &text) || !text.size)
        return 0;

    uint32_t place = intern_add(&process->texts, text.bytes, text.size);

    roster_check(process->roster, place);
    return place;
}

static string_id parse_name(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice text;

    return scanner_string(scanner, &text)
               ? writer_string(process->roster->writer, text.bytes, text.size)
               : 0;
}

static void parse_axes(struct scanner *scanner, uint32_t axes[3])
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            int axis = key.size == 1 ? key.bytes[0] - 'x' : -1;
            int64_t size = parse_integer(scanner);

            if (axis >= 0 && axis < 3)
                axes[axis] = (uint32_t)size;
        }
}

static void parse_dispatch(struct scanner *scanner, struct rocprof_record *record)
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "agent_id"))
                parse_id(scanner, &record->agent);
            else if (slice_is(key, "queue_id"))
                parse_id(scanner, &record->queue);
            else if (slice_is(key, "kernel_id"))
                parse_id(scanner, &record->kernel);
            else if (slice_is(key, "dispatch_id"))
                parse_id(scanner, &record->dispatch);
            else if (slice_is(key, "group_segment_size"))
                record->shape.shared_bytes = (uint32_t)parse_integer(scanner);
            else if (slice_is(key, "workgroup_size"))
                parse_axes(scanner, record->shape.block);
            else if (slice_is(key, "grid_size"))
                parse_axes(scanner, record->shape.grid);
            else
                scanner_skip(scanner);
        }
}

static void parse_record_field(struct scanner *scanner, struct slice key,
                               struct rocprof_record *record)
{
    if (slice_is(key, "start_timestamp"))
        record->start_ns = parse_integer(scanner);
    else if (slice_is(key, "end_timestamp"))
        record->end_ns = parse_integer(scanner);
    else if (slice_is(key, "thread_id"))
        record->thread = parse_integer(scanner);
    else if (slice_is(key, "kind"))
        record->kind = parse_integer(scanner);
    else if (slice_is(key, "operation"))
        record->operation = parse_integer(scanner);
    else if (slice_is(key, "correlation_id"))
        parse_id(scanner, &record->correlation);
    else if (slice_is(key, "stream_id"))
        parse_id(scanner, &record->stream);
    else if (slice_is(key, "dispatch_info"))
        parse_dispatch(scanner, record);
    else if (slice_is(key, "src_agent_id"))
        parse_id(scanner, &record->agent);
    else if (slice_is(key, "dst_agent_id"))
        parse_id(scanner, &record->destination);
    else if (slice_is(key, "bytes"))
        scanner_unsigned(scanner, &record->bytes);
    else
        scanner_skip(scanner);
}

static void parse_counts(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;

    if (scanner_enter_array(scanner))
        while (scanner_next_item(scanner)) {
            struct rocprof_count count = {.record = process->records.count};

            if (scanner_enter_object(scanner))
                while (scanner_next_key(scanner, &key)) {
                    if (slice_is(key, "counter_id"))
                        parse_id(scanner, &count.counter);
                    else if (slice_is(key, "value"))
                        scanner_double(scanner, &count.value);
                    else
                        scanner_skip(scanner);
                }
            roster_check(process->roster, array_push(&process->counts, count));
        }
}

static void parse_records(struct scanner *scanner, struct rocprof_process *process,
                          enum rocprof_record_type type)
{
    struct slice key;

    if (scanner_enter_array(scanner))
        while (scanner_next_item(scanner)) {
            struct rocprof_record record = {.type = type};

            if (scanner_enter_object(scanner))
                while (scanner_next_key(scanner, &key)) {
                    if (slice_is(key, "dispatch_data")) {
                        if (scanner_enter_object(scanner))
                            while (scanner_next_key(scanner, &key))
                                parse_record_field(scanner, key, &record);
                    } else if (slice_is(key, "records")) {
                        parse_counts(scanner, process);
                    } else {
                        parse_record_field(scanner, key, &record);
                    }
                }
            if (!scanner_stopped(scanner))
                roster_check(process->roster, array_push(&process->records, record));
        }
}

static void skip_records(struct scanner *scanner, struct rocprof_process *process, struct slice key)
{
    char *name =
        text_format("rocprofv3's %.*s records", key.size < 60 ? (int)key.size : 60, key.bytes);
    uint64_t count = 0;

    if (scanner_enter_array(scanner))
        while (scanner_next_item(scanner)) {
            scanner_skip(scanner);
            count++;
        }
    if (roster_check(process->roster, name != NULL))
        roster_report_skipped(process->roster, count, name);
    free(name);
}

static void parse_record_lists(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "kernel_dispatch"))
                parse_records(scanner, process, ROCPROF_KERNEL);
            else if (slice_is(key, "memory_copy"))
                parse_records(scanner, process, ROCPROF_COPY);
            else if (slice_is(key, "marker_api"))
                parse_records(scanner, process, ROCPROF_MARKER);
            else if (slice_is(key, "counter_collection"))
                parse_records(scanner, process, ROCPROF_COUNTED_KERNEL);
            else if (key.size > 4 && memcmp(key.bytes + key.size - 4, "_api", 4) == 0)
                parse_records(scanner, process, ROCPROF_CALL);
            else
                skip_records(scanner, process, key);
        }
}

static void parse_agent(struct scanner *scanner, struct rocprof_process *process)
{
    struct rocprof_agent agent = {.index = -1};
    int64_t units = 0, clock_mhz = 0, waves = 0, wave_size = 0;
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "id"))
                parse_id(scanner, &agent.handle);
            else if (slice_is(key, "type"))
                agent.type = parse_integer(scanner);
            else if (slice_is(key, "gpu_index") || slice_is(key, "logical_node_type_id"))
                agent.index = parse_integer(scanner);
            else if (slice_is(key, "product_name"))
                agent.device.name = parse_name(scanner, process);
            else if (slice_is(key, "cu_count"))
                units = parse_integer(scanner);
            else if (slice_is(key, "max_engine_clk_fcompute"))
                clock_mhz = parse_integer(scanner);
            else if (slice_is(key, "max_waves_per_cu"))
                waves = parse_integer(scanner);
            else if (slice_is(key, "wave_front_size"))
                wave_size = parse_integer(scanner);
            else if (slice_is(key, "lds_size_in_kb"))
                agent.device.shared_bytes_per_multiprocessor =
                    (int64_t)(uint32_t)parse_integer(scanner) * 1024;
            else
                scanner_skip(scanner);
        }
    rocm_describe_device(&agent.device, units, clock_mhz, waves, wave_size);
    roster_check(process->roster, array_push(&process->agents, agent));
}

/* Reads a list of objects that each give an id a name: kernels, markers or counters. */
static void parse_names(struct scanner *scanner, struct rocprof_process *process, struct map *names)
{
    struct slice key;

    if (scanner_enter_array(scanner))
        while (scanner_next_item(scanner)) {
            uint64_t id = 0, name = 0, registers = 0;

            if (scanner_enter_object(scanner))
                while (scanner_next_key(scanner, &key)) {
                    if (slice_is(key, "kernel_id") || slice_is(key, "key") || slice_is(key, "id"))
                        parse_id(scanner, &id);
                    else if (slice_is(key, "kernel_name") || slice_is(key, "value") ||
                             slice_is(key, "name"))
                        name = parse_text(scanner, process);
                    else if (slice_is(key, "arch_vgpr_count") || slice_is(key, "accum_vgpr_count"))
                        registers += (uint16_t)parse_integer(scanner);
                    else
                        scanner_skip(scanner);
                }
            roster_check(process->roster, !name || map_put(names, id, registers << 32 | name));
        }
}

/* The list is indexed by kind, and each kind's operations by number. */
static void parse_operations(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;
    int64_t kind = 0;

    if (scanner_enter_array(scanner))
        while (scanner_next_item(scanner)) {
            if (scanner_enter_object(scanner))
                while (scanner_next_key(scanner, &key)) {
                    int64_t operation = 0;

                    if (!slice_is(key, "operations")) {
                        scanner_skip(scanner);
                        continue;
                    }
                    if (scanner_enter_array(scanner))
                        while (scanner_next_item(scanner))
                            roster_check(process->roster,
                                         map_put(&process->operations,
                                                 rocprof_operation_key(kind, operation++),
                                                 parse_text(scanner, process)));
                }
            kind++;
        }
}

static void parse_strings(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "buffer_records"))
                parse_operations(scanner, process);
            else if (slice_is(key, "marker_api"))
                parse_names(scanner, process, &process->markers);
            else
                scanner_skip(scanner);
        }
}

static void parse_metadata(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "pid")) {
                process->pid = parse_integer(scanner);
            } else if (slice_is(key, "node")) {
                if (scanner_enter_object(scanner))
                    while (scanner_next_key(scanner, &key)) {
                        if (slice_is(key, "hostname"))
                            process->roster->host = parse_name(scanner, process);
                        else
                            scanner_skip(scanner);
                    }
            } else {
                scanner_skip(scanner);
            }
        }
}

void rocprof_parse_process(struct scanner *scanner, struct rocprof_process *process)
{
    struct slice key;

    if (scanner_enter_object(scanner))
        while (scanner_next_key(scanner, &key)) {
            if (slice_is(key, "metadata")) {
                parse_metadata(scanner, process);
            } else if (slice_is(key, "agents")) {
                if (scanner_enter_array(scanner))
                    while (scanner_next_item(scanner))
                        parse_agent(scanner, process);
            } else if (slice_is(key, "strings")) {
                parse_strings(scanner, process);
            } else if (slice_is(key, "kernel_symbols")) {
                parse_names(scanner, process, &process->kernels);
            } else if (slice_is(key, "counters")) {
                parse_names(scanner, process, &process->counters);
            } else if (slice_is(key, "buffer_records") || slice_is(key, "callback_records")) {
                parse_record_lists(scanner, process);
            } else {
                scanner_skip(scanner);
            }
        }
}
