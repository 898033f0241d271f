#include "util/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/array.h"

static bool text_reserve(struct text *text, size_t extra)
{
    if (text->failed || extra > SIZE_MAX / 2 - text->size) {
        text->failed = true;
        return false;
    }
    if (text->size + extra >= text->capacity)
        text->bytes = array_grow(text->bytes, &text->capacity, text->size + extra + 1, 1);
    text->failed = text->size + extra >= text->capacity;
    return !text->failed;
}

void text_append(struct text *text, const void *bytes, size_t size)
{
    if (!text_reserve(text, size))
        return;
    if (size)
        memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    char *piece;
    int size = vasprintf(&piece, format, arguments);

    if (size < 0) {
        text->failed = true;
        return;
    }
    text_append(text, piece, (size_t)size);
    free(piece);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_truncate(struct text *text, size_t size)
{
    if (size >= text->size)
        return;
    text->size = size;
    text->bytes[size] = '\0';
}

char *text_take(struct text *text)
{
    char *string = NULL;

    text_append(text, "", 0);
    if (!text->failed) {
        string = text->bytes;
        text->bytes = NULL;
    }
    text_free(text);
    return string;
}

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    char *string;

    va_start(arguments, format);
    if (vasprintf(&string, format, arguments) < 0)
        string = NULL;
    va_end(arguments);
    return string;
}
