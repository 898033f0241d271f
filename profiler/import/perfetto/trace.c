/* Perfetto's protobuf trace: a stream of packets, some of which hold more packets, compressed. */
#include <inttypes.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "profiler/import/format.h"
#include "profiler/import/perfetto/perfetto.h"

enum {
    TRACE_PACKET = 1,
    PACKET_ZLIB = 50,
    PACKET_ZSTD = 133
};

#define CHUNK_BYTES ((size_t)256 << 10)
#define PACKET_LIMIT ((size_t)64 << 20)
/* All compressed packets together may expand to PACKET_LIMIT plus this many times the file. */
#define EXPANSION_LIMIT 200

struct reader {
    struct perfetto trace;
    struct text buffer, expanded;
    uint64_t offset, expanded_total; /* `offset` is the current packet's */
};

static bool detect(const char *head, size_t size)
{
    bool malformed = false, cut = false, has_known_field = false;
    struct proto rest = proto_of(head, size, NULL);
    struct proto_field packet, field;
    int packets = 0;

    while (packets < 8 && proto_next_partial(&rest, &packet, &cut)) {
        if (packet.number != TRACE_PACKET || packet.wire != PROTO_BYTES)
            return false;
        packet.bytes.malformed = cut ? NULL : &malformed;
        for (bool inner_cut = false;
             proto_next_partial(&packet.bytes, &field, cut ? &inner_cut : NULL);) {
            /* timestamp and sequence; ftrace, snapshot, config, track and compressed packets */
            static const uint32_t scalars[] = {8, 10},
                                  messages[] = {1, 6, 33, 60, PACKET_ZLIB, PACKET_ZSTD};

            for (size_t i = 0; i < COUNT_OF(scalars); i++)
                has_known_field |= field.number == scalars[i] && field.wire == PROTO_VARINT;
            for (size_t i = 0; i < COUNT_OF(messages); i++)
                has_known_field |= field.number == messages[i] && field.wire == PROTO_BYTES &&
                                   proto_size(field.bytes);
        }
        packets++;
    }
    /* Text that starts with a line feed can pass for the start of a packet, but has no NULs or
     * tags. */
    for (size_t i = 0; has_known_field && !malformed && i < size; i++)
        if ((unsigned char)head[i] < '\t' || (unsigned char)head[i] > '~')
            return packets > 1 || !cut || size >= INPUT_HEAD_BYTES;
    return false;
}

/* Each returns 1 when the stream has ended, 0 if more output is needed, -1 for bad data. */
static int inflate_some(void *state, struct proto *in, char *out, size_t *size)
{
    z_stream *stream = state;

    stream->next_in = in->next;
    stream->avail_in = (uInt)proto_size(*in);
    stream->next_out = (Bytef *)out;
    stream->avail_out = (uInt)*size;

    int status = inflate(stream, Z_SYNC_FLUSH);

    in->next = stream->next_in;
    *size -= stream->avail_out;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return -1;
    return status == Z_STREAM_END || stream->avail_out;
}

static int unzstd_some(void *state, struct proto *in, char *out, size_t *size)
{
    ZSTD_inBuffer source = {in->next, proto_size(*in), 0};
    ZSTD_outBuffer target = {out, *size, 0};
    size_t status = ZSTD_decompressStream(state, &target, &source);

    in->next += source.pos;
    *size = target.pos;
    return ZSTD_isError(status) ? -1 : !proto_size(*in) && target.pos < target.size;
}

static int expand(struct reader *reader, const struct proto_field *field, struct error *error)
{
    ZSTD_DCtx *zstd = field->number == PACKET_ZSTD ? ZSTD_createDCtx() : NULL;
    z_stream zlib = {0};
    struct proto in = field->bytes;
    char out[16 << 10];
    int status = 0;

    if (field->number == PACKET_ZSTD ? !zstd : inflateInit2(&zlib, MAX_WBITS + 32) != Z_OK)
        return error_no_memory(error);
    text_truncate(&reader->expanded, 0);
    while (!status) {
        size_t size = sizeof(out);

        status = zstd ? unzstd_some(zstd, &in, out, &size) : inflate_some(&zlib, &in, out, &size);
        text_append(&reader->expanded, out, size);
        reader->expanded_total += size;
        if (status < 0)
            error_set(error, ERROR_INVALID, "its compressed data is damaged");
        else if (reader->expanded.failed)
            status = error_no_memory(error);
        else if (reader->expanded.size > PACKET_LIMIT ||
                 reader->expanded_total > PACKET_LIMIT + reader->offset * EXPANSION_LIMIT)
            status =
                error_set(error, ERROR_INVALID,
                          "it expands beyond the limits of %zu MiB a packet and %d times the file",
                          PACKET_LIMIT >> 20, EXPANSION_LIMIT);
    }
    ZSTD_freeDCtx(zstd);
    inflateEnd(&zlib);
    return status < 0 ? -1 : 0;
}

static struct proto_field find_compressed(struct proto packet)
{
    struct proto_field field;

    while (proto_next(&packet, &field))
        if (field.number == PACKET_ZLIB || field.number == PACKET_ZSTD)
            return field;
    return (struct proto_field){0};
}

static int read_packet(struct reader *reader, struct proto packet, struct error *error)
{
    bool malformed = false;

    packet.malformed = &malformed;

    struct proto_field compressed = find_compressed(packet), inner;

    if (!compressed.number) {
        perfetto_read_packet(&reader->trace, packet);
    } else {
        if (expand(reader, &compressed, error) < 0)
            return -1;
        for (struct proto rest =
                 proto_of(reader->expanded.bytes, reader->expanded.size, &malformed);
             proto_next(&rest, &inner);) {
            if (find_compressed(inner.bytes).number)
                return error_set(error, ERROR_INVALID, "compressed packets may not be nested");
            perfetto_read_packet(&reader->trace, inner.bytes);
        }
    }
    return malformed ? error_set(error, ERROR_INVALID, "it is not valid protobuf") : 0;
}

/* Reads the whole packets in the buffer, and leaves the rest in it. */
static int read_buffer(struct reader *reader, struct error *error)
{
    struct proto rest = proto_of(reader->buffer.bytes, reader->buffer.size, NULL);
    int result = 0;

    while (!result) {
        struct proto next = rest;
        uint64_t tag, size;

        /* A writer that died may leave the end of its file zeroed. */
        if (!proto_varint(&next, &tag) || !tag || !proto_varint(&next, &size))
            break;
        if (tag != (TRACE_PACKET << 3 | PROTO_BYTES))
            result = error_set(error, ERROR_INVALID, "no packet starts here; the file is damaged");
        else if (size > PACKET_LIMIT)
            result = error_set(error, ERROR_INVALID, "it is longer than the limit of %zu MiB",
                               PACKET_LIMIT >> 20);
        else if (size > proto_size(next))
            break;
        else if (!(result = read_packet(reader, proto_of(next.next, size, NULL), error))) {
            reader->offset += (uint64_t)(next.next + size - rest.next);
            rest.next = next.next + size;
        }
    }
    if (result)
        return error_wrap(error, "the packet at byte %" PRIu64, reader->offset);
    if (proto_size(rest) && proto_size(rest) < reader->buffer.size)
        memmove(reader->buffer.bytes, rest.next, proto_size(rest));
    text_truncate(&reader->buffer, proto_size(rest));
    return 0;
}

static bool all_zero(const char *bytes, size_t size)
{
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static int read_packets(struct reader *reader, struct input *input, struct error *error)
{
    char *chunk = malloc(CHUNK_BYTES);
    int result = chunk ? 0 : error_no_memory(error);

    for (ssize_t size = CHUNK_BYTES; !result && size == CHUNK_BYTES;) {
        if ((size = input_read(input, chunk, CHUNK_BYTES, error)) < 0) {
            result = -1;
            break;
        }
        text_append(&reader->buffer, chunk, (size_t)size);
        result = reader->buffer.failed ? error_no_memory(error) : read_buffer(reader, error);
        if (result || !reader->buffer.size)
            continue;
        if (all_zero(reader->buffer.bytes, reader->buffer.size))
            text_truncate(&reader->buffer, 1);
        else if (!reader->buffer.bytes[0] || reader->buffer.size > PACKET_LIMIT + CHUNK_BYTES)
            result = error_set(error, ERROR_INVALID,
                               "no packet starts at byte %" PRIu64 "; the file is damaged",
                               reader->offset);
    }
    free(chunk);
    if (!result && reader->buffer.size)
        input_report_cut(input, reader->trace.writer);
    return result;
}

bool perfetto_time(struct perfetto *trace, struct stamp stamp, int64_t *time_ns)
{
    stamp.clock = stamp.clock ? stamp.clock : trace->primary_clock;

    bool converted = clocks_convert(&trace->clocks, stamp, time_ns);

    trace->unconverted += !converted;
    return converted;
}

/* The trace's own clock, unless no snapshot ties the GPU's work to it: then that work's. */
static void choose_clock(struct perfetto *trace)
{
    struct stamp first = trace->stages.count   ? trace->stages.items[0].stamp
                         : trace->events.count ? trace->events.items[0].stamp
                                               : (struct stamp){0};
    int64_t time_ns;

    trace->primary_clock = trace->primary_clock ? trace->primary_clock : CLOCK_ID_BOOTTIME;
    roster_check(&trace->roster, clocks_resolve(&trace->clocks, trace->primary_clock));
    if (first.clock && !clocks_convert(&trace->clocks, first, &time_ns))
        roster_check(&trace->roster, clocks_resolve(&trace->clocks, first.clock));
    if (clocks_convert(&trace->clocks, (struct stamp){0, CLOCK_ID_REALTIME}, &time_ns) &&
        time_ns <= 0 && time_ns > INT64_MIN)
        writer_set_wall_zero(trace->writer, -time_ns);
}

static void report_omissions(struct perfetto *trace)
{
    const struct {
        const char *code;
        uint64_t count;
        const char *message;
    } caveats[] = {
        {"unknown_clock", trace->unconverted,
         "Events on a clock that no snapshot ties to the trace's were left out."},
        {"undefined_queue", trace->undefined,
         "Render stages on a queue that the trace never defines were left out, so their time looks "
         "idle."},
        {"undefined_name", trace->unnamed,
         "Some slices refer to names that the trace never defines."},
        {"records_lost", trace->dropped,
         "Perfetto lost data while recording, and lost records look like idle time. Give it a "
         "larger buffer."},
        {"several_machines", trace->several_machines,
         "Events of another machine were read as this one's: equal GPU and process numbers are "
         "merged."},
    };

    for (size_t i = 0; i < COUNT_OF(caveats); i++)
        if (caveats[i].count)
            writer_add_caveat(trace->writer, caveats[i].code, caveats[i].count, "%s",
                              caveats[i].message);
    roster_report_skipped(&trace->roster, trace->legacy_events,
                          "track events in Chrome's legacy encoding, or without a time");
    roster_report_skipped(&trace->roster, trace->other_ftrace_events,
                          "kernel events other than GPU frequency and begin and end markers");
    roster_report_skipped(&trace->roster, trace->other_packets,
                          "packets of data sources that say nothing about GPU work");
    roster_report_limits(&trace->roster,
                         "Perfetto traces have no stall samples, and few device properties.");
    if (trace->stages.count)
        roster_report_limits(
            &trace->roster,
            trace->has_launches
                ? "Render stages may nest, so their totals by name can add up to more than the "
                  "busy time."
                : "Render stages may nest, so their totals by name can add up to more than the "
                  "busy time. Nothing ties them to the host calls that submitted them.");
}

static void write_trace(struct perfetto *trace)
{
    int64_t time_ns;

    choose_clock(trace);
    perfetto_write_tracks(trace);
    perfetto_write_stages(trace);
    perfetto_write_readings(trace);
    if (trace->first_ftrace.ns && clocks_convert(&trace->clocks, trace->first_ftrace, &time_ns))
        roster_extend(&trace->roster, time_ns);
    if (trace->last_ftrace.ns && clocks_convert(&trace->clocks, trace->last_ftrace, &time_ns))
        roster_extend(&trace->roster, time_ns);
    report_omissions(trace);
}

static void free_trace(struct perfetto *trace)
{
    struct map *maps[] = {&trace->interned,      &trace->described,    &trace->track_by_uuid,
                          &trace->call_by_stage, &trace->pid_by_call,  &trace->sequence_by_id,
                          &trace->streams,       &trace->clock_scales, &trace->clock_values};

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    clocks_free(&trace->clocks);
    intern_free(&trace->texts);
    array_free(&trace->sequences);
    array_free(&trace->tracks);
    array_free(&trace->stages);
    array_free(&trace->events);
    array_free(&trace->readings);
}

static int read_trace(struct input *input, struct writer *writer, struct error *error)
{
    struct reader reader = {.trace = {.writer = writer, .roster = {.writer = writer}}};
    int result = read_packets(&reader, input, error);

    if (!result)
        write_trace(&reader.trace);
    text_free(&reader.buffer);
    text_free(&reader.expanded);
    free_trace(&reader.trace);
    return roster_finish(&reader.trace.roster, result, error);
}

const struct import_format perfetto_format = {
    .name = "perfetto",
    .description = "Perfetto protobuf",
    .detect = detect,
    .read = read_trace,
};
