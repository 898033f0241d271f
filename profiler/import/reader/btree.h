/*
 * Walks a table of an SQLite file straight from its pages, several times faster than a SELECT.
 * It knows only the common case: a rowid table in UTF-8, whose rows fit in their pages and hold
 * every column. At anything else, damage included, it gives up, and the caller asks SQLite.
 * The layout is https://www.sqlite.org/fileformat2.html.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define BTREE_COLUMN_LIMIT 64

enum btree_type {
    BTREE_NULL = 0,
    BTREE_INTEGER = 1 << 0,
    BTREE_TEXT = 1 << 1,
    BTREE_OTHER = 1 << 2,
};

struct btree_value {
    enum btree_type type;
    uint32_t size;    /* of the text */
    int64_t integer;  /* 0 unless it is one */
    const char *text; /* ends with a NUL, and lasts until the next row */
};

enum btree_step {
    BTREE_ROW,
    BTREE_END,
    BTREE_GAVE_UP,
};

struct btree;

/*
 * `targets` has an entry for each of the table's columns: where its value goes, or NULL. The file
 * stays the caller's. Returns NULL if the table cannot be walked.
 */
struct btree *btree_open(int file, uint32_t root_page, struct btree_value *const *targets,
                         size_t columns);
/* Accepts NULL. */
void btree_close(struct btree *tree);
/* Fills the targets from the next row. After any other result, only btree_close() may follow. */
enum btree_step btree_next(struct btree *tree);
