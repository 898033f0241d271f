/*
 * A streaming JSON scanner that the caller pulls values from, in constant memory.
 *
 *     if (scanner_enter_object(scanner))
 *         while (scanner_next_key(scanner, &key))
 *             if (slice_is(key, "size"))
 *                 scanner_integer(scanner, &size);
 *             else
 *                 scanner_skip(scanner);
 *
 * After each key or item, consume exactly one value. Every reader consumes it whatever its type,
 * and returns false, leaving its result alone, if the type was another. Walk an entered container
 * to its end. A failure, or the end of a file cut short, stops the scanner: from then on everything
 * returns false, so loops unwind, and scanner_finish() tells what happened.
 *
 * It accepts and counts what real tracers get wrong: unescaped quotes, backslashes and control
 * bytes in strings, bare words such as N/A (read as strings), and stray commas. It skips a BOM.
 */
#pragma once

#include "profiler/import/input.h"

#define SCANNER_DEPTH_LIMIT 128
#define SCANNER_STRING_LIMIT ((size_t)16 << 20)

struct scanner;

/* Bytes that last until the next call on the scanner. They are not NUL-terminated. */
struct slice {
    const char *bytes;
    size_t size;
};

#define slice_is(slice, literal)                                                                   \
    ((slice).size == sizeof(literal) - 1 &&                                                        \
     memcmp((slice).bytes, "" literal, sizeof(literal) - 1) == 0)

/* What scanner_fixed() makes of a number's text. False if it is no JSON number, or too large. */
bool slice_scale(struct slice text, int decimals, int64_t *value);

enum scanner_type {
    SCANNER_NONE, /* it has stopped, or the top level has no more values */
    SCANNER_OBJECT,
    SCANNER_ARRAY,
    SCANNER_STRING,
    SCANNER_NUMBER,
    SCANNER_BOOLEAN,
    SCANNER_NULL,
};

struct scanner *scanner_open(struct input *input, struct error *error);
/* Accepts NULL. */
void scanner_close(struct scanner *scanner);

/* The type of the next value, which stays unread. */
enum scanner_type scanner_peek(struct scanner *scanner);

bool scanner_enter_object(struct scanner *scanner);
/* False after the closing brace. */
bool scanner_next_key(struct scanner *scanner, struct slice *key);
/* After a value: skips the rest of the object. */
void scanner_leave_object(struct scanner *scanner);
bool scanner_enter_array(struct scanner *scanner);
/* False after the closing bracket. */
bool scanner_next_item(struct scanner *scanner);

void scanner_skip(struct scanner *scanner);
/* With its escapes decoded. The bytes may not be valid UTF-8. */
bool scanner_string(struct scanner *scanner, struct slice *value);
/* A string, or a number as it is written. */
bool scanner_text(struct scanner *scanner, struct slice *value);
bool scanner_boolean(struct scanner *scanner, bool *value);
/* The number readers also take a number in quotes, and are false for one out of range. */
bool scanner_integer(struct scanner *scanner, int64_t *value);
bool scanner_unsigned(struct scanner *scanner, uint64_t *value);
/* The number times 10^decimals, rounded to the nearest integer without passing through a double. */
bool scanner_fixed(struct scanner *scanner, int decimals, int64_t *value);
bool scanner_double(struct scanner *scanner, double *value);
/* Appends the value as compact, valid JSON. */
void scanner_copy(struct scanner *scanner, struct text *json);

/* True once it has stopped: a record read since the last check is incomplete. */
bool scanner_stopped(const struct scanner *scanner);
/* Stops it with ERROR_INVALID. The message gains the line and the byte offset. */
void scanner_fail(struct scanner *scanner, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/*
 * Call it after the top-level value. Reports a failure, which includes content after that value.
 * Otherwise adds caveats for repairs and for a cut, unless `writer` is NULL.
 */
int scanner_finish(struct scanner *scanner, struct writer *writer, struct error *error);

/* Whether NUL-terminated content begins with an object or an array. */
static inline bool looks_like_json(const char *head)
{
    head += text_starts_with(head, "\xef\xbb\xbf") ? 3 : 0;
    head += strspn(head, " \t\r\n");
    return *head == '{' || *head == '[';
}

/*
 * A long array of objects can be read on several threads. Between two items, scanner_split() cuts
 * what comes next at places that look like the ends of items, and returns the number of parts,
 * often 0. Read each part with scanner_next_item(), leaving `scanner` alone. scanner_rejoin() then
 * frees the parts, and returns how many of the first ones proved to be whole, valid items. Those
 * count as read. Discard what came from the others: `scanner` will meet their items again.
 */
#define SCANNER_PART_LIMIT 16
size_t scanner_split(struct scanner *scanner, struct scanner *parts[SCANNER_PART_LIMIT]);
size_t scanner_rejoin(struct scanner *scanner, struct scanner *const *parts, size_t count);
