#include "store/name.h"

#include <ctype.h>

#include "util/array.h"
#include "util/text.h"
#include "util/utf8.h"

#define DERIVED_LIMIT 120 /* leaves room for "-2" and ".previous" */

static bool is_control(const unsigned char *at)
{
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0);
}

static bool is_usable(const char *name)
{
    size_t size = strlen(name);

    if (!size || size > PROFILE_NAME_LIMIT || !utf8_valid(name, size))
        return false;
    for (const char *at = name; *at; at++)
        if (*at == '/' || is_control((const unsigned char *)at))
            return false;
    return !strchr("-. ", name[0]) && name[size - 1] != ' ';
}

int profile_name_check(const char *name, struct error *error)
{
    if (is_usable(name))
        return 0;
    return error_set(error, ERROR_INVALID,
                     "a profile's name is 1 to %d bytes of UTF-8 without '/' or control "
                     "characters; it cannot begin with '-', '.' or a space, or end with a space",
                     PROFILE_NAME_LIMIT);
}

size_t trace_stem_size(const char *path)
{
    /* Outermost first, so that one pass takes off ".pt.trace.json.gz". */
    static const char *const extensions[] = {
        ".gz",       ".zst",        ".zstd",
        ".stallrec", ".json",       ".sqlite",
        ".nsys-rep", ".pftrace",    ".perfetto-trace",
        ".csv",      ".rpd",        ".db",
        ".folded",   ".txt",        ".pb",
        ".xplane",   ".trace",      ".pt",
        ".py",       ".stallscope",
    };
    size_t size = strlen(path);

    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        size_t tail = strlen(extensions[i]);

        if (size >= tail && memcmp(path + size - tail, extensions[i], tail) == 0)
            size -= tail;
    }
    return size;
}

char *profile_name_from_source(const char *source)
{
    const char *slash = strrchr(source, '/'), *at = slash ? slash + 1 : source;
    bool is_text = utf8_valid(at, strlen(at));
    struct text name = {0};

    for (at += strspn(at, "-. "); *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool kept = byte < 0x80 ? isalnum(byte) || strchr("._-+", byte) : is_text;

        text_append(&name, kept ? at : "_", 1);
    }
    text_truncate(&name, trace_stem_size(text_string(&name)));
    text_truncate(&name, DERIVED_LIMIT);
    while (!utf8_valid(text_string(&name), name.size))
        text_truncate(&name, name.size - 1);
    if (!is_usable(text_string(&name))) {
        text_truncate(&name, 0);
        text_printf(&name, "profile");
    }
    return text_take(&name);
}
