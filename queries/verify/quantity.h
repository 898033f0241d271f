/*
 * Finds the numbers in prose, with their units, and judges whether one could be a rounding of a
 * measured value. It knows nothing of profiles or tools.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum dimension {
    DIMENSION_NONE,
    DIMENSION_TIME, /* in nanoseconds */
    DIMENSION_PERCENT,
    DIMENSION_BYTES,
    DIMENSION_BYTE_RATE, /* a second */
    DIMENSION_FLOP_RATE,
    DIMENSION_FREQUENCY,
    DIMENSION_RATIO,
};

struct unit {
    enum dimension dimension;
    double scale;        /* to the dimension's base unit */
    double binary_scale; /* what people often mean by MB; else 0 */
};

struct quantity {
    const char *text; /* as written, with its unit; not NUL-terminated */
    size_t size;
    double value;     /* as written, without its sign */
    double precision; /* the place of its last digit */
    double zeros;     /* the place of its last digit that is not a trailing zero */
    struct unit unit;
    struct unit shared_unit; /* in "247 of 275 ms", the unit that 247 may borrow */
    bool hedged;             /* "about 90%" */
};

struct quantity_scanner {
    const char *start, *next;
    bool in_code;
};

/*
 * Reads the next quantity; false at the end. Digits in names (bf16, GPT-2), versions, dates and
 * list markers are not quantities; nor, unless it has a unit, is a number in `code` or after name=.
 */
bool quantity_next(struct quantity_scanner *scanner, struct quantity *quantity);

static inline struct quantity_scanner quantity_scan(const char *text)
{
    return (struct quantity_scanner){text, text, false};
}

/* The unit that a field's name gives its values: total_ns, share_pct, gb_per_s. */
struct unit unit_of_field(const char *name);

/* How far a measured value is from the quantity, relative to it; negative if rounding cannot
 * explain the difference. */
double quantity_distance(const struct quantity *quantity, double value, struct unit unit);
