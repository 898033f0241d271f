/* Parses one event into a batch. It touches nothing else, so any thread may do it. */
#include <ctype.h>
#include <strings.h>

#include "profiler/import/chrome/batch.h"

#define MICROSECOND_DECIMALS 3

static const char *const attribute_keys[ATTRIBUTE_COUNT] = {
    "\"input_dims\":", "\"input_types\":", "\"concrete_inputs\":", "\"flops\":",  "\"backward\":",
    "\"collective\":", "\"elements_in\":", "\"elements_out\":",    "\"dtype\":",  "\"group_size\":",
    "\"group_name\":", "\"group_ranks\":", "\"sequence\":",        "\"hlo_op\":", "\"hlo_module\":",
};

static bool check(struct batch *batch, bool success)
{
    if (!success)
        scanner_fail(batch->scanner, "out of memory");
    return success;
}

static string_id add_string(struct batch *batch, const char *bytes, size_t size)
{
    string_id id = size ? intern_add(&batch->strings, bytes, size) : 0;

    check(batch, id || !size);
    return id;
}

static string_id read_string(struct batch *batch)
{
    struct slice text;

    return scanner_text(batch->scanner, &text) ? add_string(batch, text.bytes, text.size) : 0;
}

static enum category read_category(struct scanner *scanner)
{
#define NAMED(name, category)                                                                      \
    {                                                                                              \
        name, sizeof(name) - 1, CATEGORY_##category                                                \
    }
    static const struct {
        const char *name;
        size_t size;
        enum category category;
    } known[] = {
        NAMED("cpu_op", OPERATOR),
        NAMED("cuda_runtime", API),
        NAMED("kernel", KERNEL),
        NAMED("python_function", PYTHON),
        NAMED("cuda_driver", API),
        NAMED("user_annotation", ANNOTATION),
        NAMED("gpu_memcpy", COPY),
        NAMED("gpu_memset", MEMSET),
        NAMED("gpu_user_annotation", GPU_NOTE),
        NAMED("cuda_sync", GPU_NOTE),
        NAMED("cuda_event", GPU_NOTE),
        NAMED("overhead", OVERHEAD),
        NAMED("cuda_profiler_range", METRICS),
        NAMED("trace", SESSION),
        NAMED("xpu_runtime", API),
        NAMED("xpu_driver", API),
        NAMED("privateuse1_runtime", API),
        NAMED("privateuse1_driver", API),
        /* Kineto until 2022 */
        NAMED("operator", OPERATOR),
        NAMED("runtime", API),
        NAMED("memcpy", COPY),
        NAMED("memset", MEMSET),
        /* converters of Nsight Systems reports */
        NAMED("cuda_api", API),
        NAMED("nvtx", ANNOTATION),
        NAMED("nvtx-kernel", GPU_NOTE),
    };
#undef NAMED
    struct slice text;

    if (!scanner_string(scanner, &text))
        return CATEGORY_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].size == text.size && (*text.bytes | ' ') == known[i].name[0] &&
            strncasecmp(known[i].name, text.bytes, text.size) == 0)
            return known[i].category;
    return CATEGORY_UNKNOWN;
}

static struct label read_label(struct batch *batch)
{
    struct slice text;
    uint64_t number = 0;
    int64_t whole;
    size_t sign, at;

    if (!scanner_text(batch->scanner, &text) || !text.size)
        return (struct label){0, 0};
    sign = text.size > 1 && *text.bytes == '-';
    for (at = sign; at < text.size && isdigit((unsigned char)text.bytes[at]); at++)
        number = number * 10 + (uint64_t)(text.bytes[at] - '0');
    if (at == text.size)
        return (struct label){(int64_t)(sign ? -number : number), 0};
    if (slice_scale(text, 0, &whole))
        return (struct label){whole, 0};
    return (struct label){0, add_string(batch, text.bytes, text.size)};
}

static uint32_t read_u32(struct scanner *scanner)
{
    int64_t value = 0;

    return scanner_integer(scanner, &value) && value > 0 && value <= UINT32_MAX ? (uint32_t)value
                                                                                : 0;
}

static void read_dimensions(struct scanner *scanner, struct parsed *parsed, uint32_t *dimensions)
{
    if (!scanner_enter_array(scanner))
        return;
    parsed->has_shape = true;
    dimensions[0] = dimensions[1] = dimensions[2] = 1;
    for (size_t i = 0; scanner_next_item(scanner); i++) {
        uint32_t value = read_u32(scanner);

        if (i < 3)
            dimensions[i] = value;
    }
}

static struct text *begin_attribute(struct batch *batch, struct parsed *parsed,
                                    enum attribute attribute)
{
    parsed->attributes |= 1U << attribute;
    text_truncate(&batch->attributes[attribute], 0);
    return &batch->attributes[attribute];
}

static void read_attribute(struct batch *batch, struct parsed *parsed, enum attribute attribute)
{
    scanner_copy(batch->scanner, begin_attribute(batch, parsed, attribute));
}

/* Strides, padding and causal masks change an operator's FLOPs. Other scalars only cost room. */
static bool needs_concrete_inputs(const struct batch *batch, string_id name)
{
    const char *text = intern_bytes(&batch->strings, name);

    return strstr(text, "conv") || strstr(text, "attention");
}

static void read_xla_details(struct batch *batch, struct parsed *parsed)
{
    struct text *scratch = &batch->scratch;
    struct slice text;

    if (!scanner_string(batch->scanner, &text))
        return;
    text_truncate(scratch, 0);
    text_append(scratch, text.bytes, text.size);
    xla_details_read(text_string(scratch), &parsed->event, &parsed->shape);
    parsed->has_shape = parsed->shape.grid[0] != 0;
}

static void read_metric(struct batch *batch, struct parsed *parsed, struct slice key)
{
    struct kernel_metric metric = {.name = add_string(batch, key.bytes, key.size)};

    if (scanner_double(batch->scanner, &metric.value))
        parsed->metrics += check(batch, array_push(&batch->metrics, metric));
}

/* The keys of collectives, of memory events and of other tracers. False for an unknown one. */
static bool read_rare_argument(struct batch *batch, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = batch->scanner;
    int attribute = slice_is(key, "Collective name")       ? ATTRIBUTE_COLLECTIVE
                    : slice_is(key, "In msg nelems")       ? ATTRIBUTE_ELEMENTS_IN
                    : slice_is(key, "Out msg nelems")      ? ATTRIBUTE_ELEMENTS_OUT
                    : slice_is(key, "dtype")               ? ATTRIBUTE_DTYPE
                    : slice_is(key, "Group size")          ? ATTRIBUTE_GROUP_SIZE
                    : slice_is(key, "Process Group Name")  ? ATTRIBUTE_GROUP_NAME
                    : slice_is(key, "Process Group Ranks") ? ATTRIBUTE_GROUP_RANKS
                    : slice_is(key, "Seq")                 ? ATTRIBUTE_SEQUENCE
                    : slice_is(key, "flops")               ? ATTRIBUTE_FLOPS
                    : slice_is(key, "Input dims")          ? ATTRIBUTE_INPUT_DIMS
                    : slice_is(key, "hlo_op")              ? ATTRIBUTE_HLO_OP
                    : slice_is(key, "hlo_module")          ? ATTRIBUTE_HLO_MODULE
                                                           : -1;

    if (attribute >= 0)
        read_attribute(batch, parsed, (enum attribute)attribute);
    else if (slice_is(key, "Bytes"))
        scanner_integer(scanner, &parsed->memory.bytes);
    else if (slice_is(key, "Total Allocated"))
        scanner_integer(scanner, &parsed->memory.allocated_bytes);
    else if (slice_is(key, "Total Reserved"))
        scanner_integer(scanner, &parsed->memory.reserved_bytes);
    else if (slice_is(key, "Device Id"))
        scanner_integer(scanner, &parsed->memory_device);
    else if (slice_is(key, "Device Type"))
        scanner_integer(scanner, &parsed->memory_device_type);
    else if (slice_is(key, "graph id") || slice_is(key, "cuda_graph_id"))
        parsed->event.in_graph = read_u32(scanner) != 0;
    else if (slice_is(key, "Call stack"))
        parsed->call_stack = read_string(batch);
    else if (slice_is(key, "kernel_details") || slice_is(key, "memcpy_details") ||
             slice_is(key, "memset_details"))
        read_xla_details(batch, parsed);
    else if (slice_is(key, "step_num"))
        parsed->is_step = scanner_text(scanner, &key);
    else if ((slice_is(key, "name") || slice_is(key, "labels")) && parsed->phase != 'X')
        parsed->given_name = read_string(batch);
    else if (key.size > 4 && memchr(key.bytes, '_', key.size) &&
             memmem(key.bytes, key.size, "__", 2))
        read_metric(batch, parsed, key); /* CUPTI names a metric unit__counter */
    else
        return false;
    return true;
}

static void read_argument(struct batch *batch, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = batch->scanner;
    struct event *event = &parsed->event;
    int64_t number;

    if (slice_is(key, "External id") || slice_is(key, "Record function id") ||
        slice_is(key, "Ev Idx") || slice_is(key, "Input Strides") || slice_is(key, "cbid") ||
        (slice_is(key, "Concrete Inputs") && event->name &&
         !needs_concrete_inputs(batch, event->name))) {
        scanner_skip(scanner); /* most keys are these: spare them the comparisons below */
        return;
    }
    if (slice_is(key, "Input Dims")) {
        read_attribute(batch, parsed, ATTRIBUTE_INPUT_DIMS);
    } else if (slice_is(key, "Input type")) {
        read_attribute(batch, parsed, ATTRIBUTE_INPUT_TYPES);
    } else if (slice_is(key, "Concrete Inputs")) {
        read_attribute(batch, parsed, ATTRIBUTE_CONCRETE_INPUTS);
    } else if (slice_is(key, "correlation") || slice_is(key, "correlation_id") ||
               slice_is(key, "correlationId")) {
        scanner_unsigned(scanner, &event->correlation);
    } else if (slice_is(key, "Sequence number")) {
        scanner_integer(scanner, &parsed->sequence);
    } else if (slice_is(key, "Fwd thread id")) {
        if (scanner_integer(scanner, &number) && number > 0)
            text_append(begin_attribute(batch, parsed, ATTRIBUTE_BACKWARD), "true", 4);
    } else if (slice_is(key, "device")) {
        if (scanner_integer(scanner, &number) && number >= 0 && number <= INT32_MAX)
            event->device = (int32_t)number;
    } else if (slice_is(key, "stream")) {
        scanner_integer(scanner, &event->stream);
    } else if (slice_is(key, "grid")) {
        read_dimensions(scanner, parsed, parsed->shape.grid);
    } else if (slice_is(key, "block")) {
        read_dimensions(scanner, parsed, parsed->shape.block);
    } else if (slice_is(key, "registers per thread")) {
        parsed->shape.registers = read_u32(scanner);
    } else if (slice_is(key, "shared memory")) {
        parsed->shape.shared_bytes = read_u32(scanner);
    } else if (slice_is(key, "bytes") || slice_is(key, "size")) {
        scanner_unsigned(scanner, &event->bytes);
    } else if (!read_rare_argument(batch, parsed, key)) {
        scanner_skip(scanner);
    }
}

/* An arrow between two events. Correlation ids and sequence numbers say the same. */
static bool is_flow(char phase)
{
    return phase == 's' || phase == 't' || phase == 'f';
}

static void read_field(struct batch *batch, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = batch->scanner;

    if (slice_is(key, "ph")) {
        if (scanner_string(scanner, &key) && key.size == 1)
            parsed->phase = key.bytes[0];
    } else if (slice_is(key, "cat")) {
        parsed->event.category = (uint8_t)read_category(scanner);
    } else if (slice_is(key, "name")) {
        parsed->event.name = read_string(batch);
    } else if (slice_is(key, "pid")) {
        parsed->pid = read_label(batch);
    } else if (slice_is(key, "tid")) {
        parsed->tid = read_label(batch);
    } else if (slice_is(key, "ts")) {
        parsed->has_start = scanner_fixed(scanner, MICROSECOND_DECIMALS, &parsed->event.start_ns);
    } else if (slice_is(key, "dur")) {
        parsed->has_duration = scanner_fixed(scanner, MICROSECOND_DECIMALS, &parsed->duration_ns);
    } else if (!slice_is(key, "args")) {
        scanner_skip(scanner);
    } else if (scanner_enter_object(scanner)) {
        while (scanner_next_key(scanner, &key))
            read_argument(batch, parsed, key);
    }
}

static void read_fields(struct batch *batch, struct parsed *parsed)
{
    struct slice key;

    while (scanner_next_key(batch->scanner, &key)) {
        parsed->has_keys = true;
        read_field(batch, parsed, key);
        if (is_flow(parsed->phase)) {
            scanner_leave_object(batch->scanner);
            break;
        }
    }
}

static string_id join_attributes(struct batch *batch, const struct parsed *parsed)
{
    struct text *json = &batch->scratch;
    unsigned present = parsed->attributes;

    if (present & 1U << ATTRIBUTE_CONCRETE_INPUTS &&
        !needs_concrete_inputs(batch, parsed->event.name))
        present &= ~(1U << ATTRIBUTE_CONCRETE_INPUTS);
    if (!present)
        return 0;
    text_truncate(json, 0);
    for (; present; present &= present - 1) {
        int attribute = __builtin_ctz(present);
        const struct text *value = &batch->attributes[attribute];

        text_append(json, json->size ? "," : "{", 1);
        text_append(json, attribute_keys[attribute], strlen(attribute_keys[attribute]));
        text_append(json, value->bytes, value->size);
        json->failed |= value->failed;
    }
    text_append(json, "}", 1);
    if (!check(batch, !json->failed))
        return 0;
    return add_string(batch, json->bytes, json->size);
}

static void refine_category(const struct batch *batch, struct parsed *parsed)
{
    struct event *event = &parsed->event;
    const char *name;

    if (event->category != CATEGORY_OPERATOR && event->category != CATEGORY_ANNOTATION &&
        event->category != CATEGORY_UNKNOWN)
        return;
    name = intern_bytes(&batch->strings, event->name);
    if (event->category == CATEGORY_UNKNOWN) {
        event->marks_step = parsed->is_step || text_starts_with(name, "ProfilerStep#");
    } else if (text_starts_with(name, "ProfilerStep#")) {
        event->category = CATEGORY_STEP;
    } else if (strchr(name, '#')) {
        event->category = CATEGORY_ANNOTATION; /* old files call "Optimizer.step#SGD" an operator */
    }
    if (event->category != CATEGORY_UNKNOWN)
        event->correlation = event->category == CATEGORY_OPERATOR && parsed->sequence >= 0
                                 ? (uint64_t)parsed->sequence + 1
                                 : 0;
}

void batch_read_event(struct batch *batch)
{
    struct parsed parsed = {.event = {.stream = NUMBER_NONE, .device = -1}, .sequence = -1};

    if (scanner_enter_object(batch->scanner))
        read_fields(batch, &parsed);
    else
        parsed.has_keys = true; /* so that it counts as unreadable */
    if (scanner_stopped(batch->scanner) || is_flow(parsed.phase))
        return;
    refine_category(batch, &parsed);
    parsed.event.attributes = join_attributes(batch, &parsed);
    check(batch, array_push(&batch->events, parsed));
}

void batch_clear(struct batch *batch)
{
    batch->events.count = batch->metrics.count = 0;
    intern_free(&batch->strings);
}

void batch_free(struct batch *batch)
{
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        text_free(&batch->attributes[i]);
    text_free(&batch->scratch);
    array_free(&batch->events);
    array_free(&batch->metrics);
    intern_free(&batch->strings);
}
