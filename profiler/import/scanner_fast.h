/*
 * The buffer ends in a NUL, so the fast paths never check bounds: they give up at any byte that
 * they do not expect, and a slow path sorts it out, reading more if that was the reason.
 */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "profiler/import/scanner_state.h"

#define WORD_LIMIT 1024
#define SAFE_DIGITS 18
#define PLAIN_ARRAY_BYTES 1024

#define HOT static inline __attribute__((always_inline))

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

/*
 * Reads an array of plain numbers, plain ASCII strings and such arrays, on one line, as shapes and
 * types are. Unless `copy` is NULL, it gets the array without blanks, and has room for
 * PLAIN_ARRAY_BYTES. Returns the size of that, or 0 with nothing read if the array is another sort.
 */
HOT size_t read_plain_array(struct scanner *scanner, char *copy)
{
    const char *at = scanner->at, *origin = at;
    int depth = 0, depth_limit = SCANNER_DEPTH_LIMIT - scanner->depth;
    size_t size = 0;

    for (;;) {
        const char *start = at;
        unsigned char all_bits = 0;

        for (; *at == '['; at++)
            depth++;
        if (*at == '"') {
            at = find_special(at + 1);
            if (*at++ != '"')
                return 0;
        } else if ((*at != ']' || at == start) && !(at = find_plain_number(at))) {
            return 0;
        }
        if (depth > depth_limit)
            return 0;
        for (; *at == ']' && depth; at++)
            depth--;
        if ((depth && *at++ != ',') || at - origin > PLAIN_ARRAY_BYTES)
            return 0;
        for (size_t i = 0; copy && start + i < at; i++)
            all_bits |= (unsigned char)(copy[size + i] = start[i]);
        if (all_bits >= 0x80)
            return 0;
        size += (size_t)(at - start);
        if (!depth)
            break;
        at += *at == ' ';
    }
    scanner->at = at;
    return size;
}

/* Reads the separator, key and colon that usually come next in an object. */
HOT bool read_plain_key(struct scanner *scanner, struct slice *key)
{
    const char *at = scanner->at, *end;
    bool new_line;

    if ((*at == ',') != scanner->needs_comma)
        return false;
    at += scanner->needs_comma;
    new_line = *at == '\n';
    for (at += new_line; *at == ' ';)
        at++;
    if (*at != '"')
        return false;
    end = find_special(at + 1);
    if (end[0] != '"' || end[1] != ':')
        return false;
    *key = (struct slice){at + 1, (size_t)(end - at - 1)};
    scanner->at = end + 2 + (end[2] == ' ');
    scanner->line += new_line;
    scanner->needs_comma = true;
    return true;
}
