/* Imports the events that `record --save-events` wrote. */
#include "profiler/collector/assembler.h"
#include "profiler/collector/events_file.h"
#include "profiler/import/format.h"

#define CHUNK_BYTES ((size_t)64 << 10)

struct replay {
    struct writer *writer;
    struct assembler *assembler;
    struct text pending;
};

static bool recording_detect(const char *head, size_t size)
{
    return size >= EVENTS_MAGIC_SIZE && memcmp(head, EVENTS_MAGIC, EVENTS_MAGIC_SIZE) == 0;
}

static int message_replay(struct replay *replay, uint64_t source,
                          const struct wire_message *message, struct error *error)
{
    if (replay->assembler)
        return assembler_feed(replay->assembler, (uint32_t)source, message, error);
    if (message->type != WIRE_RUN)
        return error_set(error, ERROR_INVALID,
                         "the events do not begin with a description of the run");
    replay->assembler = assembler_create(replay->writer, message, error);
    return replay->assembler ? 0 : -1;
}

static int pending_replay(struct replay *replay, struct input *input, struct error *error)
{
    struct wire_message message;
    size_t used = 0;
    uint64_t source;

    while (replay->pending.size - used > sizeof(source)) {
        const char *at = replay->pending.bytes + used;
        ptrdiff_t size =
            wire_parse(at + sizeof(source), replay->pending.size - used - sizeof(source), &message);

        if (size < 0)
            return error_set(error, ERROR_INVALID, "the message at byte %zu is over %zu MB",
                             (size_t)input_offset(input) - replay->pending.size + used,
                             WIRE_MESSAGE_LIMIT >> 20);
        if (size == 0)
            break;
        memcpy(&source, at, sizeof(source));
        if (message_replay(replay, source, &message, error))
            return -1;
        used += sizeof(source) + (size_t)size;
    }
    wire_consume(&replay->pending, used);
    return 0;
}

static int recording_read(struct input *const *inputs, size_t count, struct writer *writer,
                          struct error *error)
{
    struct replay replay = {.writer = writer};
    char *chunk = malloc(CHUNK_BYTES);
    ssize_t size = -1;
    int result = -1;

    if (count != 1)
        error_record(error, ERROR_INVALID,
                     "each file of events is a whole job: import them one by one");
    else if (!chunk)
        error_record(error, ERROR_SYSTEM, "out of memory");
    else
        size = input_read(inputs[0], chunk, EVENTS_MAGIC_SIZE, error);
    while (size > 0 && (size = input_read(inputs[0], chunk, CHUNK_BYTES, error)) > 0) {
        text_append(&replay.pending, chunk, (size_t)size);
        if (replay.pending.failed ? error_no_memory(error)
                                  : pending_replay(&replay, inputs[0], error))
            size = -1;
    }
    if (size < 0)
        goto out;
    if (replay.pending.size)
        input_report_cut(inputs[0], writer);
    result = replay.assembler ? assembler_finish(replay.assembler, error)
                              : error_set(error, ERROR_INVALID, "the file holds no events");
out:
    assembler_destroy(replay.assembler);
    text_free(&replay.pending);
    free(chunk);
    return result;
}

const struct import_format recording_format = {
    .name = "cuda",
    .description = "events saved by `stallscope record`",
    .detect = recording_detect,
    .read_together = recording_read,
};
