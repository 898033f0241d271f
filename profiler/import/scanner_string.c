/*
 * Strings with escapes, and strings that a tracer failed to escape. Valid JSON is always read as
 * the standard says: a quote counts as stray only where what follows it could not follow a value.
 */
#include <ctype.h>

#include "profiler/import/scanner_state.h"
#include "util/utf8.h"

#define KEY_LOOKAHEAD 128
#define REPAIR_LOOKAHEAD 4096

/* The search for one string's closing quote. */
struct search {
    const struct scanner *scanner;
    bool needs_more; /* it looked at the end of the buffer, so its answer may be wrong */
    bool has_bad_escape, has_control;
    size_t stray_quotes, line_feeds;
};

static char look(struct search *search, const char *at)
{
    search->needs_more |= at == search->scanner->end;
    return *at;
}

static const char *after_blanks(struct search *search, const char *at)
{
    while (look(search, at) == ' ' || *at == '\t')
        at++;
    return at;
}

static bool ends_line(char byte)
{
    return byte == '\n' || byte == '\r' || !byte;
}

static bool is_key(struct search *search, const char *at)
{
    if (look(search, at) != '"')
        return false;
    for (int i = 1; i < KEY_LOOKAHEAD && !ends_line(look(search, at + i)); i++)
        if (at[i] == '"')
            return *after_blanks(search, at + i + 1) == ':';
    return false;
}

/* The benefit of the doubt, for a string that is in order so far. */
static bool may_close(struct search *search, const char *quote)
{
    const char *next = after_blanks(search, quote + 1);

    /* With a key next, a comma is missing: that is an error, not a longer string. */
    return ends_line(*next) || strchr(",]}", *next) || (next > quote + 1 && is_key(search, next));
}

static bool surely_closes(struct search *search, const char *quote)
{
    char closer = search->scanner->closers[search->scanner->depth];
    const char *next = after_blanks(search, quote + 1);
    char mark = *next;

    if (ends_line(mark))
        return true;
    if (mark != ',' && mark != closer)
        return false;
    next = after_blanks(search, next + 1);
    if (ends_line(*next))
        return true;
    if (mark == closer)
        return strchr(",]}", *next);
    return closer == '}' ? is_key(search, next) : *next == '"' || *next == '[' || is_digit(*next);
}

static bool is_escape(struct search *search, const char *at)
{
    if (look(search, at + 1) != 'u')
        return at[1] && strchr("\"\\/bfnrt", at[1]);
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)look(search, at + i)))
            return false;
    return true;
}

/* After a stray quote at `at`. Quotes within brackets come in pairs, as in embedded JSON. */
static const char *find_end_after_stray(struct search *search, const char *start, const char *at)
{
    const char *fallback = NULL;
    int64_t open_brackets = 0;

    for (const char *byte = start; !ends_line(look(search, byte)); byte++) {
        open_brackets += (strchr("([{", *byte) != NULL) - (strchr(")]}", *byte) != NULL);
        if (fallback && byte - fallback > REPAIR_LOOKAHEAD)
            break;
        if (*byte != '"' || byte < at)
            continue;
        if (byte > at && surely_closes(search, byte)) {
            if (search->stray_quotes % 2 == 0 || open_brackets <= 0)
                return byte;
            fallback = fallback ? fallback : byte;
        }
        search->stray_quotes++;
    }
    return fallback;
}

static const char *find_end(struct search *search, const char *start, bool in_container)
{
    for (const char *at = start; look(search, at) || at < search->scanner->end; at++) {
        if (*at == '"')
            return !in_container || may_close(search, at) ? at
                                                          : find_end_after_stray(search, start, at);
        search->has_control |= (unsigned char)*at < ' ';
        search->line_feeds += *at == '\n';
        if (*at != '\\')
            continue;
        if (!is_escape(search, at))
            search->has_bad_escape = true;
        else if (at[1] == '"' && search->has_bad_escape && surely_closes(search, at + 1))
            return at + 1; /* a Windows folder, ending in its separator */
        else
            at++;
    }
    return NULL;
}

static uint32_t read_hex(const char *at)
{
    uint32_t code = 0;

    for (int i = 0; i < 4; i++)
        code = code << 4 | (uint32_t)(is_digit(at[i]) ? at[i] - '0' : (at[i] | ' ') - 'a' + 10);
    return code;
}

/* Every backslash in it starts a valid escape. */
static void decode(struct text *text, const char *at, const char *end)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";

    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        uint32_t code;

        text_append(text, at, (size_t)(escape - at));
        if (escape[1] != 'u') {
            text_append(text, &meanings[strchrnul(letters, escape[1]) - letters], 1);
            at = escape + 2;
            continue;
        }
        code = read_hex(escape + 2);
        at = escape + 6;
        if (code >> 10 == 0xd800 >> 10 && end - at >= 6 && at[0] == '\\' && at[1] == 'u' &&
            read_hex(at + 2) >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10) + (read_hex(at + 2) & 0x3ff);
            at += 6;
        }
        utf8_append_code(text, code);
    }
    text_append(text, at, (size_t)(end - at));
}

static bool take(struct scanner *scanner, const struct search *search, const char *quote,
                 struct slice *value)
{
    *value = (struct slice){scanner->at + 1, (size_t)(quote - scanner->at - 1)};
    scanner->at = quote + 1;
    if (search->stray_quotes)
        scanner_note(scanner, REPAIR_QUOTE);
    if (search->has_bad_escape)
        scanner_note(scanner, REPAIR_BACKSLASH);
    if (search->has_control)
        scanner_note(scanner, REPAIR_CONTROL);
    scanner->line += search->line_feeds;
    /* Whoever wrote such a string escaped nothing, so the \n in C:\new is no line feed. */
    if (search->stray_quotes || search->has_bad_escape || !memchr(value->bytes, '\\', value->size))
        return true;
    text_truncate(&scanner->decoded, 0);
    decode(&scanner->decoded, value->bytes, quote);
    *value = (struct slice){text_string(&scanner->decoded), scanner->decoded.size};
    if (scanner->decoded.failed)
        scanner_fail(scanner, "out of memory");
    return !scanner->stopped;
}

bool scanner_read_any_string(struct scanner *scanner, bool is_key, struct slice *value)
{
    while (!scanner->stopped) {
        struct search search = {.scanner = scanner};
        const char *quote = find_end(&search, scanner->at + 1, !is_key && scanner->depth);

        if ((size_t)((quote ? quote : scanner->end) - scanner->at) > SCANNER_STRING_LIMIT + 1 &&
            (quote || search.needs_more))
            scanner_fail(scanner, "a string is longer than the limit of %zu MiB",
                         SCANNER_STRING_LIMIT >> 20);
        else if (search.needs_more && !scanner->drained)
            scanner_refill(scanner);
        else if (quote)
            return take(scanner, &search, quote, value);
        else if (search.needs_more)
            scanner_cut(scanner);
        else
            scanner_fail(scanner, "a string holds an unescaped quote, or a comma is missing");
    }
    return false;
}

void scanner_append_string(struct text *json, struct slice value)
{
    size_t start = 0;

    text_append(json, "\"", 1);
    for (size_t at = 0; at < value.size; at++) {
        unsigned char byte = (unsigned char)value.bytes[at];

        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        utf8_append_repaired(json, value.bytes + start, at - start);
        text_printf(json, byte < ' ' ? "\\u%04x" : "\\%c", byte ? byte : 0xfffd);
        start = at + 1;
    }
    utf8_append_repaired(json, value.bytes + start, value.size - start);
    text_append(json, "\"", 1);
}
