/*
 * A trace's content as a stream, with gzip or zstd removed. Reading reports progress, fails with
 * ERROR_CANCELLED when asked to stop, and refuses input that expands beyond reason.
 */
#pragma once

#include <sys/types.h>

#include "store/writer.h"
#include "util/progress.h"
#include "util/text.h"

#define INPUT_HEAD_BYTES ((size_t)64 << 10)
#define INPUT_LINE_LIMIT ((size_t)16 << 20)

struct input;

struct input_options {
    const char *scratch;             /* a private folder, removed by its owner; may be NULL */
    const struct progress *progress; /* may be NULL */
};

/* `options` may be NULL. A buffer must outlive its input. */
struct input *input_open_file(const char *path, const struct input_options *options,
                              struct error *error);
struct input *input_open_memory(const void *bytes, size_t size, const struct input_options *options,
                                struct error *error);
/* Accepts NULL. */
void input_close(struct input *input);

/* The path as it was given; "" for a buffer. */
const char *input_path(const struct input *input);
/* The options it was opened with, for opening a file derived from it in the scratch folder. */
const struct input_options *input_options(const struct input *input);
/* The first INPUT_HEAD_BYTES of the content, or all of it, then a NUL. It consumes nothing. */
const char *input_head(const struct input *input, size_t *size);

/* Fills the buffer; a smaller count means that the content has ended. -1 on failure. */
ssize_t input_read(struct input *input, void *buffer, size_t size, struct error *error);
/*
 * Replaces `line` with the next line, without its LF or CRLF, or a UTF-8 BOM at the very start.
 * 1 for a line, 0 at the end, -1 on failure. See input_line_ended().
 */
int input_read_line(struct input *input, struct text *line, struct error *error);
/* What ends lines in a text that begins with `head`: a lone CR if it has no LF at all. */
static inline char input_line_end(const char *head)
{
    return !strchr(head, '\n') && strchr(head, '\r') ? '\r' : '\n';
}
/* Whether the last line read had its line feed. One without may have been cut. */
bool input_line_ended(const struct input *input);
/* Appends the rest of the content, and refuses more than `limit` bytes. */
int input_read_all(struct input *input, struct text *content, size_t limit, struct error *error);
/* Bytes of content consumed so far. */
uint64_t input_offset(const struct input *input);

/*
 * Instead of reading: the path of a private, uncompressed copy in the scratch folder, for a library
 * that needs a file. It lasts until input_close().
 */
const char *input_plain_file(struct input *input, struct error *error);
/* The input's own descriptor, for pread(), if it is a file that is not compressed; else -1. */
int input_plain_descriptor(const struct input *input);
/* For work that does not read: reports `done` of `total` of this file, and may be cancelled. */
int input_progress(struct input *input, uint64_t done, uint64_t total, struct error *error);

/* Whether the compressed stream ended early. Known once the content has ended. */
bool input_truncated(const struct input *input);
/*
 * Adds the caveat `truncated` for this file, once however often it is called. The importer calls it
 * if input_truncated(); a back end does when the content stops in the middle of a record.
 */
void input_report_cut(struct input *input, struct writer *writer);
