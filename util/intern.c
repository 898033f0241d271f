#include "util/intern.h"

#include "util/hash.h"

static uint32_t *slot_probe(const struct intern *table, const void *bytes, size_t size,
                            uint32_t hash)
{
    size_t mask = table->slot_count - 1, at = hash & mask;

    for (; table->slots[at]; at = (at + 1) & mask) {
        const struct intern_entry *entry = &table->entries.items[table->slots[at] - 1];

        if (entry->hash == hash && entry->size == size &&
            (!size || memcmp(entry->bytes, bytes, size) == 0))
            break;
    }
    return &table->slots[at];
}

static bool slots_grow(struct intern *table)
{
    size_t count = table->slot_count ? table->slot_count * 2 : 64;
    uint32_t *slots = calloc(count, sizeof(*slots));

    if (!slots)
        return false;
    for (size_t i = 0; i < table->entries.count; i++) {
        size_t at = table->entries.items[i].hash & (count - 1);

        while (slots[at])
            at = (at + 1) & (count - 1);
        slots[at] = (uint32_t)i + 1;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    return true;
}

uint32_t intern_add(struct intern *table, const void *bytes, size_t size)
{
    struct intern_entry entry = {NULL, (uint32_t)size, (uint32_t)hash_bytes(bytes, size)};
    uint32_t *slot;

    if (size > UINT32_MAX || table->entries.count >= INT32_MAX)
        return 0;
    if (table->entries.count >= table->slot_count / 2 && !slots_grow(table))
        return 0;
    slot = slot_probe(table, bytes, size, entry.hash);
    if (*slot)
        return *slot;
    entry.bytes = arena_copy(&table->arena, bytes, size);
    if (!entry.bytes || !array_push(&table->entries, entry))
        return 0;
    return *slot = intern_count(table);
}

uint32_t intern_find(const struct intern *table, const void *bytes, size_t size)
{
    if (!table->slot_count)
        return 0;
    return *slot_probe(table, bytes, size, (uint32_t)hash_bytes(bytes, size));
}

const char *intern_bytes(const struct intern *table, uint32_t id)
{
    return id && id <= table->entries.count ? table->entries.items[id - 1].bytes : "";
}

size_t intern_size(const struct intern *table, uint32_t id)
{
    return id && id <= table->entries.count ? table->entries.items[id - 1].size : 0;
}

void intern_free(struct intern *table)
{
    array_free(&table->entries);
    free(table->slots);
    arena_free(&table->arena);
    *table = (struct intern){0};
}
