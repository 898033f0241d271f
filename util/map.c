#include "util/map.h"

#include <stdlib.h>

#include "util/hash.h"

struct map_entry {
    uint64_t key, value;
};

static struct map_entry *entry_probe(struct map_entry *entries, size_t capacity, uint64_t key)
{
    size_t at = hash_u64(key) & (capacity - 1);

    while (entries[at].key && entries[at].key != key)
        at = (at + 1) & (capacity - 1);
    return &entries[at];
}

static bool map_grow(struct map *map)
{
    size_t capacity = map->capacity ? map->capacity * 2 : 16;
    struct map_entry *entries = calloc(capacity, sizeof(*entries));

    if (!entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key)
            *entry_probe(entries, capacity, map->entries[i].key) = map->entries[i];
    free(map->entries);
    map->entries = entries;
    map->capacity = capacity;
    return true;
}

uint64_t *map_find(const struct map *map, uint64_t key)
{
    struct map_entry *entry;

    if (!key)
        return map->has_zero ? (uint64_t *)&map->zero_value : NULL;
    if (!map->capacity)
        return NULL;
    entry = entry_probe(map->entries, map->capacity, key);
    return entry->key ? &entry->value : NULL;
}

uint64_t *map_slot(struct map *map, uint64_t key)
{
    struct map_entry *entry;

    if (!key) {
        map->count += !map->has_zero;
        map->has_zero = true;
        return &map->zero_value;
    }
    if (map->count >= map->capacity / 4 * 3 && !map_grow(map))
        return NULL;
    entry = entry_probe(map->entries, map->capacity, key);
    map->count += !entry->key;
    entry->key = key;
    return &entry->value;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    const uint64_t *value = map_find(map, key);

    return value ? *value : 0;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
    uint64_t *slot = map_slot(map, key);

    if (slot)
        *slot = value;
    return slot != NULL;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
