/* Typed growable arrays. A zeroed array is empty. Growing moves the items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

#define ARRAY_OF(type)                                                                             \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `total` items. False when out of memory, with the array unchanged. */
#define array_reserve(array, total)                                                                \
    ((total) <= (array)->capacity ||                                                               \
     ((array)->items = array_grow((array)->items, &(array)->capacity, (total),                     \
                                  sizeof(__typeof__(*(array)->items))),                            \
      (total) <= (array)->capacity))

/* Appends a value. False when out of memory. */
#define array_push(array, ...)                                                                     \
    (array_reserve(array, (array)->count + 1) &&                                                   \
     ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))

#define array_sort(array, compare)                                                                 \
    ((array)->count                                                                                \
         ? qsort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare)     \
         : (void)0)

#define array_free(array)                                                                          \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* For the macros above. Returns `items` itself, and leaves *capacity, when out of memory. */
void *array_grow(void *items, size_t *capacity, size_t total, size_t item_size);
