/* A small set of driver handles that any thread may change without a lock. */
#pragma once

#include <stdatomic.h>

#include "profiler/cuda/gate/gate.h"

struct handles {
    _Atomic(void *) items[GATE_CONTEXT_LIMIT];
    atomic_bool overflowed;
};

/* Racing adds may leave a handle in twice: removing and copying allow for that. */
static inline void handles_add(struct handles *set, void *handle)
{
    for (size_t i = 0; i < GATE_CONTEXT_LIMIT; i++)
        if (set->items[i] == handle)
            return;
    for (size_t i = 0; i < GATE_CONTEXT_LIMIT; i++) {
        void *found = NULL;

        if (atomic_compare_exchange_strong(&set->items[i], &found, handle) || found == handle)
            return;
    }
    set->overflowed = true;
}

static inline void handles_remove(struct handles *set, void *handle)
{
    for (size_t i = 0; i < GATE_CONTEXT_LIMIT; i++) {
        void *expected = handle;

        if (set->items[i] == handle)
            atomic_compare_exchange_strong(&set->items[i], &expected, NULL);
    }
}

/* Returns the count, or more than the limit if the set ever overflowed. */
static inline size_t handles_copy(struct handles *set, void *copy[GATE_CONTEXT_LIMIT])
{
    size_t count = 0;

    for (size_t i = 0; i < GATE_CONTEXT_LIMIT; i++) {
        void *handle = set->items[i];

        for (size_t seen = 0; seen < count; seen++)
            if (copy[seen] == handle)
                handle = NULL;
        if (handle)
            copy[count++] = handle;
    }
    return set->overflowed ? GATE_CONTEXT_LIMIT + 1 : count;
}
