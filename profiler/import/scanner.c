#include "profiler/import/scanner_fast.h"

#include <inttypes.h>
#include <math.h>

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

__attribute__((noinline)) static bool read_any_key(struct scanner *scanner, struct slice *key)
{
    const char *end;

    if (!next_member(scanner, '}'))
        return false;
    end = find_special(scanner->at + 1);
    if (*scanner->at == '"' && end[0] == '"' && end[1] == ':') {
        *key = (struct slice){scanner->at + 1, (size_t)(end - scanner->at - 1)};
        scanner->at = end + 2;
        return true;
    }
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
    return read_plain_key(scanner, key) || read_any_key(scanner, key);
}

bool scanner_next_item(struct scanner *scanner)
{
    if (scanner->at == scanner->end && scanner->depth == scanner->part_depth)
        return false;
    return next_member(scanner, ']');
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

/* False, with nothing read, unless the next value is a plain number or string. */
HOT bool skip_plain_scalar(struct scanner *scanner)
{
    const char *end = scanner->at;

    if (*end == '"') {
        end = find_special(end + 1);
        if (*end++ != '"' || !ends_value(*end) ||
            (size_t)(end - scanner->at) > SCANNER_STRING_LIMIT)
            return false;
    } else if (!(end = find_plain_number(end))) {
        return false;
    }
    scanner->at = end;
    return true;
}

__attribute__((noinline)) static void skip_any(struct scanner *scanner)
{
    char byte = next_byte(scanner);
    struct slice text;

    if (byte == '{') {
        push(scanner, '}');
        scanner_leave_object(scanner);
    } else if (byte != '[') {
        read_scalar(scanner, &text);
    } else if (!read_plain_array(scanner, NULL)) {
        for (push(scanner, ']'); next_member(scanner, ']');)
            scanner_skip(scanner);
    }
}

void scanner_skip(struct scanner *scanner)
{
    if (!skip_plain_scalar(scanner))
        skip_any(scanner);
}

void scanner_leave_object(struct scanner *scanner)
{
    struct slice key;

    while (read_plain_key(scanner, &key) || read_any_key(scanner, &key))
        if (!skip_plain_scalar(scanner))
            skip_any(scanner);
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

static void copy_container(struct scanner *scanner, char opener, char closer, struct text *json)
{
    struct slice key;

    text_append(json, &opener, 1);
    push(scanner, closer);
    for (bool first = true;
         closer == ']' ? scanner_next_item(scanner) : scanner_next_key(scanner, &key);
         first = false) {
        text_append(json, ",", !first);
        if (closer == '}') {
            scanner_append_string(json, key);
            text_append(json, ":", 1);
        }
        scanner_copy(scanner, json);
    }
    text_append(json, &closer, 1);
}

static void copy_scalar(struct scanner *scanner, struct text *json)
{
    struct slice text;
    enum scanner_type type = read_scalar(scanner, &text);

    if (type == SCANNER_STRING)
        scanner_append_string(json, text);
    else if (type == SCANNER_NUMBER || type == SCANNER_BOOLEAN)
        text_append(json, text.bytes, text.size);
    else
        text_append(json, "null", 4);
}

void scanner_copy(struct scanner *scanner, struct text *json)
{
    char byte = next_byte(scanner), plain[PLAIN_ARRAY_BYTES];
    size_t size = byte == '[' ? read_plain_array(scanner, plain) : 0;

    if (size)
        text_append(json, plain, size);
    else if (byte == '[' || byte == '{')
        copy_container(scanner, byte, byte == '[' ? ']' : '}', json);
    else
        copy_scalar(scanner, json);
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
