#include "util/array.h"

void *array_grow(void *items, size_t *capacity, size_t total, size_t item_size)
{
    size_t grown = *capacity + *capacity / 2 + 16;
    void *moved;

    if (grown < total)
        grown = total;
    moved = reallocarray(items, grown, item_size);
    if (!moved)
        return items;
    *capacity = grown;
    return moved;
}
