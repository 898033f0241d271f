/* A hash map from any 64-bit key to a 64-bit value. A zeroed map is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_entry *entries;
    size_t count, capacity;
    bool has_zero; /* key 0 marks a free entry, so it is kept apart */
    uint64_t zero_value;
};

/* The key's value, or NULL. The pointer lasts until the next map_slot(). */
uint64_t *map_find(const struct map *map, uint64_t key);
/* The key's value, added as 0 if new. NULL when out of memory. */
uint64_t *map_slot(struct map *map, uint64_t key);
/* The key's value, or 0 if it has none. */
uint64_t map_get(const struct map *map, uint64_t key);
/* False when out of memory. */
bool map_put(struct map *map, uint64_t key, uint64_t value);
/* Empties the map; it can be used again. */
void map_free(struct map *map);
