/* Brings a Perfetto trace's clocks onto one, through its snapshots. A zeroed set is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

enum {
    CLOCK_ID_REALTIME = 1,
    CLOCK_ID_BOOTTIME = 6,
};

/* A time as a packet states it. */
struct stamp {
    int64_t ns;
    uint64_t clock; /* a key from clock_key(); 0 for the trace's own */
};

struct clock_reading {
    struct stamp stamp;
    size_t snapshot;
};

struct clock_point {
    struct stamp stamp;
    int64_t offset_ns; /* to the common clock */
};

struct clocks {
    ARRAY_OF(struct clock_reading) readings; /* in order of snapshot */
    ARRAY_OF(struct clock_point) points;     /* by clock, then time */
    uint64_t common;
};

/* Ids 64 to 127 belong to one sequence. */
static inline uint64_t clock_key(uint32_t sequence, uint32_t id)
{
    return id >= 64 && id < 128 ? (uint64_t)sequence << 32 | id : id;
}

/* Call it after the last reading. False when out of memory. */
bool clocks_resolve(struct clocks *clocks, uint64_t common);
/* False if no chain of snapshots leads from the stamp's clock to the common one. */
bool clocks_convert(const struct clocks *clocks, struct stamp stamp, int64_t *time_ns);
void clocks_free(struct clocks *clocks);
