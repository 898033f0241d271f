#include "profiler/import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/import/readahead.h"

#define CHUNK_BYTES ((size_t)256 << 10)
#define READ_AHEAD_AFTER_BYTES CHUNK_BYTES

struct input {
    char *path, *plain_path;
    struct input_options options;
    int fd;
    uint64_t file_size, offset, lines;
    struct decoder *decoder;
    struct readahead *ahead; /* has the decoder, if it is set */
    char *head, *chunk;
    size_t head_size;
    const char *next; /* decoded, and not yet consumed */
    size_t available;
    char line_end; /* 0 until a line is read */
    bool tried_thread, line_ended, cut_reported;
};

static struct input *input_new(const char *path, const struct input_options *options,
                               struct error *error)
{
    struct input *input = calloc(1, sizeof(*input));

    if (input) {
        input->fd = -1;
        input->path = strdup(path);
        input->head = malloc(INPUT_HEAD_BYTES + 1);
        if (options)
            input->options = *options;
        if (input->path && input->head)
            return input;
    }
    input_close(input);
    error_no_memory(error);
    return NULL;
}

static struct input *input_start(struct input *input, const void *bytes, size_t size,
                                 struct error *error)
{
    ssize_t count = -1;

    input->decoder = decoder_open(input->fd, bytes, size, error);
    if (input->decoder)
        count = decoder_read(input->decoder, input->head, INPUT_HEAD_BYTES, error);
    if (count < 0) {
        input_close(input);
        return NULL;
    }
    input->head[count] = '\0';
    input->next = input->head;
    input->available = input->head_size = (size_t)count;
    return input;
}

struct input *input_open_file(const char *path, const struct input_options *options,
                              struct error *error)
{
    struct input *input = input_new(path, options, error);
    struct stat status;

    if (!input)
        return NULL;
    input->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (input->fd < 0 || fstat(input->fd, &status)) {
        error_set(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID, "cannot open it: %m");
    } else if (!S_ISREG(status.st_mode)) {
        error_set(error, ERROR_INVALID, "it is not a regular file; save the trace to one first");
    } else {
        input->file_size = (uint64_t)status.st_size;
        return input_start(input, NULL, 0, error);
    }
    input_close(input);
    return NULL;
}

struct input *input_open_memory(const void *bytes, size_t size, const struct input_options *options,
                                struct error *error)
{
    struct input *input = input_new("", options, error);

    if (!input)
        return NULL;
    input->file_size = size;
    return input_start(input, bytes, size, error);
}

void input_close(struct input *input)
{
    if (!input)
        return;
    readahead_stop(input->ahead);
    decoder_close(input->decoder);
    if (input->fd >= 0)
        close(input->fd);
    if (input->plain_path)
        unlink(input->plain_path);
    free(input->plain_path);
    free(input->path);
    free(input->head);
    free(input->chunk);
    free(input);
}

const char *input_path(const struct input *input)
{
    return input->path;
}

const struct input_options *input_options(const struct input *input)
{
    return &input->options;
}

const char *input_head(const struct input *input, size_t *size)
{
    *size = input->head_size;
    return input->head;
}

int input_progress(struct input *input, uint64_t done, uint64_t total, struct error *error)
{
    if (progress_report(input->options.progress, done, total))
        return 0;
    return error_set(error, ERROR_CANCELLED, "the import was cancelled");
}

static ssize_t decode(struct input *input, void *buffer, size_t size, struct error *error)
{
    if (input_progress(input, decoder_position(input->decoder), input->file_size, error))
        return -1;
    return decoder_read(input->decoder, buffer, size, error);
}

static int fill_from_thread(struct input *input, struct error *error)
{
    struct piece piece;

    if (readahead_next(input->ahead, &piece, error))
        return -1;
    input->next = piece.bytes;
    input->available = piece.size;
    if (!piece.size) {
        readahead_stop(input->ahead);
        input->ahead = NULL;
    }
    return input_progress(input, piece.position, input->file_size, error);
}

/* Afterwards nothing is available only if the content has ended. */
static int fill(struct input *input, struct error *error)
{
    ssize_t count;

    if (input->available)
        return 0;
    if (!input->tried_thread && input->offset > READ_AHEAD_AFTER_BYTES &&
        decoder_is_compressed(input->decoder)) {
        input->tried_thread = true;
        input->ahead = readahead_start(input->decoder);
    }
    if (input->ahead)
        return fill_from_thread(input, error);
    if (!input->chunk && !(input->chunk = malloc(CHUNK_BYTES)))
        return error_no_memory(error);
    count = decode(input, input->chunk, CHUNK_BYTES, error);
    if (count < 0)
        return -1;
    input->next = input->chunk;
    input->available = (size_t)count;
    return 0;
}

static void consume(struct input *input, size_t count)
{
    input->next += count;
    input->available -= count;
    input->offset += count;
}

ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *error)
{
    size_t done = 0;

    while (done < size) {
        size_t count = size - done;

        if (!input->available && !decoder_is_compressed(input->decoder)) { /* spare a copy */
            ssize_t direct = decode(input, (char *)buffer + done, count, error);

            if (direct < 0)
                return -1;
            input->offset += (size_t)direct;
            return (ssize_t)done + direct;
        }
        if (fill(input, error))
            return -1;
        if (!input->available)
            break;
        count = count < input->available ? count : input->available;
        memcpy((char *)buffer + done, input->next, count);
        consume(input, count);
        done += count;
    }
    return (ssize_t)done;
}

int input_read_line(struct input *input, struct text *line, struct error *error)
{
    text_truncate(line, 0);
    if (!input->line_end)
        input->line_end = input_line_end(input->head);
    if (!input->offset && text_starts_with(input->head, "\xef\xbb\xbf"))
        consume(input, 3);
    for (const char *end = NULL; !end;) {
        if (fill(input, error))
            return -1;
        if (!input->available && !line->size)
            return 0;
        end = memchr(input->next, input->line_end, input->available);
        input->line_ended = end != NULL;
        if (!input->available)
            break;
        text_append(line, input->next, end ? (size_t)(end - input->next) : input->available);
        consume(input, end ? (size_t)(end - input->next) + 1 : input->available);
        if (line->failed)
            return error_no_memory(error);
        if (line->size > INPUT_LINE_LIMIT)
            return error_set(error, ERROR_INVALID,
                             "line %" PRIu64 " is longer than the limit of %zu MiB",
                             input->lines + 1, INPUT_LINE_LIMIT >> 20);
    }
    if (line->size && line->bytes[line->size - 1] == '\r')
        text_truncate(line, line->size - 1);
    input->lines++;
    return 1;
}

bool input_line_ended(const struct input *input)
{
    return input->line_ended;
}

int input_read_all(struct input *input, struct text *content, size_t limit, struct error *error)
{
    for (size_t total = 0; fill(input, error) == 0; consume(input, input->available)) {
        total += input->available;
        if (total > limit)
            return error_set(error, ERROR_INVALID,
                             "it is larger than the limit of %zu bytes for its format", limit);
        text_append(content, input->next, input->available);
        if (content->failed)
            return error_no_memory(error);
        if (!input->available)
            return 0;
    }
    return -1;
}

uint64_t input_offset(const struct input *input)
{
    return input->offset;
}

static int copy_rest(struct input *input, int fd, struct error *error)
{
    while (fill(input, error) == 0) {
        ssize_t count = input->available ? write(fd, input->next, input->available) : 0;

        if (!input->available)
            return 0;
        if (count < 0 && errno != EINTR)
            return error_errno(error, "cannot write %s", input->plain_path);
        consume(input, count > 0 ? (size_t)count : 0);
    }
    return -1;
}

const char *input_plain_file(struct input *input, struct error *error)
{
    int fd, result;

    if (input->plain_path)
        return input->plain_path;
    input->plain_path = text_format("%s/stallscope-XXXXXX",
                                    input->options.scratch ? input->options.scratch : P_tmpdir);
    fd = input->plain_path ? mkostemp(input->plain_path, O_CLOEXEC) : -1;
    result =
        fd < 0 ? error_errno(error, "cannot create a temporary file") : copy_rest(input, fd, error);
    if (fd >= 0 && close(fd) && result == 0)
        result = error_errno(error, "cannot write %s", input->plain_path);
    if (result) {
        if (fd >= 0)
            unlink(input->plain_path);
        free(input->plain_path);
        input->plain_path = NULL;
    }
    return input->plain_path;
}

int input_plain_descriptor(const struct input *input)
{
    return decoder_is_compressed(input->decoder) ? -1 : input->fd;
}

bool input_truncated(const struct input *input)
{
    return !input->ahead && decoder_truncated(input->decoder);
}

void input_report_cut(struct input *input, struct writer *writer)
{
    if (input->cut_reported)
        return;
    input->cut_reported = true;
    writer_add_caveat(writer, "truncated", 1,
                      "%s is truncated after %" PRIu64 " bytes of content. What came before the "
                      "cut was imported; missing GPU events can make busy time look too low.",
                      *input->path ? basename(input->path) : "The trace",
                      input->offset + input->available);
}
