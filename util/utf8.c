#include "util/utf8.h"

size_t utf8_decode(const char *bytes, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = size ? (unsigned char)bytes[0] : 0xff;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;

    *code = first;
    if (first < 0x80)
        return 1;
    if (first < 0xc0 || first > 0xf7 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | ((unsigned char)bytes[i] & 0x3f);
    }
    if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
        return 0;
    return length;
}

void utf8_append_repaired(struct text *text, const char *bytes, size_t size)
{
    size_t start = 0;

    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = utf8_decode(bytes + at, size - at, &code);

        if (!length) {
            text_append(text, bytes + start, at - start);
            text_append(text, "\xef\xbf\xbd", 3);
            start = at + 1;
        }
        at += length ? length : 1;
    }
    text_append(text, bytes + start, size - start);
}

bool utf8_valid(const char *bytes, size_t size)
{
    uint32_t code;

    for (size_t at = 0, length; at < size; at += length)
        if (!(length = utf8_decode(bytes + at, size - at, &code)))
            return false;
    return true;
}

void utf8_append_code(struct text *text, uint32_t code)
{
    unsigned char bytes[4];
    size_t length;

    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = 0xfffd;
    length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (unsigned char)(length == 1 ? code : 0xff00U >> length | code);
    text_append(text, bytes, length);
}
