/* What the files of the scanner share. */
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
    int part_depth;      /* of the array that a part lies in; 0 for a whole scanner */
    uint64_t next_split; /* the offset before which a split is not worth trying */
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
/* Makes the buffer at least this large. The unread bytes may move. */
bool scanner_reserve(struct scanner *scanner, size_t capacity);
/* Stops it because the content ended too soon. */
void scanner_cut(struct scanner *scanner);
void scanner_note(struct scanner *scanner, enum repair repair);

/* Reads the string at `at`, whatever it holds. Only values are searched for stray quotes. */
bool scanner_read_any_string(struct scanner *scanner, bool is_key, struct slice *value);
void scanner_append_string(struct text *json, struct slice value);

/* Whether all of `text` is a JSON number. */
bool number_is_valid(struct slice text);
/* Its magnitude times 10^decimals, rounded half away from zero. False if that is too large. */
bool number_scale(struct slice text, int decimals, uint64_t *magnitude);

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline uint64_t scanner_offset(const struct scanner *scanner)
{
    return input_offset(scanner->input) - (uint64_t)(scanner->end - scanner->at);
}
