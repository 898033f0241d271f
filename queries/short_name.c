/* Shortens C++ names for display, giving up the least telling parts first. */
#include <stdio.h>

#include "queries/query.h"
#include "store/summary/names.h"
#include "util/hash.h"
#include "util/text.h"

#define ELLIPSIS "..."

struct short_text kernel_id(const char *name)
{
    struct short_text id;

    snprintf(id.text, sizeof(id.text), "k%08x", (unsigned)(hash_bytes(name, strlen(name)) >> 32));
    return id;
}

static bool inside_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

json_t *shortened(const char *text, size_t size)
{
    size_t length = strlen(text), room = size > strlen(ELLIPSIS) ? size - strlen(ELLIPSIS) : 0;
    size_t head = room * 2 / 3, tail = length - (room - head);

    if (length <= size)
        return json_string(text);
    while (head && inside_character(text[head]))
        head--;
    while (inside_character(text[tail]))
        tail++;
    return json_sprintf("%.*s" ELLIPSIS "%s", (int)head, text, text + tail);
}

static size_t filler_at(const char *at, bool starts_word)
{
    static const char *const fillers[] = {"(anonymous namespace)::",
                                          "at::native::",
                                          "at::detail::",
                                          "std::",
                                          "c10::",
                                          "cutlass::",
                                          "cute::",
                                          "<unnamed>::",
                                          "(bool)",
                                          "(int)",
                                          "(unsigned int)",
                                          "(unsigned long)"};

    if (text_starts_with(at, "::operator()() const"))
        return strlen("::operator()() const");
    if (text_starts_with(at, "::{lambda()#") && at[12] && at[13] == '}')
        return 14;
    for (size_t i = 0; starts_word && i < COUNT_OF(fillers); i++) {
        if (text_starts_with(at, fillers[i]))
            return strlen(fillers[i]);
    }
    return 0;
}

/* A template's name starts with its return type, which ends at the last space outside brackets. */
static size_t return_type_length(const char *name, size_t length)
{
    size_t found = 0;
    int depth = 0;

    if (!length || name[length - 1] != '>')
        return text_starts_with(name, "void ") ? strlen("void ") : 0;
    for (size_t at = 0; at < length; at++) {
        depth +=
            (name[at] == '<' || name[at] == '(') - (depth && (name[at] == '>' || name[at] == ')'));
        if (!depth && name[at] == ' ' && !text_starts_with(name + at, " const"))
            found = at + 1;
    }
    return found;
}

/* Writes the name without fillers, and without whatever is nested deeper than `max_depth`. */
static void name_prune(struct text *out, const char *name, size_t length, int max_depth)
{
    int depth = 0;

    text_truncate(out, 0);
    for (size_t at = return_type_length(name, length); at < length; at++) {
        size_t filler = filler_at(name + at, !at || strchr(" <(,:", name[at - 1]));

        if (filler) {
            at += filler - 1;
            continue;
        }
        depth -= depth && (name[at] == '>' || name[at] == ')');
        if (depth <= max_depth)
            text_append(out, name + at, 1);
        depth += name[at] == '<' || name[at] == '(';
    }
}

json_t *short_name(const char *name, size_t size)
{
    struct text text = {0};
    json_t *result;

    if (strlen(name) <= size)
        return json_string(name);
    for (int depth = 4; depth >= 1; depth--) {
        name_prune(&text, name, name_without_parameters(name), depth);
        if (text.size <= size)
            break;
    }
    result = text.failed ? NULL : shortened(text_string(&text), size);
    text_free(&text);
    return result;
}

json_t *function_name(const char *name, size_t size)
{
    struct text text = {0};
    json_t *result;

    name_prune(&text, name, name_without_parameters(name), 1);
    if (text.size > size)
        name_prune(&text, name, name_without_parameters(name), 0);
    result = text.failed ? NULL : shortened(text_string(&text), size);
    text_free(&text);
    return result;
}
