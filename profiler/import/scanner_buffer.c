/* The scanner's buffer, and the ways in which it stops. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "profiler/import/scanner_state.h"

#define READ_BYTES ((size_t)128 << 10)
#define PADDING 16 /* the NUL, and what a vector load reads beyond it */

static void stop(struct scanner *scanner)
{
    scanner->stopped = true;
    scanner->at = scanner->end;
}

void scanner_cut(struct scanner *scanner)
{
    scanner->cut |= !scanner->stopped;
    stop(scanner);
}

void scanner_fail(struct scanner *scanner, const char *format, ...)
{
    va_list arguments;
    char *message;

    if (scanner->stopped)
        return;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    error_set(&scanner->failure, ERROR_INVALID, "line %" PRIu64 ", byte %" PRIu64 ": %s",
              scanner->line, scanner_offset(scanner), message ? message : format);
    free(message);
    stop(scanner);
}

void scanner_note(struct scanner *scanner, enum repair repair)
{
    if (!scanner->repairs[repair].count++)
        scanner->repairs[repair].first_line = scanner->line;
}

bool scanner_reserve(struct scanner *scanner, size_t capacity)
{
    size_t kept = (size_t)(scanner->end - scanner->at);
    char *larger;

    if (capacity <= scanner->capacity)
        return true;
    larger = malloc(capacity + PADDING);
    if (!larger) {
        scanner_fail(scanner, "out of memory");
        return false;
    }
    scanner->at = memcpy(larger, scanner->at, kept);
    scanner->end = memset(larger + kept, 0, PADDING);
    free(scanner->buffer);
    scanner->buffer = larger;
    scanner->capacity = capacity;
    return true;
}

bool scanner_refill(struct scanner *scanner)
{
    size_t kept = (size_t)(scanner->end - scanner->at), room;
    ssize_t count;

    if (scanner->drained || scanner->stopped)
        return false;
    if (kept > 2 * SCANNER_STRING_LIMIT) {
        scanner_fail(scanner, "a value is longer than the limit of %zu MiB",
                     SCANNER_STRING_LIMIT >> 20);
        return false;
    }
    if (kept > scanner->capacity / 2 && !scanner_reserve(scanner, 2 * scanner->capacity))
        return false;
    scanner->at = memmove(scanner->buffer, scanner->at, kept);
    room = scanner->capacity - kept;
    count = input_read(scanner->input, scanner->buffer + kept, room, &scanner->failure);
    scanner->drained = count < (ssize_t)room;
    kept += count > 0 ? (size_t)count : 0;
    scanner->end = memset(scanner->buffer + kept, 0, PADDING);
    if (count < 0)
        stop(scanner);
    return count > 0;
}

struct scanner *scanner_open(struct input *input, struct error *error)
{
    struct scanner *scanner = calloc(1, sizeof(*scanner));
    char *buffer = calloc(1, READ_BYTES + PADDING);

    if (!scanner || !buffer) {
        free(scanner);
        free(buffer);
        error_no_memory(error);
        return NULL;
    }
    scanner->at = scanner->end = scanner->buffer = buffer;
    scanner->capacity = READ_BYTES;
    scanner->input = input;
    scanner->line = 1;
    if (scanner_refill(scanner) && text_starts_with(scanner->at, "\xef\xbb\xbf"))
        scanner->at += 3;
    return scanner;
}

void scanner_close(struct scanner *scanner)
{
    if (!scanner)
        return;
    text_free(&scanner->decoded);
    error_clear(&scanner->failure);
    free(scanner->buffer);
    free(scanner);
}
