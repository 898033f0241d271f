/*
 * The buffer ends in a NUL, so the fast paths never check bounds: they give up at any byte that
 * they do not expect, and a slow path sorts it out, reading more if that was the reason.
 */
#include "profiler/import/scanner_state.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define READ_BYTES ((size_t)128 << 10)
#define PADDING 16 /* the NUL, and what a vector load reads beyond it */
#define WORD_LIMIT 1024
#define SAFE_DIGITS 18

#define HOT static inline __attribute__((always_inline))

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
              scanner->line, input_offset(scanner->input) - (uint64_t)(scanner->end - scanner->at),
              message ? message : format);
    free(message);
    stop(scanner);
}

void scanner_note(struct scanner *scanner, enum repair repair)
{
    if (!scanner->repairs[repair].count++)
        scanner->repairs[repair].first_line = scanner->line;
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
    if (kept > scanner->capacity / 2) {
        char *larger = malloc(2 * scanner->capacity + PADDING);

        if (!larger) {
            scanner_fail(scanner, "out of memory");
            return false;
        }
        scanner->at = memcpy(larger, scanner->at, kept);
        free(scanner->buffer);
        scanner->buffer = larger;
        scanner->capacity *= 2;
    }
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

/* After a crash, a file system may leave zeros in place of a file's last blocks. */
static void skip_trailing_zeros(struct scanner *scanner)
{
    do {
        while (scanner->at < scanner->end && !*scanner->at)
            scanner->at++;
    } while (scanner->at == scanner->end && scanner_refill(scanner));
    if (scanner->at < scanner->end)
        scanner_fail(scanner, "the bytes before this are zeros, which JSON cannot hold");
}

static char next_byte_slowly(struct scanner *scanner)
{
    do {
        const char *at = scanner->at;

        for (; *at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'; at++)
            scanner->line += *at == '\n';
        scanner->at = at;
    } while (scanner->at == scanner->end && scanner_refill(scanner));
    if (*scanner->at)
        return *scanner->at;
    skip_trailing_zeros(scanner);
    if (scanner->depth)
        scanner_cut(scanner);
    return '\0';
}

/* Skips white space and returns the next byte, unread. NUL if there is none. */
HOT char next_byte(struct scanner *scanner)
{
    const char *at = scanner->at;

    if (*at == '\n') {
        scanner->line++;
        at++;
    }
    while (*at == ' ')
        at++;
    scanner->at = at;
    if ((unsigned char)*at > ' ')
        return *at;
    return next_byte_slowly(scanner);
}

static void unexpected(struct scanner *scanner, const char *expected)
{
    unsigned char byte = (unsigned char)*scanner->at;

    scanner_fail(scanner,
                 byte > ' ' && byte < 0x7f ? "expected %s, not '%c'" : "expected %s, not byte %#x",
                 expected, byte);
}

/* The first quote, backslash or control byte. */
HOT const char *find_special(const char *at)
{
#ifdef __SSE2__
    for (;; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
        __m128i backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
        __m128i controls = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
        int found = _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), controls));

        if (found)
            return at + __builtin_ctz((unsigned)found);
    }
#else
    while (*at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
        at++;
    return at;
#endif
}

HOT bool ends_value(char byte)
{
    return byte == ',' || byte == '\n' || byte == ']' || byte == '}';
}

HOT bool read_string(struct scanner *scanner, struct slice *value)
{
    const char *start = scanner->at + 1, *end = find_special(start);

    if (*end != '"' || !ends_value(end[1]) || (size_t)(end - start) > SCANNER_STRING_LIMIT)
        return scanner_read_any_string(scanner, false, value);
    *value = (struct slice){start, (size_t)(end - start)};
    scanner->at = end + 1;
    return true;
}

/* Finds the unquoted value at `at`: a number, a literal or a bare word. It stays unread. */
static enum scanner_type find_word(struct scanner *scanner, struct slice *word)
{
    size_t size = strcspn(scanner->at, ",]}\r\n\"{[:");

    while (scanner->at + size == scanner->end && size <= WORD_LIMIT && scanner_refill(scanner))
        size = strcspn(scanner->at, ",]}\r\n\"{[:");
    if (scanner->stopped)
        return SCANNER_NONE;
    if (size <= WORD_LIMIT && scanner->depth && !scanner->at[size]) {
        scanner->at += size; /* it may have been cut anywhere */
        next_byte_slowly(scanner);
        return SCANNER_NONE;
    }
    *word = (struct slice){scanner->at, size};
    while (word->size && strchr(" \t", word->bytes[word->size - 1]))
        word->size--;
    if (size > WORD_LIMIT)
        scanner_fail(scanner, "an unquoted value is longer than the limit of %d bytes", WORD_LIMIT);
    else if (number_is_valid(*word))
        return SCANNER_NUMBER;
    else if (slice_is(*word, "true") || slice_is(*word, "false"))
        return SCANNER_BOOLEAN;
    else if (slice_is(*word, "null") || (!size && scanner->depth && ends_value(*scanner->at)))
        return SCANNER_NULL;
    else if (size && scanner->depth && !strchr("\"{[:", scanner->at[size]))
        return SCANNER_STRING;
    else
        unexpected(scanner, "a value");
    return SCANNER_NONE;
}

static enum scanner_type read_word(struct scanner *scanner, struct slice *word)
{
    enum scanner_type type = find_word(scanner, word);

    if (type == SCANNER_NONE)
        return type;
    if (type == SCANNER_STRING || !word->size)
        scanner_note(scanner, REPAIR_WORD);
    scanner->at += word->size;
    return type;
}

enum scanner_type scanner_peek(struct scanner *scanner)
{
    struct slice word;

    switch (next_byte(scanner)) {
    case '\0':
        return SCANNER_NONE;
    case '{':
        return SCANNER_OBJECT;
    case '[':
        return SCANNER_ARRAY;
    case '"':
        return SCANNER_STRING;
    default:
        return find_word(scanner, &word);
    }
}

HOT bool push(struct scanner *scanner, char closer)
{
    if (scanner->depth == SCANNER_DEPTH_LIMIT) {
        scanner_fail(scanner, "nesting is deeper than the limit of %d", SCANNER_DEPTH_LIMIT);
        return false;
    }
    scanner->closers[++scanner->depth] = closer;
    scanner->needs_comma = false;
    scanner->at++;
    return true;
}

HOT bool enter(struct scanner *scanner, char opener, char closer)
{
    if (next_byte(scanner) == opener)
        return push(scanner, closer);
    scanner_skip(scanner);
    return false;
}

bool scanner_enter_object(struct scanner *scanner)
{
    return enter(scanner, '{', '}');
}

bool scanner_enter_array(struct scanner *scanner)
{
    return enter(scanner, '[', ']');
}

/* Moves to the first byte of the container's next member, or out of the container. */
HOT bool next_member(struct scanner *scanner, char closer)
{
    char byte = next_byte(scanner);
    size_t commas = 0;
    bool more;

    for (; byte == ','; byte = next_byte(scanner)) {
        scanner->at++;
        commas++;
    }
    if (!byte)
        return false;
    more = byte != closer;
    if (commas != (more && scanner->needs_comma) || (more && (byte == ']' || byte == '}'))) {
        if (!commas || (more && ends_value(byte))) {
            unexpected(scanner, closer == '}' ? "',' or '}'" : "',' or ']'");
            return false;
        }
        scanner_note(scanner, REPAIR_COMMA);
    }
    scanner->needs_comma = true;
    scanner->depth -= !more;
    scanner->at += !more;
    return more;
}

static bool read_key_slowly(struct scanner *scanner, struct slice *key)
{
    if (*scanner->at != '"')
        unexpected(scanner, "a key in quotes");
    if (!scanner_read_any_string(scanner, true, key))
        return false;
    if (key->bytes != text_string(&scanner->decoded)) { /* finding the colon may move the buffer */
        text_truncate(&scanner->decoded, 0);
        text_append(&scanner->decoded, key->bytes, key->size);
        *key = (struct slice){text_string(&scanner->decoded), scanner->decoded.size};
    }
    if (next_byte(scanner) != ':' || scanner->decoded.failed) {
        unexpected(scanner, "':'");
        return false;
    }
    scanner->at++;
    return true;
}

bool scanner_next_key(struct scanner *scanner, struct slice *key)
{
    const char *start, *end;

    if (!next_member(scanner, '}'))
        return false;
    start = scanner->at + 1;
    end = find_special(start);
    if (*scanner->at != '"' || end[0] != '"' || end[1] != ':')
        return read_key_slowly(scanner, key);
    *key = (struct slice){start, (size_t)(end - start)};
    scanner->at = end + 2;
    return true;
}

bool scanner_next_item(struct scanner *scanner)
{
    return next_member(scanner, ']');
}

/* The end of a number without an exponent, if the next value is plainly that; else NULL. */
HOT const char *find_plain_number(const char *at)
{
    const char *first = at += *at == '-';

    while (is_digit(*at))
        at++;
    if (at == first || (*first == '0' && at > first + 1))
        return NULL;
    if (*at == '.' && is_digit(at[1]))
        for (at++; is_digit(*at);)
            at++;
    return ends_value(*at) && at - first < WORD_LIMIT ? at : NULL;
}

/* Consumes any value. `text` is set for one that is not a container. */
HOT enum scanner_type read_scalar(struct scanner *scanner, struct slice *text)
{
    char byte = next_byte(scanner);
    const char *end;

    if (byte == '"')
        return read_string(scanner, text) ? SCANNER_STRING : SCANNER_NONE;
    if (byte == '{' || byte == '[')
        scanner_skip(scanner);
    if (byte == '{' || byte == '[' || !byte)
        return SCANNER_NONE;
    end = find_plain_number(scanner->at);
    if (!end)
        return read_word(scanner, text);
    *text = (struct slice){scanner->at, (size_t)(end - scanner->at)};
    scanner->at = end;
    return SCANNER_NUMBER;
}

void scanner_skip(struct scanner *scanner)
{
    char byte = next_byte(scanner);
    struct slice text;
    const char *end;

    if (byte == '"') {
        read_string(scanner, &text);
    } else if (byte == '[') {
        for (push(scanner, ']'); next_member(scanner, ']');)
            scanner_skip(scanner);
    } else if (byte == '{') {
        for (push(scanner, '}'); scanner_next_key(scanner, &text);)
            scanner_skip(scanner);
    } else if ((end = find_plain_number(scanner->at))) {
        scanner->at = end;
    } else if (byte) {
        read_word(scanner, &text);
    }
}

bool scanner_string(struct scanner *scanner, struct slice *value)
{
    struct slice text;

    if (read_scalar(scanner, &text) != SCANNER_STRING)
        return false;
    *value = text;
    return true;
}

bool scanner_text(struct scanner *scanner, struct slice *value)
{
    struct slice text;
    enum scanner_type type = read_scalar(scanner, &text);

    if (type != SCANNER_STRING && type != SCANNER_NUMBER)
        return false;
    *value = text;
    return true;
}

bool scanner_boolean(struct scanner *scanner, bool *value)
{
    struct slice text;

    if (read_scalar(scanner, &text) != SCANNER_BOOLEAN)
        return false;
    *value = text.bytes[0] == 't';
    return true;
}

static bool read_number(struct scanner *scanner, struct slice *text)
{
    enum scanner_type type = read_scalar(scanner, text);

    return type == SCANNER_NUMBER ||
           (type == SCANNER_STRING && text->size <= WORD_LIMIT && number_is_valid(*text));
}

/* The usual case in one pass: a few digits, with no sign, exponent or need to round. */
HOT bool read_short_number(struct scanner *scanner, int decimals, int64_t *value)
{
    const char *first = scanner->at, *at = first;
    uint64_t digits = 0;

    for (; is_digit(*at); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    if (at == first || at - first + decimals > SAFE_DIGITS + 1 || (*first == '0' && at > first + 1))
        return false;
    if (*at == '.' && is_digit(at[1]))
        for (at++; decimals > 0 && is_digit(*at); at++, decimals--)
            digits = digits * 10 + (uint64_t)(*at - '0');
    for (; decimals > 0; decimals--)
        digits *= 10;
    if (!ends_value(*at) || decimals || digits > INT64_MAX)
        return false;
    scanner->at = at;
    *value = (int64_t)digits;
    return true;
}

bool scanner_fixed(struct scanner *scanner, int decimals, int64_t *value)
{
    struct slice text;

    if (next_byte(scanner) && read_short_number(scanner, decimals, value))
        return true;
    return scanner_text(scanner, &text) && slice_scale(text, decimals, value);
}

bool scanner_integer(struct scanner *scanner, int64_t *value)
{
    return scanner_fixed(scanner, 0, value);
}

bool scanner_unsigned(struct scanner *scanner, uint64_t *value)
{
    struct slice text;
    uint64_t magnitude;

    if (!read_number(scanner, &text) || !number_scale(text, 0, &magnitude) ||
        (magnitude && *text.bytes == '-'))
        return false;
    *value = magnitude;
    return true;
}

bool scanner_double(struct scanner *scanner, double *value)
{
    struct slice text;
    double number;

    if (!read_number(scanner, &text))
        return false;
    number = strtod(text.bytes, NULL); /* the byte after it cannot continue a number */
    if (isfinite(number))
        *value = number;
    return isfinite(number);
}

void scanner_copy(struct scanner *scanner, struct text *json)
{
    char byte = next_byte(scanner);
    bool first = true;
    struct slice text;

    if (byte == '[' || byte == '{') {
        char closer = byte == '[' ? ']' : '}';

        text_append(json, &byte, 1);
        push(scanner, closer);
        for (; byte == '[' ? next_member(scanner, ']') : scanner_next_key(scanner, &text);
             first = false) {
            text_append(json, ",", !first);
            if (byte == '{') {
                json_append_string(json, text);
                text_append(json, ":", 1);
            }
            scanner_copy(scanner, json);
        }
        text_append(json, &closer, 1);
        return;
    }
    switch (read_scalar(scanner, &text)) {
    case SCANNER_STRING:
        json_append_string(json, text);
        break;
    case SCANNER_NUMBER:
    case SCANNER_BOOLEAN:
        text_append(json, text.bytes, text.size);
        break;
    default:
        text_append(json, "null", 4);
    }
}

bool scanner_stopped(const struct scanner *scanner)
{
    return scanner->stopped;
}

int scanner_finish(struct scanner *scanner, struct writer *writer, struct error *error)
{
    static const char *const repairs[REPAIR_COUNT] = {
        [REPAIR_QUOTE] = "unescaped quotes in strings",
        [REPAIR_BACKSLASH] = "unescaped backslashes in strings",
        [REPAIR_CONTROL] = "control bytes in strings",
        [REPAIR_WORD] = "unquoted or missing values",
        [REPAIR_COMMA] = "stray commas",
    };

    if (next_byte(scanner))
        unexpected(scanner, "the end of the file");
    if (scanner->failure.kind != ERROR_NONE)
        return error_set(error, scanner->failure.kind, "%s", error_message(&scanner->failure));
    for (size_t i = 0; writer && i < REPAIR_COUNT; i++)
        if (scanner->repairs[i].count)
            writer_add_caveat(writer, "json_repaired", scanner->repairs[i].count,
                              "Invalid JSON was repaired: %s, first on line %" PRIu64 ".",
                              repairs[i], scanner->repairs[i].first_line);
    if (writer && scanner->cut)
        input_report_cut(scanner->input, writer);
    return 0;
}
