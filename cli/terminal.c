#include "cli/terminal.h"

#include <stdint.h>

#include "util/utf8.h"

/* These could move the cursor or reorder what is shown. */
static bool character_unsafe(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void terminal_escape(struct text *text, const char *string)
{
    for (const char *end = string + strlen(string); string < end;) {
        uint32_t code;
        size_t size = utf8_decode(string, (size_t)(end - string), &code);

        if (!size)
            text_printf(text, "\\x%02x", (unsigned char)*string);
        else if (character_unsafe(code))
            text_printf(text, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
        else
            text_append(text, string, size);
        string += size ? size : 1;
    }
}

static size_t bytes_width(const char *bytes, size_t size)
{
    size_t width = 0;

    for (size_t i = 0; i < size; i++)
        width += ((unsigned char)bytes[i] & 0xc0) != 0x80;
    return width;
}

size_t terminal_width(const char *string)
{
    return bytes_width(string, strlen(string));
}

size_t terminal_column(const struct text *text)
{
    const char *newline = memrchr(text_string(text), '\n', text->size);

    return terminal_width(newline ? newline + 1 : text_string(text));
}

void terminal_pad(struct text *text, size_t column)
{
    for (size_t at = terminal_column(text); at < column; at++)
        text_append(text, " ", 1);
}

void terminal_wrap(struct text *text, const char *words, size_t indent)
{
    while (*words) {
        size_t blanks = strspn(words, " "), size = strcspn(words + blanks, " \n");
        size_t column = terminal_column(text);

        if (size && column > indent &&
            column + blanks + bytes_width(words + blanks, size) > TERMINAL_WIDTH) {
            text_append(text, "\n", 1);
            words += blanks;
            blanks = 0;
        }
        if (size) {
            terminal_pad(text, indent);
            text_append(text, words, blanks + size);
        }
        words += blanks + size;
        if (*words == '\n' && *++words)
            text_append(text, "\n", 1);
    }
    text_append(text, "\n", 1);
}
