/* Parses one event. */
#include <ctype.h>
#include <strings.h>

#include "profiler/import/chrome/chrome.h"

#define MICROSECOND_DECIMALS 3
#define KINETO_DEVICE_CPU 0

/* In the order in which they are written out. */
enum attribute {
    ATTRIBUTE_INPUT_DIMS,
    ATTRIBUTE_INPUT_TYPES,
    ATTRIBUTE_CONCRETE_INPUTS,
    ATTRIBUTE_FLOPS,
    ATTRIBUTE_BACKWARD,
    ATTRIBUTE_COLLECTIVE,
    ATTRIBUTE_ELEMENTS_IN,
    ATTRIBUTE_ELEMENTS_OUT,
    ATTRIBUTE_DTYPE,
    ATTRIBUTE_GROUP_SIZE,
    ATTRIBUTE_GROUP_NAME,
    ATTRIBUTE_GROUP_RANKS,
    ATTRIBUTE_SEQUENCE,
    ATTRIBUTE_HLO_OP,
    ATTRIBUTE_HLO_MODULE,
    ATTRIBUTE_COUNT,
};

static const char *const attribute_keys[ATTRIBUTE_COUNT] = {
    "\"input_dims\":", "\"input_types\":", "\"concrete_inputs\":", "\"flops\":",  "\"backward\":",
    "\"collective\":", "\"elements_in\":", "\"elements_out\":",    "\"dtype\":",  "\"group_size\":",
    "\"group_name\":", "\"group_ranks\":", "\"sequence\":",        "\"hlo_op\":", "\"hlo_module\":",
};

/* Memory that is used again for each event. */
struct event_parser {
    struct text attributes[ATTRIBUTE_COUNT], scratch;
    ARRAY_OF(struct kernel_metric) metrics;
    struct intern stack_texts;
    ARRAY_OF(uint32_t) stacks; /* by the id of their text - 1 */
    uint32_t metric_launches;
};

struct parsed {
    struct event event;
    struct label pid, tid;
    int64_t duration_ns, sequence;
    struct launch_shape shape;
    struct memory_event memory;
    int64_t memory_device, memory_device_type;
    string_id given_name; /* a metadata event's, for its track */
    unsigned attributes;  /* a bit for each that is present */
    char phase;
    bool has_keys, has_start, has_duration, has_shape, is_step;
};

struct event_parser *event_parser_new(void)
{
    return calloc(1, sizeof(struct event_parser));
}

void event_parser_free(struct event_parser *parser)
{
    if (!parser)
        return;
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        text_free(&parser->attributes[i]);
    text_free(&parser->scratch);
    array_free(&parser->metrics);
    array_free(&parser->stacks);
    intern_free(&parser->stack_texts);
    free(parser);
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

static struct label read_label(struct chrome *chrome)
{
    struct slice text;
    uint64_t number = 0;
    int64_t whole;
    size_t sign, at;

    if (!scanner_text(chrome->scanner, &text) || !text.size)
        return (struct label){0, 0};
    sign = text.size > 1 && *text.bytes == '-';
    for (at = sign; at < text.size && isdigit((unsigned char)text.bytes[at]); at++)
        number = number * 10 + (uint64_t)(text.bytes[at] - '0');
    if (at == text.size)
        return (struct label){(int64_t)(sign ? -number : number), 0};
    if (slice_scale(text, 0, &whole))
        return (struct label){whole, 0};
    return (struct label){0, writer_string(chrome->writer, text.bytes, text.size)};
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

static struct text *begin_attribute(struct chrome *chrome, struct parsed *parsed,
                                    enum attribute attribute)
{
    parsed->attributes |= 1U << attribute;
    text_truncate(&chrome->parser->attributes[attribute], 0);
    return &chrome->parser->attributes[attribute];
}

static void read_attribute(struct chrome *chrome, struct parsed *parsed, enum attribute attribute)
{
    scanner_copy(chrome->scanner, begin_attribute(chrome, parsed, attribute));
}

/* Strides, padding and causal masks change an operator's FLOPs. Other scalars only cost room. */
static bool needs_concrete_inputs(const struct chrome *chrome, string_id name)
{
    const char *text = chrome_string(chrome, name);

    return strstr(text, "conv") || strstr(text, "attention");
}

static void read_call_stack(struct chrome *chrome, struct parsed *parsed)
{
    struct event_parser *parser = chrome->parser;
    struct slice text;
    uint32_t id;

    if (!scanner_string(chrome->scanner, &text))
        return;
    id = intern_add(&parser->stack_texts, text.bytes, text.size);
    if (chrome_check(chrome,
                     id && (id <= parser->stacks.count ||
                            array_push(&parser->stacks, call_stack_read(chrome->writer, text)))))
        parsed->event.stack = parser->stacks.items[id - 1];
}

static void read_xla_details(struct chrome *chrome, struct parsed *parsed)
{
    struct text *scratch = &chrome->parser->scratch;
    struct slice text;

    if (!scanner_string(chrome->scanner, &text))
        return;
    text_truncate(scratch, 0);
    text_append(scratch, text.bytes, text.size);
    xla_details_read(text_string(scratch), &parsed->event, &parsed->shape);
    parsed->has_shape = parsed->shape.grid[0] != 0;
}

static void read_metric(struct chrome *chrome, struct slice key)
{
    struct kernel_metric metric = {.name = writer_string(chrome->writer, key.bytes, key.size)};

    if (scanner_double(chrome->scanner, &metric.value))
        chrome_check(chrome, array_push(&chrome->parser->metrics, metric));
}

/* The keys of collectives, of memory events and of other tracers. False for an unknown one. */
static bool read_rare_argument(struct chrome *chrome, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = chrome->scanner;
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
        read_attribute(chrome, parsed, (enum attribute)attribute);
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
        read_call_stack(chrome, parsed);
    else if (slice_is(key, "kernel_details") || slice_is(key, "memcpy_details") ||
             slice_is(key, "memset_details"))
        read_xla_details(chrome, parsed);
    else if (slice_is(key, "step_num"))
        parsed->is_step = scanner_text(scanner, &key);
    else if ((slice_is(key, "name") || slice_is(key, "labels")) && parsed->phase != 'X')
        parsed->given_name = chrome_read_string(chrome);
    else if (key.size > 4 && memchr(key.bytes, '_', key.size) &&
             memmem(key.bytes, key.size, "__", 2))
        read_metric(chrome, key); /* CUPTI names a metric unit__counter */
    else
        return false;
    return true;
}

static void read_argument(struct chrome *chrome, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = chrome->scanner;
    struct event *event = &parsed->event;
    int64_t number;

    if (slice_is(key, "External id") || slice_is(key, "Record function id") ||
        slice_is(key, "Ev Idx") || slice_is(key, "Input Strides") || slice_is(key, "cbid") ||
        (slice_is(key, "Concrete Inputs") && event->name &&
         !needs_concrete_inputs(chrome, event->name))) {
        scanner_skip(scanner); /* most keys are these: spare them the comparisons below */
        return;
    }
    if (slice_is(key, "Input Dims")) {
        read_attribute(chrome, parsed, ATTRIBUTE_INPUT_DIMS);
    } else if (slice_is(key, "Input type")) {
        read_attribute(chrome, parsed, ATTRIBUTE_INPUT_TYPES);
    } else if (slice_is(key, "Concrete Inputs")) {
        read_attribute(chrome, parsed, ATTRIBUTE_CONCRETE_INPUTS);
    } else if (slice_is(key, "correlation") || slice_is(key, "correlation_id") ||
               slice_is(key, "correlationId")) {
        scanner_unsigned(scanner, &event->correlation);
    } else if (slice_is(key, "Sequence number")) {
        scanner_integer(scanner, &parsed->sequence);
    } else if (slice_is(key, "Fwd thread id")) {
        if (scanner_integer(scanner, &number) && number > 0)
            text_append(begin_attribute(chrome, parsed, ATTRIBUTE_BACKWARD), "true", 4);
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
    } else if (!read_rare_argument(chrome, parsed, key)) {
        scanner_skip(scanner);
    }
}

/* An arrow between two events. Correlation ids and sequence numbers say the same. */
static bool is_flow(char phase)
{
    return phase == 's' || phase == 't' || phase == 'f';
}

static void read_field(struct chrome *chrome, struct parsed *parsed, struct slice key)
{
    struct scanner *scanner = chrome->scanner;

    if (slice_is(key, "ph")) {
        if (scanner_string(scanner, &key) && key.size == 1)
            parsed->phase = key.bytes[0];
    } else if (slice_is(key, "cat")) {
        parsed->event.category = (uint8_t)read_category(scanner);
    } else if (slice_is(key, "name")) {
        parsed->event.name = chrome_read_string(chrome);
    } else if (slice_is(key, "pid")) {
        parsed->pid = read_label(chrome);
    } else if (slice_is(key, "tid")) {
        parsed->tid = read_label(chrome);
    } else if (slice_is(key, "ts")) {
        parsed->has_start = scanner_fixed(scanner, MICROSECOND_DECIMALS, &parsed->event.start_ns);
    } else if (slice_is(key, "dur")) {
        parsed->has_duration = scanner_fixed(scanner, MICROSECOND_DECIMALS, &parsed->duration_ns);
    } else if (!slice_is(key, "args")) {
        scanner_skip(scanner);
    } else if (scanner_enter_object(scanner)) {
        while (scanner_next_key(scanner, &key))
            read_argument(chrome, parsed, key);
    }
}

static string_id join_attributes(struct chrome *chrome, const struct parsed *parsed)
{
    struct text *json = &chrome->parser->scratch;
    unsigned present = parsed->attributes;

    if (present & 1U << ATTRIBUTE_CONCRETE_INPUTS &&
        !needs_concrete_inputs(chrome, parsed->event.name))
        present &= ~(1U << ATTRIBUTE_CONCRETE_INPUTS);
    if (!present)
        return 0;
    text_truncate(json, 0);
    for (; present; present &= present - 1) {
        int attribute = __builtin_ctz(present);
        const struct text *value = &chrome->parser->attributes[attribute];

        text_append(json, json->size ? "," : "{", 1);
        text_append(json, attribute_keys[attribute], strlen(attribute_keys[attribute]));
        text_append(json, value->bytes, value->size);
        json->failed |= value->failed;
    }
    text_append(json, "}", 1);
    if (!chrome_check(chrome, !json->failed))
        return 0;
    return writer_string(chrome->writer, json->bytes, json->size);
}

static void refine_category(const struct chrome *chrome, struct parsed *parsed)
{
    struct event *event = &parsed->event;
    const char *name;

    if (event->category != CATEGORY_OPERATOR && event->category != CATEGORY_ANNOTATION &&
        event->category != CATEGORY_UNKNOWN)
        return;
    name = chrome_string(chrome, event->name);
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

static void add_metrics(struct chrome *chrome, string_id kernel)
{
    struct event_parser *parser = chrome->parser;

    for (size_t i = 0; i < parser->metrics.count; i++) {
        parser->metrics.items[i].kernel = kernel;
        parser->metrics.items[i].launch_number = parser->metric_launches;
        writer_add_kernel_metric(chrome->writer, &parser->metrics.items[i]);
    }
    if (!parser->metric_launches++)
        writer_add_caveat(chrome->writer, "counters_without_times", 1,
                          "CUPTI's range profiler was on: kernels have counters but no real times. "
                          "Trace again without it to see GPU activity.");
}

static void accept_interval(struct chrome *chrome, struct parsed *parsed)
{
    struct event *event = &parsed->event;

    if (event->category == CATEGORY_SESSION)
        return;
    if (event->category == CATEGORY_METRICS) {
        add_metrics(chrome, event->name);
        return;
    }
    if (!parsed->has_start || (parsed->phase == 'X' && !parsed->has_duration) ||
        __builtin_add_overflow(event->start_ns, parsed->phase == 'X' ? parsed->duration_ns : 0,
                               &event->end_ns)) {
        chrome->omitted[OMITTED_UNREADABLE]++;
        return;
    }
    event->track = track_find(chrome, parsed->pid, parsed->tid);
    if (!event->track)
        return;
    refine_category(chrome, parsed);
    event->attributes = join_attributes(chrome, parsed);
    if (parsed->has_shape)
        event->shape = writer_shape(chrome->writer, &parsed->shape);
    chrome->complete_events += parsed->phase == 'X';
    if (parsed->phase == 'X')
        chrome_add_event(chrome, event);
    else if (parsed->phase == 'B')
        chrome_begin_event(chrome, event);
    else
        chrome_end_event(chrome, event);
}

static void accept_instant(struct chrome *chrome, struct parsed *parsed)
{
    const char *name = chrome_string(chrome, parsed->event.name);
    int64_t device = parsed->memory_device;

    if (text_starts_with(name, "Iteration Start: ") || strcmp(name, "Record Window End") == 0)
        return;
    if (!parsed->has_start) {
        chrome->omitted[OMITTED_UNREADABLE]++;
    } else if (strcmp(name, "[memory]") == 0) {
        parsed->memory.time_ns = parsed->event.start_ns;
        if (parsed->memory_device_type != KINETO_DEVICE_CPU && device >= 0 && device <= INT32_MAX)
            parsed->memory.device = track_device(chrome, (int32_t)device);
        writer_add_memory_event(chrome->writer, &parsed->memory);
    } else {
        if (strcmp(name, "[OutOfMemory]") == 0)
            writer_add_caveat(chrome->writer, "out_of_memory", 1,
                              "The job ran out of memory during the trace.");
        else
            chrome->omitted[OMITTED_INSTANT]++;
        if (parsed->event.start_ns > 0)
            writer_extend(chrome->writer, parsed->event.start_ns);
    }
}

static void accept_metadata(struct chrome *chrome, const struct parsed *parsed)
{
    const char *name = chrome_string(chrome, parsed->event.name);
    uint32_t track = track_find(chrome, parsed->pid, parsed->tid);

    if (!track)
        return;
    if (strcmp(name, "process_name") == 0)
        track_group(chrome, track)->name = parsed->given_name;
    else if (strcmp(name, "process_labels") == 0)
        track_group(chrome, track)->labels = parsed->given_name;
    else if (strcmp(name, "thread_name") == 0)
        track_get(chrome, track)->name = parsed->given_name;
}

static void accept_event(struct chrome *chrome, struct parsed *parsed)
{
    switch (parsed->phase) {
    case 'X':
    case 'B':
    case 'E':
        accept_interval(chrome, parsed);
        break;
    case 'i':
    case 'I':
    case 'R':
        accept_instant(chrome, parsed);
        break;
    case 'M':
        accept_metadata(chrome, parsed);
        break;
    case 'C':
        chrome->omitted[OMITTED_COUNTER]++;
        break;
    case '\0':
        chrome->omitted[OMITTED_UNREADABLE] += parsed->has_keys; /* XLA ends its list with {} */
        break;
    default:
        if (!is_flow(parsed->phase))
            chrome
                ->omitted[strchr("bneSTpF", parsed->phase) ? OMITTED_ASYNC : OMITTED_OTHER_PHASE]++;
    }
}

void chrome_read_event(struct chrome *chrome)
{
    struct scanner *scanner = chrome->scanner;
    struct parsed parsed = {.event = {.stream = NUMBER_NONE, .device = -1}, .sequence = -1};
    struct slice key;

    chrome->parser->metrics.count = 0;
    parsed.has_keys = !scanner_enter_object(scanner); /* what is no object counts as unreadable */
    for (bool more = !parsed.has_keys; more && scanner_next_key(scanner, &key);) {
        parsed.has_keys = true;
        if (is_flow(parsed.phase))
            scanner_skip(scanner);
        else
            read_field(chrome, &parsed, key);
    }
    if (scanner_stopped(scanner))
        return;
    chrome->events += parsed.phase != '\0';
    accept_event(chrome, &parsed);
}
