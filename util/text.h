/*
 * A growing string of any bytes, always NUL-terminated. A zeroed text is empty. Running out of
 * memory sets `failed` and turns later appends into no-ops, so check once at the end.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct text {
    char *bytes;
    size_t size, capacity;
    bool failed;
};

void text_append(struct text *text, const void *bytes, size_t size);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* The contents; "" if there are none. */
const char *text_string(const struct text *text);
/* Shortens the text to `size` bytes and keeps its memory. */
void text_truncate(struct text *text, size_t size);
/* Hands the string to the caller and empties the text. NULL if an append failed. */
char *text_take(struct text *text);
void text_free(struct text *text);

/* A formatted string for the caller to free. NULL when out of memory. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline bool text_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *string, const char *suffix)
{
    size_t size = strlen(string), tail = strlen(suffix);

    return size >= tail && strcmp(string + size - tail, suffix) == 0;
}
