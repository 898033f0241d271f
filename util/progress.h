/* How long work reports its progress and learns that it should stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    /* Called often, on the thread that started the work. `total` is 0 if unknown. False cancels. */
    bool (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* False if the work should stop with ERROR_CANCELLED. `progress` may be NULL. */
static inline bool progress_report(const struct progress *progress, uint64_t done, uint64_t total)
{
    return !progress || progress->report(progress->context, done, total);
}
