/* Turns one process's messages into the model's records. */
#include <inttypes.h>

#include "profiler/collector/assembly.h"
#include "util/demangle.h"
#include "util/number.h"

static string_id tail_string(struct assembler *assembler, const struct wire_message *message)
{
    return writer_string(assembler->writer, message->tail, message->tail_size);
}

struct source *source_create(struct assembler *assembler, const struct wire_message *message)
{
    struct source *source = calloc(1, sizeof(*source));
    struct wire_hello hello;

    if (!assembler_check(assembler, source))
        return NULL;
    wire_read(message, &hello);
    source->rank = hello.rank < 0 ? RANK_NONE : hello.rank;
    source->settled_ns = time_is_sane(hello.started_ns) ? hello.started_ns : 0;
    source->process =
        writer_add_process(assembler->writer, &(struct process){
                                                  .host = assembler->host,
                                                  .name = tail_string(assembler, message),
                                                  .pid = hello.pid,
                                                  .started_ns = source->settled_ns,
                                                  .rank = source->rank,
                                              });
    return source;
}

void source_destroy(struct source *source)
{
    if (!source)
        return;
    map_free(&source->names);
    map_free(&source->threads);
    map_free(&source->stacks);
    map_free(&source->range_indexes);
    array_free(&source->ranges);
    free(source);
}

static uint32_t defined_id(const struct wire_message *message)
{
    struct wire_id defined;

    wire_read(message, &defined);
    return defined.id;
}

static void name_define(struct assembler *assembler, struct source *source,
                        const struct wire_message *message)
{
    uint32_t text = intern_add(&assembler->texts, message->tail, message->tail_size);

    assembler_check(assembler, text && map_put(&source->names, defined_id(message), text));
}

static string_id name_string(struct assembler *assembler, const struct source *source, uint32_t id)
{
    uint32_t text = (uint32_t)map_get(&source->names, id);
    uint64_t *string = map_slot(&assembler->symbols, text);
    char *readable;

    if (!assembler_check(assembler, string))
        return 0;
    if (!*string) {
        readable = demangle(text ? intern_bytes(&assembler->texts, text) : "(unknown)");
        *string = writer_cstring(assembler->writer, readable);
        free(readable);
    }
    return (string_id)*string;
}

static uint32_t thread_find(struct assembler *assembler, struct source *source, uint32_t tid,
                            string_id name)
{
    struct thread thread = {source->process, tid, name};
    uint64_t *id = map_slot(&source->threads, tid);

    if (!assembler_check(assembler, id))
        return 0;
    if (!*id)
        *id = writer_add_thread(assembler->writer, &thread);
    else if (name)
        writer_set_thread(assembler->writer, (uint32_t)*id, &thread);
    return (uint32_t)*id;
}

/* Ranks that each see one GPU all call it 0, so a taken number moves on to the next. */
static int32_t device_free_number(const struct assembler *assembler, int32_t number)
{
    for (size_t i = 0; i < assembler->devices.count;)
        if (assembler->devices.items[i++].number == number)
            number++, i = 0;
    return number;
}

static string_id uuid_string(struct assembler *assembler, const uint8_t uuid[16])
{
    struct text text = {0};
    string_id string;

    text_printf(&text, "GPU");
    for (int i = 0; i < 16; i++)
        text_printf(&text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                    uuid[i]);
    string = writer_cstring(assembler->writer, text_string(&text));
    text_free(&text);
    return string;
}

static void device_define(struct assembler *assembler, struct source *source,
                          const struct wire_device *wire, string_id name)
{
    static const uint8_t no_uuid[16];
    bool has_uuid = memcmp(wire->uuid, no_uuid, sizeof(no_uuid)) != 0;
    struct job_device device = {0};

    if (wire->ordinal < 0 || wire->ordinal >= WIRE_DEVICE_LIMIT || source->devices[wire->ordinal])
        return;
    for (uint32_t i = 0; i < assembler->devices.count; i++) {
        const struct job_device *known = &assembler->devices.items[i];

        if (has_uuid ? !memcmp(known->uuid, wire->uuid, sizeof(no_uuid))
                     : known->number == wire->ordinal) {
            source->devices[wire->ordinal] = i + 1;
            return;
        }
    }
    if (assembler->devices.count >= DEVICE_LIMIT)
        return;
    memcpy(device.uuid, wire->uuid, sizeof(device.uuid));
    device.number = device_free_number(assembler, wire->ordinal);
    device.id = writer_add_device(
        assembler->writer,
        &(struct device){device.number, source->rank, assembler->host,
                         has_uuid ? uuid_string(assembler, wire->uuid) : 0, name,
                         writer_cstring(assembler->writer, "NVIDIA"), wire->compute_major,
                         wire->compute_minor, wire->multiprocessors, wire->clock_khz,
                         wire->threads_per_multiprocessor, wire->registers_per_multiprocessor,
                         wire->shared_bytes_per_multiprocessor, wire->memory_bytes});
    if (assembler_check(assembler, array_push(&assembler->devices, device)))
        source->devices[wire->ordinal] = (uint32_t)assembler->devices.count;
}

struct job_device *source_device(struct assembler *assembler, struct source *source,
                                 uint32_t ordinal)
{
    if (!source->devices[ordinal])
        device_define(assembler, source, &(struct wire_device){.ordinal = (int32_t)ordinal}, 0);
    return source->devices[ordinal] ? &assembler->devices.items[source->devices[ordinal] - 1]
                                    : NULL;
}

/* The next NUL-terminated field of a tail, or NULL at its end. */
static const char *field_next(const char **at, const char *end)
{
    const char *field = *at, *nul = memchr(field, '\0', (size_t)(end - field));

    *at = nul ? nul + 1 : end;
    return nul ? field : NULL;
}

static void stack_define(struct assembler *assembler, struct source *source,
                         const struct wire_message *message)
{
    const char *at = message->tail, *end = at + message->tail_size, *name, *file, *line;
    struct text frames = {0};
    uint32_t stack;

    while ((name = field_next(&at, end)) && (file = field_next(&at, end)) &&
           (line = field_next(&at, end))) {
        struct frame frame = {0, strchr(line, WIRE_PYTHON_MARK) ? FRAME_PYTHON : FRAME_NATIVE,
                              writer_cstring(assembler->writer, name),
                              writer_cstring(assembler->writer, file),
                              (uint32_t)strtoul(line, NULL, 10)};

        text_append(&frames, &frame, sizeof(frame));
    }
    stack = frames.failed ? 0 : intern_add(&assembler->stacks, text_string(&frames), frames.size);
    assembler_check(assembler, stack && map_put(&source->stacks, defined_id(message), stack));
    text_free(&frames);
}

/* The native frames, under the open ranges. */
static uint32_t stack_build(struct assembler *assembler, uint32_t caller, uint32_t stack)
{
    const struct frame *frames = (const void *)intern_bytes(&assembler->stacks, stack);
    uint64_t *known = map_slot(&assembler->whole_stacks, (uint64_t)caller << 32 | stack);

    if (!assembler_check(assembler, known))
        return 0;
    if (*known)
        return (uint32_t)*known;
    for (size_t i = 0; i < intern_size(&assembler->stacks, stack) / sizeof(*frames); i++) {
        struct frame frame = frames[i];

        frame.caller = caller;
        caller = writer_frame(assembler->writer, &frame);
    }
    return *known = caller;
}

static bool record_is_sound(struct assembler *assembler, int64_t start_ns, int64_t end_ns,
                            uint32_t ordinal)
{
    if (start_ns >= assembler->run.origin_ns && end_ns >= start_ns && time_is_sane(end_ns) &&
        ordinal < WIRE_DEVICE_LIMIT)
        return true;
    writer_add_caveat(assembler->writer, "records_invalid", 1,
                      "Records with impossible times or devices were left out.");
    return false;
}

static void call_add(struct assembler *assembler, struct source *source,
                     const struct wire_message *message)
{
    struct pending_call call = {.source = source};
    struct wire_call wire;

    wire_read(message, &wire);
    if (!record_is_sound(assembler, wire.start_ns, wire.end_ns, 0))
        return;
    call.graph = wire.graph;
    call.work = wire.work;
    call.span = (struct span){
        .start_ns = wire.start_ns,
        .end_ns = wire.end_ns,
        .correlation = wire.correlation,
        .thread = thread_find(assembler, source, wire.thread, 0),
        .name = name_string(assembler, source, wire.name),
        .stack = stack_build(assembler, range_frame(assembler, source, wire.range),
                             (uint32_t)map_get(&source->stacks, wire.stack)),
        .kind = SPAN_API,
    };
    assembler_check(assembler, array_push(&assembler->calls, call));
}

/* Named as PyTorch's profiler names them, so that recordings and traces compare. */
static void transfer_describe(struct assembler *assembler, const struct wire_activity *wire,
                              struct activity *activity)
{
    static const char *const directions[] = {"Unknown", "HtoD", "DtoH", "DtoD", "PtoP", "HtoH"};
    static const char *const memories[] = {"Unknown", "Pageable", "Pinned", "Device", "Managed"};
    uint8_t from = wire->source < COUNT_OF(memories) ? wire->source : 0;
    uint8_t to = wire->target < COUNT_OF(memories) ? wire->target : 0;
    char *name;

    _Static_assert((int)WIRE_HOST_TO_HOST == (int)COPY_HOST_TO_HOST, "directions map one to one");
    _Static_assert((int)WIRE_MEMORY_MANAGED == (int)MEMORY_MANAGED, "memories map one to one");
    activity->bytes = wire->bytes;
    if (wire->kind == WIRE_MEMSET) {
        activity->kind = ACTIVITY_MEMSET;
        activity->memory = to;
        name = text_format("Memset (%s)", memories[to]);
    } else {
        activity->kind = ACTIVITY_COPY;
        activity->direction = wire->direction < COUNT_OF(directions) ? wire->direction : 0;
        activity->memory = from == WIRE_MEMORY_DEVICE || to == WIRE_MEMORY_PAGEABLE ? to : from;
        name = text_format("Memcpy %s (%s -> %s)", directions[activity->direction], memories[from],
                           memories[to]);
    }
    activity->name = writer_cstring(assembler->writer, name);
    free(name);
}

static void activity_add(struct assembler *assembler, struct source *source,
                         const struct wire_message *message)
{
    struct pending_activity pending = {.source = source};
    struct wire_activity wire;
    struct launch_shape shape;

    wire_read(message, &wire);
    if (!record_is_sound(assembler, wire.start_ns, wire.end_ns, wire.ordinal))
        return;
    pending.ordinal = wire.ordinal;
    pending.graph = wire.graph;
    pending.activity = (struct activity){.start_ns = wire.start_ns,
                                         .end_ns = wire.end_ns,
                                         .correlation = wire.correlation,
                                         .stream = wire.stream,
                                         .process = source->process,
                                         .in_graph = wire.graph != 0};
    if (wire.kind == WIRE_KERNEL) {
        shape =
            (struct launch_shape){.registers = wire.registers, .shared_bytes = wire.shared_bytes};
        memcpy(shape.grid, wire.grid, sizeof(shape.grid));
        memcpy(shape.block, wire.block, sizeof(shape.block));
        pending.activity.name = name_string(assembler, source, wire.name);
        pending.activity.shape = writer_shape(assembler->writer, &shape);
    } else {
        transfer_describe(assembler, &wire, &pending.activity);
    }
    assembler_check(assembler, array_push(&assembler->activities, pending));
}

static void samples_add(struct assembler *assembler, struct source *source,
                        const struct wire_message *message)
{
    struct pending_stall stall = {.source = source};
    uint64_t *code;
    struct wire_samples wire;

    wire_read(message, &wire);
    code = map_slot(&assembler->codes, wire.code);
    if (wire.ordinal >= WIRE_DEVICE_LIMIT || !wire.samples || !assembler_check(assembler, code))
        return;
    if (!*code)
        *code = writer_code(assembler->writer, wire.code, NULL, 0);
    stall.ordinal = wire.ordinal;
    stall.sample = (struct stall_sample){
        .at = {0, name_string(assembler, source, wire.function),
               name_string(assembler, source, wire.reason), wire.samples,
               (uint64_t)min_i64(wire.not_issued, wire.samples)},
        .offset = wire.offset,
        .weight = 1,
        .code = (uint32_t)*code,
        .file = tail_string(assembler, message),
        .line = wire.line,
    };
    assembler_check(assembler, array_push(&assembler->stalls, stall));
}

static void sampling_note(struct assembler *assembler, const struct wire_message *message)
{
    struct wire_sampling sampling;

    wire_read(message, &sampling);
    assembler->sampling = true;
    if (sampling.factor)
        writer_set_property(assembler->writer, "sampling_factor", "%" PRIu32, sampling.factor);
}

static void tick_note(struct assembler *assembler, struct source *source,
                      const struct wire_message *message)
{
    struct wire_tick tick;

    wire_read(message, &tick);
    if (!time_is_sane(tick.time_ns))
        return;
    source->settled_ns = max_i64(source->settled_ns, tick.time_ns);
    if (!tick.lost)
        return;
    assembler->lossy_until_ns = max_i64(assembler->now_ns, tick.time_ns);
    writer_add_caveat(assembler->writer, "records_lost", tick.lost,
                      "Records were lost to full buffers or were unfinished at exit; the time "
                      "around them counts as unobserved.");
}

static bool pause_is_sane(const struct wire_pause *pause)
{
    return time_is_sane(pause->start_ns) && time_is_sane(pause->end_ns) &&
           time_is_sane(pause->held_ns) && time_is_sane(pause->drain_ns) &&
           pause->drain_ns <= pause->held_ns;
}

static void source_leave(struct assembler *assembler, struct source *source,
                         const struct wire_message *message)
{
    struct wire_time gone;

    wire_read(message, &gone);
    if (message->type == WIRE_GOODBYE) {
        source->said_goodbye = true;
        return;
    }
    source->gone_ns = max_i64(gone.time_ns, 1);
    if (assembler->run.full && !source->said_goodbye)
        writer_add_caveat(assembler->writer, "process_cut_short", 1,
                          "A process was killed, crashed or called _exit, so its last records are "
                          "missing.");
}

void source_feed(struct assembler *assembler, struct source *source,
                 const struct wire_message *message)
{
    struct wire_device device;
    struct wire_range range;

    switch (message->type) {
    case WIRE_NAME:
        name_define(assembler, source, message);
        break;
    case WIRE_DEVICE:
        wire_read(message, &device);
        device_define(assembler, source, &device, tail_string(assembler, message));
        break;
    case WIRE_THREAD:
        thread_find(assembler, source, defined_id(message), tail_string(assembler, message));
        break;
    case WIRE_FRAMES:
        stack_define(assembler, source, message);
        break;
    case WIRE_RANGE:
        wire_read(message, &range);
        range_begin(assembler, source, thread_find(assembler, source, range.thread, 0), message);
        break;
    case WIRE_RANGE_END:
        range_end(source, message);
        break;
    case WIRE_CALL:
        call_add(assembler, source, message);
        break;
    case WIRE_ACTIVITY:
        activity_add(assembler, source, message);
        break;
    case WIRE_SAMPLES:
        samples_add(assembler, source, message);
        break;
    case WIRE_SAMPLING:
        sampling_note(assembler, message);
        break;
    case WIRE_ATTACHED:
        wire_read(message, &source->attached);
        if (!pause_is_sane(&source->attached.pause))
            source->attached.window = 0;
        break;
    case WIRE_DETACHED:
        wire_read(message, &source->detached);
        if (!pause_is_sane(&source->detached.pause) ||
            !time_is_sane(source->detached.traced_until_ns))
            source->detached.window = 0;
        break;
    case WIRE_TICK:
        tick_note(assembler, source, message);
        break;
    case WIRE_GOODBYE:
    case WIRE_GONE:
        source_leave(assembler, source, message);
        break;
    default:
        break;
    }
}
