/*
 * Activities and spans on disk. Private to store/.
 *
 * A row each would cost more time than parsing the trace does, so they are packed BLOCK_RECORDS at
 * a time, in the join's order. A block holds one field after another, in the order of the layout.
 * Each value is its difference from the record before, modulo 2^64, as a zigzag LEB128 number.
 * Last comes hash_bytes() of all that, as SQLite would not notice a flipped bit.
 */
#pragma once

#include "store/layout.h"
#include "store/profile.h"

#define BLOCK_RECORDS 512

enum block_kind {
    BLOCK_ACTIVITIES,
    BLOCK_SPANS,
};

struct block_extent {
    int64_t start_ns, end_ns;
    uint64_t devices;
};

/* The blocks of one kind in one window. */
struct block_reader {
    const struct dictionary *dictionary;
    const struct profile_window *window;
    enum block_kind kind;
    size_t records;
    ARRAY_OF(struct block_extent) extents; /* by block number */
    struct sql select;
};

static inline const struct layout *block_layout(enum block_kind kind)
{
    return kind == BLOCK_SPANS ? &span_layout : &activity_layout;
}

static inline uint64_t block_device_bit(uint32_t device)
{
    return UINT64_C(1) << device % 63;
}

static inline bool block_touches(const struct block_extent *extent, int64_t start_ns,
                                 int64_t end_ns)
{
    return extent->start_ns <= end_ns && extent->end_ns >= start_ns;
}

/* Whether every id in a record is one that the dictionary has, and every enum value is known. */
bool activity_is_valid(const struct activity *activity, const struct dictionary *dictionary);
bool span_is_valid(const struct span *span, const struct dictionary *dictionary);

int block_save_all(sqlite3 *db, int64_t window, const struct timeline *timeline,
                   struct error *error);

/* Close the reader even after a failure. */
int block_reader_open(struct block_reader *reader, const struct profile *profile,
                      const struct profile_window *window, enum block_kind kind,
                      struct error *error);
void block_reader_close(struct block_reader *reader);
size_t block_size(const struct block_reader *reader, size_t number);
/* Unpacks block_size() records. Their links are still indexes in the whole window. */
int block_read(struct block_reader *reader, size_t number, void *records, struct error *error);
