/*
 * Gives each distinct byte string a dense id, from 1 in order of first sight. It also serves for
 * composite keys, if their padding is zeroed. A zeroed table is empty.
 */
#pragma once

#include <stdint.h>

#include "util/arena.h"
#include "util/array.h"

struct intern_entry {
    const char *bytes;
    uint32_t size, hash;
};

struct intern {
    ARRAY_OF(struct intern_entry) entries; /* id - 1 */
    uint32_t *slots;
    size_t slot_count;
    struct arena arena;
};

/* The id, new or old. 0 when out of memory. */
uint32_t intern_add(struct intern *table, const void *bytes, size_t size);
/* The id, or 0 if the bytes were never added. */
uint32_t intern_find(const struct intern *table, const void *bytes, size_t size);
/* The bytes, aligned and NUL-terminated, until intern_free(). "" for 0 or an unknown id. */
const char *intern_bytes(const struct intern *table, uint32_t id);
size_t intern_size(const struct intern *table, uint32_t id);
void intern_free(struct intern *table);

static inline uint32_t intern_count(const struct intern *table)
{
    return (uint32_t)table->entries.count;
}
