#include "profiler/import/reader/btree.h"

#include <endian.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_HEADER_BYTES 100
#define PAGE_SIZE_AT 16
#define RESERVED_BYTES_AT 20
#define ENCODING_AT 56
#define ENCODING_UTF8 1

#define INTERIOR_PAGE 5
#define LEAF_PAGE 13
#define CELL_COUNT_AT 3
#define LAST_CHILD_AT 8
#define LEAF_HEADER_BYTES 8
#define INTERIOR_HEADER_BYTES 12
/* A row that leaves less of its page than this continues on other pages. */
#define LEAF_OVERHEAD_BYTES 35
#define DEPTH_LIMIT 16
/* Zeros after a page: a cell's first three varints, and any integer, may be read past its end. */
#define SLACK_BYTES 32

/* From this serial type on, even ones are blobs and odd ones text. */
#define FIRST_STRING 12

/* The types before it. A table spares the branches that rows of mixed widths would mispredict. */
static const struct scalar {
    int64_t mask;
    uint32_t bytes;
    uint8_t type, shift, constant;
} scalars[FIRST_STRING] = {
    {.type = BTREE_NULL},
    {-1, 1, BTREE_INTEGER, 56, 0},
    {-1, 2, BTREE_INTEGER, 48, 0},
    {-1, 3, BTREE_INTEGER, 40, 0},
    {-1, 4, BTREE_INTEGER, 32, 0},
    {-1, 6, BTREE_INTEGER, 16, 0},
    {-1, 8, BTREE_INTEGER, 0, 0},
    {.bytes = 8, .type = BTREE_OTHER}, /* a real */
    {.type = BTREE_INTEGER, .constant = 0},
    {.type = BTREE_INTEGER, .constant = 1},
    {.bytes = UINT32_MAX}, /* reserved: no record has room for these */
    {.bytes = UINT32_MAX},
};

struct level {
    uint8_t *page;
    uint32_t cells, next;
    bool leaf;
};

struct btree {
    int file;
    uint32_t page_bytes, usable_bytes;
    uint64_t pages_left; /* a tree that has more pages than its file repeats some */
    struct level levels[DEPTH_LIMIT];
    size_t depth, columns;
    struct btree_value *targets[BTREE_COLUMN_LIMIT];
    char *texts;
};

static uint32_t read_u16(const uint8_t *at)
{
    return (uint32_t)at[0] << 8 | at[1];
}

static uint32_t read_u32(const uint8_t *at)
{
    return read_u16(at) << 16 | read_u16(at + 2);
}

static inline uint64_t read_varint(const uint8_t **at)
{
    uint64_t value = 0;

    if (**at < 0x80)
        return *(*at)++;
    for (int i = 0; i < 8; i++) {
        uint8_t byte = *(*at)++;

        value = value << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return value;
    }
    return value << 8 | *(*at)++;
}

/* It loads 8 bytes, whatever the width. */
static int64_t read_integer(const uint8_t *at, const struct scalar *scalar)
{
    uint64_t word;

    memcpy(&word, at, sizeof(word));
    return ((int64_t)be64toh(word) >> scalar->shift & scalar->mask) | scalar->constant;
}

static uint32_t cell_list_at(const struct level *level)
{
    return level->leaf ? LEAF_HEADER_BYTES : INTERIOR_HEADER_BYTES;
}

static bool descend(struct btree *tree, uint32_t number)
{
    /* Page 1 is the schema's. */
    if (number < 2 || tree->depth == DEPTH_LIMIT || !tree->pages_left)
        return false;

    struct level *level = &tree->levels[tree->depth++];

    tree->pages_left--;
    if (!level->page)
        level->page = calloc(tree->page_bytes + SLACK_BYTES, 1);
    if (!level->page || pread(tree->file, level->page, tree->page_bytes,
                              (off_t)(number - 1) * tree->page_bytes) != (ssize_t)tree->page_bytes)
        return false;
    level->leaf = level->page[0] == LEAF_PAGE;
    level->cells = read_u16(level->page + CELL_COUNT_AT);
    level->next = 0;
    return (level->leaf || level->page[0] == INTERIOR_PAGE) && level->cells &&
           cell_list_at(level) + 2 * level->cells <= tree->usable_bytes;
}

/* NULL if it lies outside the page's content. */
static const uint8_t *next_cell(const struct btree *tree, struct level *level)
{
    uint32_t list = cell_list_at(level);
    uint32_t at = read_u16(level->page + list + (size_t)2 * level->next++);

    return at >= list + 2 * level->cells && at + 4 <= tree->usable_bytes ? level->page + at : NULL;
}

static bool read_record(const struct btree *tree, const uint8_t *record, uint64_t size)
{
    const uint8_t *types = record;
    uint64_t at = read_varint(&types);
    char *text = tree->texts;

    if (at > size)
        return false;

    const uint8_t *types_end = record + at;

    for (size_t column = 0, columns = tree->columns; column < columns; column++) {
        if (types >= types_end)
            return false;

        struct btree_value *value = tree->targets[column];
        const uint8_t *content = record + at;
        uint64_t type = *types;

        if (__builtin_expect(type < FIRST_STRING, 1)) {
            types++;
            at += scalars[type].bytes;
            if (at > size)
                return false;
            if (value) {
                value->type = scalars[type].type;
                value->integer = read_integer(content, &scalars[type]);
            }
            continue;
        }
        type = read_varint(&types);

        uint64_t bytes = (type - FIRST_STRING) / 2;

        at += bytes;
        if (at > size)
            return false;
        if (value && type % 2) {
            *value = (struct btree_value){BTREE_TEXT, (uint32_t)bytes, 0, text};
            text = mempcpy(text, content, bytes);
            *text++ = '\0';
        } else if (value) {
            *value = (struct btree_value){.type = BTREE_OTHER};
        }
    }
    return types == types_end && at == size;
}

static bool read_row(const struct btree *tree, struct level *leaf)
{
    const uint8_t *cell = next_cell(tree, leaf);

    if (!cell)
        return false;

    uint64_t size = read_varint(&cell);

    read_varint(&cell); /* the rowid */
    return size <= tree->usable_bytes - LEAF_OVERHEAD_BYTES &&
           (uint64_t)(cell - leaf->page) + size <= tree->usable_bytes &&
           read_record(tree, cell, size);
}

enum btree_step btree_next(struct btree *tree)
{
    while (tree->depth) {
        struct level *level = &tree->levels[tree->depth - 1];
        const uint8_t *child;

        if (level->next >= level->cells + !level->leaf) {
            tree->depth--;
            continue;
        }
        if (level->leaf)
            return read_row(tree, level) ? BTREE_ROW : BTREE_GAVE_UP;
        if (level->next < level->cells) {
            child = next_cell(tree, level);
        } else {
            child = level->page + LAST_CHILD_AT;
            level->next++;
        }
        if (!child || !descend(tree, read_u32(child)))
            return BTREE_GAVE_UP;
    }
    return BTREE_END;
}

struct btree *btree_open(int file, uint32_t root_page, struct btree_value *const *targets,
                         size_t columns)
{
    uint8_t header[FILE_HEADER_BYTES];
    struct stat status;

    if (columns > BTREE_COLUMN_LIMIT || fstat(file, &status) < 0 ||
        pread(file, header, sizeof(header), 0) != sizeof(header) ||
        read_u32(header + ENCODING_AT) != ENCODING_UTF8)
        return NULL;

    uint32_t stated = read_u16(header + PAGE_SIZE_AT), page_bytes = stated == 1 ? 65536 : stated;
    struct btree *tree = page_bytes >= 512 ? calloc(1, sizeof(*tree)) : NULL;

    if (!tree)
        return NULL;
    tree->file = file;
    tree->page_bytes = page_bytes;
    tree->usable_bytes = page_bytes - header[RESERVED_BYTES_AT];
    tree->pages_left = (uint64_t)status.st_size / page_bytes;
    tree->columns = columns;
    for (size_t i = 0; i < columns; i++)
        tree->targets[i] = targets[i];
    tree->texts = malloc(page_bytes + BTREE_COLUMN_LIMIT);
    if (tree->texts && descend(tree, root_page))
        return tree;
    btree_close(tree);
    return NULL;
}

void btree_close(struct btree *tree)
{
    if (!tree)
        return;
    for (size_t i = 0; i < DEPTH_LIMIT; i++)
        free(tree->levels[i].page);
    free(tree->texts);
    free(tree);
}
