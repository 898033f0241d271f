/* Memory that is freed all at once, with its owner. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_chunk *newest;
};

/* Zeroed and aligned for any type. NULL when out of memory. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy of `size` bytes with a NUL after them. NULL when out of memory. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);
void arena_free(struct arena *arena);
