#include "mcp/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/utf8.h"

#define DUMP_FLAGS (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static int piece_append(const char *bytes, size_t size, void *text)
{
    text_append(text, bytes, size);
    return 0;
}

void json_append(struct text *text, const json_t *value)
{
    if (json_dump_callback(value, piece_append, text, DUMP_FLAGS) < 0)
        text->failed = true;
}

json_t *json_repaired(const char *format, ...)
{
    struct text raw = {0}, repaired = {0};
    va_list arguments;
    json_t *string;

    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    utf8_append_repaired(&repaired, text_string(&raw), raw.size);
    string = raw.failed || repaired.failed ? NULL : json_string(text_string(&repaired));
    text_free(&repaired);
    text_free(&raw);
    return string;
}

const char *json_member_string(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    const char *string = json_string_value(member);

    return string && strlen(string) == json_string_length(member) ? string : NULL;
}
