/* The writer's calls that only collect in memory. */
#include <stdarg.h>
#include <stdio.h>

#include "store/block.h"
#include "store/draft.h"
#include "util/hash.h"
#include "util/utf8.h"

#define MESSAGES_PER_CODE 32

bool writer_failed(const struct writer *writer)
{
    return writer->failure.kind != ERROR_NONE;
}

/* Takes the outcome of an allocation. */
static bool stored(struct writer *writer, bool success)
{
    if (!success && !writer_failed(writer))
        error_no_memory(&writer->failure);
    return !writer_failed(writer);
}

static bool is_time(int64_t time_ns)
{
    return time_ns > TIME_LOWEST && time_ns < TIME_HIGHEST;
}

/* Whether to keep a record. The analyses rely on these checks and do not repeat them. */
static bool accept(struct writer *writer, int64_t start_ns, int64_t end_ns, bool valid)
{
    if (writer_failed(writer))
        return false;
    if (!is_time(start_ns) || !is_time(end_ns) || end_ns < start_ns)
        writer_add_caveat(writer, "invalid_times", 1,
                          "Records that end before they start, or whose time is out of range, "
                          "were left out.");
    else if (!valid)
        writer_add_caveat(writer, "invalid_records", 1,
                          "Records that refer to an unknown device or thread were left out.");
    else
        return true;
    return false;
}

static bool is_device(const struct writer *writer, uint32_t id)
{
    return id <= writer->dictionary.devices.count;
}

/* Repairs invalid UTF-8, and replaces NUL, which would cut the string short for its readers. */
static void append_storable(struct text *text, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t length = strnlen(bytes + at, size - at);

        utf8_append_repaired(text, bytes + at, length);
        at += length;
        if (at < size)
            utf8_append_code(text, 0xfffd);
    }
}

string_id writer_string(struct writer *writer, const char *bytes, size_t size)
{
    struct intern *strings = &writer->dictionary.strings;
    struct text repaired = {0};
    string_id id;

    if (!size || writer_failed(writer))
        return 0;
    id = intern_find(strings, bytes, size);
    if (id)
        return id;
    append_storable(&repaired, bytes, size);
    if (!repaired.failed)
        id = intern_add(strings, repaired.bytes, repaired.size);
    text_free(&repaired);
    return stored(writer, id) ? id : 0;
}

string_id writer_cstring(struct writer *writer, const char *string)
{
    return string ? writer_string(writer, string, strlen(string)) : 0;
}

const char *writer_text(const struct writer *writer, string_id id)
{
    return intern_bytes(&writer->dictionary.strings, id);
}

/* The id of `key`. If it is new, `value` joins the array at that id. 0 after a failure. */
#define intern_record(writer, keys, key, array, value)                                             \
    (stored(writer, array_reserve(array, (array)->count + 1))                                      \
         ? ((array)->items[(array)->count] = (value),                                              \
            intern_key(writer, keys, key, sizeof(*(key)), &(array)->count))                        \
         : 0)

static uint32_t intern_key(struct writer *writer, struct intern *keys, const void *key, size_t size,
                           size_t *count)
{
    uint32_t id = intern_add(keys, key, size);

    *count = intern_count(keys);
    return stored(writer, id) ? id : 0;
}

uint32_t writer_frame(struct writer *writer, const struct frame *frame)
{
    if (!accept(writer, 0, 0, frame->caller <= writer->dictionary.frames.count))
        return 0;
    return intern_record(writer, &writer->frame_keys, frame, &writer->dictionary.frames, *frame);
}

uint32_t writer_shape(struct writer *writer, const struct launch_shape *shape)
{
    return intern_record(writer, &writer->shape_keys, shape, &writer->dictionary.shapes, *shape);
}

uint32_t writer_code(struct writer *writer, uint64_t checksum, const void *image, size_t size)
{
    uint64_t *id = map_slot(&writer->code_ids, checksum);
    struct code_object code = {(uint32_t)writer->code_ids.count, checksum, NULL, size};

    if (!stored(writer, id) || !id)
        return 0;
    if (*id)
        return (uint32_t)*id;
    code.image = malloc(size + 1);
    if (!code.image || !array_push(&writer->unsaved_code, code)) {
        free(code.image);
        return stored(writer, false);
    }
    if (size)
        memcpy(code.image, image, size);
    *id = code.id;
    return code.id;
}

#define add_to(writer, array, value)                                                               \
    (stored(writer, array_push(array, value)) ? (uint32_t)(array)->count : 0)

uint32_t writer_add_process(struct writer *writer, const struct process *process)
{
    return add_to(writer, &writer->dictionary.processes, *process);
}

uint32_t writer_add_thread(struct writer *writer, const struct thread *thread)
{
    if (!accept(writer, 0, 0, thread->process <= writer->dictionary.processes.count))
        return 0;
    return add_to(writer, &writer->dictionary.threads, *thread);
}

uint32_t writer_add_device(struct writer *writer, const struct device *device)
{
    return add_to(writer, &writer->dictionary.devices, *device);
}

/* Whether `id` exists. If so, it will be saved again. */
static bool reopen(uint32_t id, size_t count, size_t *saved)
{
    if (!id || id > count)
        return false;
    if (*saved >= id)
        *saved = id - 1;
    return true;
}

void writer_set_process(struct writer *writer, uint32_t id, const struct process *process)
{
    if (reopen(id, writer->dictionary.processes.count, &writer->segment.saved.processes))
        writer->dictionary.processes.items[id - 1] = *process;
}

void writer_set_thread(struct writer *writer, uint32_t id, const struct thread *thread)
{
    if (accept(writer, 0, 0, thread->process <= writer->dictionary.processes.count) &&
        reopen(id, writer->dictionary.threads.count, &writer->segment.saved.threads))
        writer->dictionary.threads.items[id - 1] = *thread;
}

void writer_set_device(struct writer *writer, uint32_t id, const struct device *device)
{
    if (reopen(id, writer->dictionary.devices.count, &writer->segment.saved.devices))
        writer->dictionary.devices.items[id - 1] = *device;
}

void writer_add_activity(struct writer *writer, const struct activity *activity)
{
    if (accept(writer, activity->start_ns, activity->end_ns,
               activity_is_valid(activity, &writer->dictionary)))
        stored(writer, array_push(&writer->draft.timeline.activities, *activity));
}

void writer_add_span(struct writer *writer, const struct span *span)
{
    if (accept(writer, span->start_ns, span->end_ns, span_is_valid(span, &writer->dictionary)))
        stored(writer, array_push(&writer->draft.timeline.spans, *span));
}

void writer_add_coverage(struct writer *writer, const struct coverage *coverage)
{
    if (accept(writer, coverage->start_ns, coverage->end_ns, is_device(writer, coverage->device)))
        stored(writer, array_push(&writer->draft.timeline.coverage, *coverage));
}

void writer_add_counter(struct writer *writer, const struct counter_sample *sample)
{
    if (accept(writer, sample->time_ns, sample->time_ns, is_device(writer, sample->device)))
        stored(writer, array_push(&writer->draft.timeline.counters, *sample));
}

void writer_add_memory_event(struct writer *writer, const struct memory_event *event)
{
    if (accept(writer, event->time_ns, event->time_ns, is_device(writer, event->device)))
        stored(writer, array_push(&writer->draft.timeline.memory_events, *event));
}

void writer_add_kernel_metric(struct writer *writer, const struct kernel_metric *metric)
{
    if (accept(writer, 0, 0, is_device(writer, metric->device)))
        stored(writer, array_push(&writer->draft.kernel_metrics, *metric));
}

static void add_samples(struct stall_total *sum, const struct stall_total *more)
{
    sum->samples += more->samples;
    sum->not_issued += more->not_issued;
}

void writer_add_stall_total(struct writer *writer, const struct stall_total *total)
{
    const uint32_t key[] = {total->device, total->kernel, total->reason};
    struct stall_total empty = {total->device, total->kernel, total->reason, 0, 0};
    struct draft *draft = &writer->draft;
    uint32_t id;

    if (!accept(writer, 0, 0, is_device(writer, total->device)))
        return;
    id = intern_record(writer, &draft->total_keys, &key, &draft->stall_totals, empty);
    if (id)
        add_samples(&draft->stall_totals.items[id - 1], total);
}

void writer_add_stall_sample(struct writer *writer, const struct stall_sample *sample)
{
    uint64_t key[] = {0 /* the weight */, sample->at.device,  sample->at.kernel, sample->at.reason,
                      sample->offset,     sample->code,       sample->stack,     sample->file,
                      sample->line,       sample->instruction};
    struct stall_sample empty = *sample;
    struct draft *draft = &writer->draft;
    uint32_t id;

    if (!accept(writer, 0, 0,
                is_device(writer, sample->at.device) &&
                    sample->stack <= writer->dictionary.frames.count))
        return;
    memcpy(&key[0], &sample->weight, sizeof(key[0]));
    empty.at.samples = empty.at.not_issued = 0;
    id = intern_record(writer, &draft->sample_keys, &key, &draft->stall_samples, empty);
    if (id)
        add_samples(&draft->stall_samples.items[id - 1].at, &sample->at);
}

void writer_extend(struct writer *writer, int64_t time_ns)
{
    if (accept(writer, time_ns, time_ns, true))
        time_range_cover(&writer->file.reached, time_ns, time_ns);
}

__attribute__((format(printf, 2, 0))) static void
append_formatted(struct text *text, const char *format, va_list arguments)
{
    char *piece;
    int size = vasprintf(&piece, format, arguments);

    if (size < 0) {
        text->failed = true;
        return;
    }
    append_storable(text, piece, (size_t)size);
    free(piece);
}

void writer_add_caveat(struct writer *writer, const char *code, uint64_t count, const char *format,
                       ...)
{
    struct notes *notes = &writer->notes;
    uint64_t *messages = map_slot(&notes->messages_by_code, hash_bytes(code, strlen(code)));
    struct text key = {0};
    va_list arguments;
    uint32_t id = 0;

    text_append(&key, code, strlen(code) + 1);
    va_start(arguments, format);
    append_formatted(&key, format, arguments);
    va_end(arguments);
    if (messages && !key.failed && !intern_find(&notes->caveats, key.bytes, key.size) &&
        ++*messages > MESSAGES_PER_CODE) {
        text_truncate(&key, strlen(code) + 1);
        text_printf(&key, "There were more of this kind.");
    }
    if (messages && !key.failed)
        id = intern_add(&notes->caveats, key.bytes, key.size);
    if (stored(writer,
               id && (id <= notes->caveat_counts.count || array_push(&notes->caveat_counts, 0))))
        notes->caveat_counts.items[id - 1] += count;
    notes->changed = true;
    text_free(&key);
}

void writer_set_property(struct writer *writer, const char *key, const char *format, ...)
{
    struct notes *notes = &writer->notes;
    uint32_t id = intern_add(&notes->property_keys, key, strlen(key));
    struct text value = {0};
    va_list arguments;

    if (!stored(writer, id && (id <= notes->property_values.count ||
                               array_push(&notes->property_values, NULL))))
        return;
    va_start(arguments, format);
    append_formatted(&value, format, arguments);
    va_end(arguments);
    free(notes->property_values.items[id - 1]);
    notes->property_values.items[id - 1] = text_take(&value);
    stored(writer, notes->property_values.items[id - 1]);
    notes->changed = true;
}

void notes_free(struct notes *notes)
{
    for (size_t i = 0; i < notes->property_values.count; i++)
        free(notes->property_values.items[i]);
    array_free(&notes->property_values);
    array_free(&notes->caveat_counts);
    intern_free(&notes->property_keys);
    intern_free(&notes->caveats);
    map_free(&notes->messages_by_code);
}
