/* GpuRenderStageEvent, with interned specifications or the older indexed ones. */
#include <inttypes.h>
#include <stdio.h>

#include "profiler/import/perfetto/perfetto.h"
#include "util/hash.h"
#include "util/text.h"

enum event_field {
    EVENT_ID = 1,
    EVENT_DURATION = 2,
    EVENT_QUEUE_INDEX = 3,
    EVENT_STAGE_INDEX = 4,
    EVENT_CONTEXT = 5,
    EVENT_SPECIFICATIONS = 7,
    EVENT_SUBMISSION = 10,
    EVENT_GPU = 11,
    EVENT_QUEUE = 13,
    EVENT_STAGE = 14,
    EVENT_NAME = 17,
    EVENT_KERNEL = 19,
    EVENT_NAME_ID = 20,
    EVENT_LAUNCH = 21,
    EVENT_FIELDS,
};

enum {
    SPECIFICATION_NAME = 2,
    SPECIFICATION_CATEGORY = 4,
    CATEGORY_COMPUTE = 2
};
enum indexed_list {
    INDEXED_CONTEXT = 1,
    INDEXED_QUEUES = 2,
    INDEXED_STAGES = 3
};

/* Frames become spans on a thread of their own, one for each queue. */
#define FIRST_FRAME_THREAD (INT64_C(1) << 32)

/* The older lists hold for the whole trace, unless a sequence has its own. */
static uint64_t indexed_key(const struct sequence *sequence, enum indexed_list list, uint64_t index)
{
    return hash_combine(hash_combine(hash_u64(sequence ? (uint64_t)sequence->id + 1 : 0), list),
                        index);
}

static void describe(struct perfetto *trace, const struct sequence *sequence,
                     enum indexed_list list, uint64_t index, uint64_t value)
{
    roster_check(&trace->roster,
                 map_put(&trace->described, indexed_key(sequence, list, index), value) &&
                     map_put(&trace->described, indexed_key(NULL, list, index), value));
}

static uint64_t find_described(const struct perfetto *trace, const struct sequence *sequence,
                               enum indexed_list list, uint64_t index)
{
    uint64_t own = map_get(&trace->described, indexed_key(sequence, list, index));

    return own ? own : map_get(&trace->described, indexed_key(NULL, list, index));
}

static void read_specifications(struct perfetto *trace, const struct sequence *sequence,
                                struct proto lists)
{
    uint64_t counts[INDEXED_STAGES + 1] = {0};
    struct proto_field entry;

    while (proto_next(&lists, &entry)) {
        struct proto_field first = proto_find(entry.bytes, 1);

        if (entry.number == INDEXED_CONTEXT)
            describe(trace, sequence, INDEXED_CONTEXT, first.value,
                     proto_find(entry.bytes, 2).value);
        else if (entry.number <= INDEXED_STAGES)
            describe(trace, sequence, entry.number, counts[entry.number]++,
                     perfetto_keep(trace, first.bytes));
    }
}

static uint32_t read_launch(struct perfetto *trace, const struct sequence *sequence,
                            struct proto launch)
{
    enum {
        GRID = 1,
        BLOCK = 2,
        ARGUMENTS = 3
    };
    enum {
        NAME_ID = 1,
        NAME = 2,
        SIGNED = 3,
        UNSIGNED = 4
    };
    struct launch_shape shape = {0};
    struct proto_field field;

    while (proto_next(&launch, &field)) {
        for (uint32_t axis = 0; field.number <= BLOCK && axis < 3; axis++) {
            uint32_t size = (uint32_t)proto_find(field.bytes, axis + 1).value;

            (field.number == GRID ? shape.grid : shape.block)[axis] = size ? size : 1;
        }
        if (field.number != ARGUMENTS)
            continue;

        struct proto name = proto_find(field.bytes, NAME).bytes;
        uint32_t value = (uint32_t)(proto_find(field.bytes, SIGNED).value |
                                    proto_find(field.bytes, UNSIGNED).value);

        if (!proto_size(name))
            name = perfetto_lookup_name(trace, sequence, INTERNED_COMPUTE_ARGUMENT_NAMES,
                                        proto_find(field.bytes, NAME_ID).value);
        if (proto_equals(name, "registers_per_thread"))
            shape.registers = value;
        else if (proto_equals(name, "shared_mem_static") ||
                 proto_equals(name, "shared_mem_dynamic"))
            shape.shared_bytes += value;
    }
    return shape.grid[0] ? writer_shape(trace->writer, &shape) : 0;
}

/* Mesa's Intel drivers name their rows "PROCESS-QUEUE-NN-KIND"; Turnip has a row of annotations. */
static enum stage_role choose_role(const char *queue, const char *stage)
{
    const char *kind = queue + strlen(queue);

    while (kind > queue && !strchr("-_ :/", kind[-1]))
        kind--;
    if (names_a_frame(stage) || names_a_frame(queue) || names_a_frame(kind) ||
        strcasestr(queue, "frame container"))
        return STAGE_FRAME;
    if (text_ends_with(queue, "-00-queue") || text_ends_with(queue, "-0-queue") ||
        strcasestr(queue, "annotation"))
        return STAGE_LABEL;
    return STAGE_WORK;
}

/* The most specific name that the event has. */
static struct proto choose_name(struct perfetto *trace, const struct sequence *sequence,
                                const struct proto_field *fields, struct proto stage_name)
{
    enum {
        SYMBOL = 2,
        DEMANGLED = 3
    };
    struct proto name = fields[EVENT_NAME].bytes;

    if (fields[EVENT_KERNEL].number) {
        struct proto kernel =
            perfetto_lookup(trace, sequence, INTERNED_COMPUTE_KERNELS, fields[EVENT_KERNEL].value);
        struct proto demangled = proto_find(kernel, DEMANGLED).bytes;

        if (proto_size(kernel))
            name = proto_size(demangled) ? demangled : proto_find(kernel, SYMBOL).bytes;
    }
    if (!proto_size(name) && fields[EVENT_NAME_ID].number)
        name = perfetto_lookup_name(trace, sequence, INTERNED_EVENT_NAMES,
                                    fields[EVENT_NAME_ID].value);
    return proto_size(name) ? name : stage_name;
}

static void classify(struct activity *work, const char *stage, const char *name, bool computes)
{
    work->kind = computes ? ACTIVITY_KERNEL : ACTIVITY_RENDER_STAGE;
    if (strncasecmp(stage, "memcpy", 6) == 0 || strcmp(stage, "MemoryTransfer") == 0) {
        work->kind = ACTIVITY_COPY;
        work->direction = copy_direction_in(name);
        work->memory = memory_kind_in(name);
    } else if (strncasecmp(stage, "memset", 6) == 0 || strcmp(stage, "MemorySet") == 0) {
        work->kind = ACTIVITY_MEMSET;
    }
}

void perfetto_read_render_stage(struct perfetto *trace, const struct packet *packet,
                                struct proto event)
{
    const struct sequence *sequence = packet->sequence;
    struct proto_field fields[EVENT_FIELDS] = {0}, field;
    struct proto queue_name, stage_name, specification = {0};

    while (proto_next(&event, &field))
        if (field.number < EVENT_FIELDS)
            fields[field.number] = field;
    if (fields[EVENT_SPECIFICATIONS].number)
        read_specifications(trace, sequence, fields[EVENT_SPECIFICATIONS].bytes);
    if (!fields[EVENT_DURATION].number &&
        (fields[EVENT_SPECIFICATIONS].number || !fields[EVENT_ID].number))
        return;
    if (fields[EVENT_QUEUE].number) {
        struct proto queue = perfetto_lookup(trace, sequence, INTERNED_GPU_SPECIFICATIONS,
                                             fields[EVENT_QUEUE].value);

        /* Without its queue we cannot tell work from a frame container. */
        if (!proto_size(queue)) {
            trace->undefined++;
            return;
        }
        queue_name = proto_find(queue, SPECIFICATION_NAME).bytes;
    } else {
        queue_name =
            perfetto_kept(trace, (uint32_t)find_described(trace, sequence, INDEXED_QUEUES,
                                                          fields[EVENT_QUEUE_INDEX].value));
    }
    if (fields[EVENT_STAGE].number) {
        specification = perfetto_lookup(trace, sequence, INTERNED_GPU_SPECIFICATIONS,
                                        fields[EVENT_STAGE].value);
        stage_name = proto_find(specification, SPECIFICATION_NAME).bytes;
    } else {
        stage_name =
            perfetto_kept(trace, (uint32_t)find_described(trace, sequence, INDEXED_STAGES,
                                                          fields[EVENT_STAGE_INDEX].value));
    }

    const char *name = perfetto_string(trace, choose_name(trace, sequence, fields, stage_name));
    const char *stage_text = perfetto_string(trace, stage_name);
    struct proto context =
        perfetto_lookup(trace, sequence, INTERNED_GRAPHICS_CONTEXTS, fields[EVENT_CONTEXT].value);
    uint32_t queue = perfetto_keep(trace, queue_name);
    char numbered[sizeof("stage 18446744073709551615")];
    struct stage stage = {
        .stamp = packet->stamp,
        .duration_ns = packet->has_time ? perfetto_signed(fields[EVENT_DURATION].value) : -1,
        .pid = (int32_t)(proto_size(context) ? proto_find(context, 2).value
                                             : find_described(trace, sequence, INDEXED_CONTEXT,
                                                              fields[EVENT_CONTEXT].value)),
        .gpu = (int32_t)fields[EVENT_GPU].value,
        .event_id = fields[EVENT_ID].value,
        .submission = fields[EVENT_SUBMISSION].value,
        .role = choose_role(intern_bytes(&trace->texts, queue), stage_text),
    };

    if (!*name) {
        snprintf(numbered, sizeof(numbered), "stage %" PRIu64,
                 fields[EVENT_STAGE].value | fields[EVENT_STAGE_INDEX].value);
        name = numbered;
    }
    stage.activity.name = roster_kernel_name(&trace->roster, name, strlen(name));
    stage.activity.stream = perfetto_stream(
        trace,
        queue ? queue : hash_u64(~(fields[EVENT_QUEUE].value | fields[EVENT_QUEUE_INDEX].value)));
    stage.activity.shape = read_launch(trace, sequence, fields[EVENT_LAUNCH].bytes);
    classify(&stage.activity, stage_text, name,
             fields[EVENT_KERNEL].number ||
                 proto_find(specification, SPECIFICATION_CATEGORY).value == CATEGORY_COMPUTE);
    roster_check(&trace->roster, array_push(&trace->stages, stage));
}

void perfetto_read_gpu_info(struct perfetto *trace, struct proto info)
{
    enum {
        GPUS = 1,
        NAME = 1,
        VENDOR = 2
    };
    struct proto_field gpu;
    int64_t number = 0;

    while (proto_next(&info, &gpu)) {
        if (gpu.number != GPUS)
            continue;

        struct device *device = roster_describe_device(&trace->roster, number++);

        device->name = writer_cstring(trace->writer,
                                      perfetto_string(trace, proto_find(gpu.bytes, NAME).bytes));
        device->vendor = writer_cstring(
            trace->writer, perfetto_string(trace, proto_find(gpu.bytes, VENDOR).bytes));
    }
}

static void write_frame(struct perfetto *trace, const struct stage *stage,
                        const struct activity *work)
{
    int64_t tid = FIRST_FRAME_THREAD + work->stream;
    struct span span = {
        .start_ns = work->start_ns,
        .end_ns = work->end_ns,
        .thread = roster_thread(&trace->roster, stage->pid, tid),
        .name = work->name,
        .kind = SPAN_FRAME,
    };

    roster_name_thread(&trace->roster, stage->pid, tid, "GPU frames");
    roster_add_span(&trace->roster, &span);
}

static void find_launch(struct perfetto *trace, const struct stage *stage, struct activity *work)
{
    uint64_t call = map_get(&trace->call_by_stage, stage->event_id);
    uint64_t submission = CORRELATION_OF_SUBMISSION | (uint32_t)stage->submission;
    uint64_t pid = map_get(&trace->pid_by_call, call ? call : submission);

    work->correlation = !pid ? 0 : call ? call : submission;
    work->process = roster_process(&trace->roster, pid ? (int64_t)pid - 1 : stage->pid);
    trace->has_launches |= pid != 0;
}

void perfetto_write_stages(struct perfetto *trace)
{
    uint64_t frames = 0, labels = 0;

    for (size_t i = 0; i < trace->stages.count; i++) {
        const struct stage *stage = &trace->stages.items[i];
        struct activity work = stage->activity;

        if (!perfetto_time(trace, stage->stamp, &work.start_ns))
            continue;
        work.end_ns = time_add(work.start_ns, stage->duration_ns);
        frames += stage->role == STAGE_FRAME;
        labels += stage->role == STAGE_LABEL;
        if (stage->role == STAGE_FRAME) {
            write_frame(trace, stage, &work);
        } else if (stage->role == STAGE_WORK) {
            find_launch(trace, stage, &work);
            work.device = roster_device(&trace->roster, stage->gpu);
            roster_add_activity(&trace->roster, &work);
        }
    }
    roster_report_frames(&trace->roster, frames);
    roster_report_skipped(&trace->roster, labels, "labels on GPU queues, which are not work");
}
