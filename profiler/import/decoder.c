#include "profiler/import/decoder.h"

#define ZLIB_CONST
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#define CHUNK_BYTES ((size_t)64 << 10)
#define STEP_BYTES ((size_t)1 << 20) /* of output, between checks of the ratio */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_ZSTD,
};

struct decoder {
    int fd;
    unsigned char *chunk;
    const unsigned char *next; /* read from the source, and not yet used */
    size_t available;
    uint64_t used, produced;
    enum compression compression;
    z_stream gzip;
    ZSTD_DStream *zstd;
    bool in_frame, ended;
};

static ssize_t read_fully(int fd, void *buffer, size_t size, struct error *error)
{
    size_t done = 0;

    while (fd >= 0 && done < size) {
        ssize_t count = read(fd, (char *)buffer + done, size - done);

        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return error_errno(error, "cannot read it");
        done += count > 0 ? (size_t)count : 0;
    }
    return (ssize_t)done;
}

static int fetch(struct decoder *decoder, struct error *error)
{
    ssize_t count;

    if (decoder->available || decoder->fd < 0)
        return 0;
    count = read_fully(decoder->fd, decoder->chunk, CHUNK_BYTES, error);
    if (count < 0)
        return -1;
    decoder->next = decoder->chunk;
    decoder->available = (size_t)count;
    return 0;
}

static void advance(struct decoder *decoder, size_t count)
{
    if (count)
        decoder->next += count;
    decoder->available -= count;
    decoder->used += count;
}

static enum compression recognise(const unsigned char *bytes, size_t size)
{
    if (size >= 3 && memcmp(bytes, "\x1f\x8b\x08", 3) == 0)
        return COMPRESSION_GZIP;
    if (size >= 4 && (memcmp(bytes, "\x28\xb5\x2f\xfd", 4) == 0 ||
                      (bytes[0] >> 4 == 5 && memcmp(bytes + 1, "\x2a\x4d\x18", 3) == 0)))
        return COMPRESSION_ZSTD; /* a frame, or a skippable one as pzstd writes first */
    return COMPRESSION_NONE;
}

static int start(struct decoder *decoder, struct error *error)
{
    if (decoder->fd >= 0 && !(decoder->chunk = malloc(CHUNK_BYTES)))
        return error_no_memory(error);
    if (fetch(decoder, error))
        return -1;
    decoder->compression = recognise(decoder->next, decoder->available);
    if ((decoder->compression == COMPRESSION_GZIP &&
         inflateInit2(&decoder->gzip, GZIP_WINDOW_BITS) != Z_OK) ||
        (decoder->compression == COMPRESSION_ZSTD && !(decoder->zstd = ZSTD_createDStream())))
        return error_no_memory(error);
    return 0;
}

struct decoder *decoder_open(int fd, const void *bytes, size_t size, struct error *error)
{
    struct decoder *decoder = calloc(1, sizeof(*decoder));

    if (!decoder) {
        error_no_memory(error);
        return NULL;
    }
    decoder->fd = fd;
    decoder->next = bytes;
    decoder->available = size;
    if (start(decoder, error) == 0)
        return decoder;
    decoder_close(decoder);
    return NULL;
}

void decoder_close(struct decoder *decoder)
{
    if (!decoder)
        return;
    inflateEnd(&decoder->gzip);
    ZSTD_freeDStream(decoder->zstd);
    free(decoder->chunk);
    free(decoder);
}

static ssize_t read_plain(struct decoder *decoder, char *buffer, size_t size, struct error *error)
{
    size_t held = size < decoder->available ? size : decoder->available;
    ssize_t count;

    if (held)
        memcpy(buffer, decoder->next, held);
    advance(decoder, held);
    count = read_fully(decoder->fd, buffer + held, size - held, error);
    if (count < 0)
        return -1;
    decoder->used += (size_t)count;
    return (ssize_t)held + count;
}

static ssize_t step_gzip(struct decoder *decoder, void *buffer, size_t size, struct error *error)
{
    z_stream *stream = &decoder->gzip;
    size_t offered = decoder->available < STEP_BYTES ? decoder->available : STEP_BYTES;
    int status;

    stream->next_in = decoder->next;
    stream->avail_in = (uInt)offered;
    stream->next_out = buffer;
    stream->avail_out = (uInt)size;
    status = inflate(stream, Z_NO_FLUSH);
    advance(decoder, offered - stream->avail_in);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return error_set(error, ERROR_INVALID, "the gzip data is damaged at byte %" PRIu64 ": %s",
                         decoder->used, stream->msg ? stream->msg : zError(status));
    decoder->in_frame = status != Z_STREAM_END;
    if (!decoder->in_frame)
        inflateReset(stream);
    return (ssize_t)(size - stream->avail_out);
}

static ssize_t step_zstd(struct decoder *decoder, void *buffer, size_t size, struct error *error)
{
    ZSTD_inBuffer in = {decoder->next, decoder->available, 0};
    ZSTD_outBuffer out = {buffer, size, 0};
    size_t status = ZSTD_decompressStream(decoder->zstd, &out, &in);

    advance(decoder, in.pos);
    if (ZSTD_isError(status))
        return error_set(error, ERROR_INVALID,
                         "the zstd data cannot be decoded at byte %" PRIu64 ": %s", decoder->used,
                         ZSTD_getErrorName(status));
    decoder->in_frame = status != 0;
    return (ssize_t)out.pos;
}

static ssize_t step(struct decoder *decoder, void *buffer, size_t size, struct error *error)
{
    ssize_t count = 0;
    bool starved;

    if (fetch(decoder, error))
        return -1;
    starved = !decoder->available;
    while (!decoder->in_frame && decoder->available && !*decoder->next)
        advance(decoder, 1); /* padding to a block size */
    if (decoder->in_frame || decoder->available)
        count = (decoder->zstd ? step_zstd : step_gzip)(decoder, buffer, size, error);
    if (count < 0)
        return -1;
    decoder->ended = starved && !count;
    decoder->produced += (size_t)count;
    if (decoder->produced > DECODER_FREE_BYTES &&
        decoder->produced / DECODER_RATIO_LIMIT > decoder->used)
        return error_set(error, ERROR_INVALID,
                         "its first %" PRIu64 " bytes expand to %" PRIu64
                         ", past the decompression ratio limit of %d to 1. If it is a real trace, "
                         "decompress it first",
                         decoder->used, decoder->produced, DECODER_RATIO_LIMIT);
    return count;
}

ssize_t decoder_read(struct decoder *decoder, void *buffer, size_t size, struct error *error)
{
    size_t done = 0;

    if (decoder->compression == COMPRESSION_NONE)
        return read_plain(decoder, buffer, size, error);
    while (done < size && !decoder->ended) {
        size_t room = size - done < STEP_BYTES ? size - done : STEP_BYTES;
        ssize_t count = step(decoder, (char *)buffer + done, room, error);

        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

uint64_t decoder_position(const struct decoder *decoder)
{
    return decoder->used;
}

bool decoder_is_compressed(const struct decoder *decoder)
{
    return decoder->compression != COMPRESSION_NONE;
}

bool decoder_truncated(const struct decoder *decoder)
{
    return decoder->ended && decoder->in_frame;
}
