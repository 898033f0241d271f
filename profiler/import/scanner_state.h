/* What scanner.c shares with the slow paths in scanner_string.c and scanner_number.c. */
#pragma once

#include "profiler/import/scanner.h"

enum repair {
    REPAIR_QUOTE,
    REPAIR_BACKSLASH,
    REPAIR_CONTROL,
    REPAIR_WORD,
    REPAIR_COMMA,
    REPAIR_COUNT,
};

struct scanner {
    /* The unread bytes. *end is NUL, which ends every inner loop. Once stopped, there are none. */
    const char *at, *end;
    char *buffer;
    size_t capacity;
    struct input *input;
    bool drained; /* the input has no more */
    bool stopped, cut;
    bool needs_comma;
    int depth;
    char closers[SCANNER_DEPTH_LIMIT + 1]; /* by depth; NUL at the top level */
    uint64_t line;
    struct text decoded;
    struct {
        uint64_t count, first_line;
    } repairs[REPAIR_COUNT];
    struct error failure;
};

/* Reads more, keeping the bytes from `at` on, which move. False if nothing more will come. */
bool scanner_refill(struct scanner *scanner);
/* Stops it because the content ended too soon. */
void scanner_cut(struct scanner *scanner);
void scanner_note(struct scanner *scanner, enum repair repair);

/* Reads the string at `at`, whatever it holds. Only values are searched for stray quotes. */
bool scanner_read_any_string(struct scanner *scanner, bool is_key, struct slice *value);
void json_append_string(struct text *json, struct slice value);

/* Whether all of `text` is a JSON number. */
bool number_is_valid(struct slice text);
/* Its magnitude times 10^decimals, rounded half away from zero. False if that is too large. */
bool number_scale(struct slice text, int decimals, uint64_t *magnitude);

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}
