/* Exact decimal numbers: a double cannot hold epoch microseconds to the nanosecond. */
#include "profiler/import/scanner_state.h"

#define EXPONENT_LIMIT 100000 /* far beyond any that gives a 64-bit result */

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && is_digit(*at))
        at++;
    return at;
}

bool number_is_valid(struct slice text)
{
    const char *end = text.bytes + text.size;
    const char *first = text.bytes + (text.size && *text.bytes == '-');
    const char *at = skip_digits(first, end);

    if (at == first || (*first == '0' && at > first + 1))
        return false;
    if (at < end && *at == '.') {
        first = at + 1;
        at = skip_digits(first, end);
    }
    if (at > first && at < end && (*at == 'e' || *at == 'E')) {
        first = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        at = skip_digits(first, end);
    }
    return at > first && at == end;
}

static int64_t read_exponent(const char *at, const char *end)
{
    bool negative = at < end && at[1] == '-';
    int64_t exponent = 0;

    for (; at < end; at++)
        if (is_digit(*at) && exponent < EXPONENT_LIMIT)
            exponent = exponent * 10 + (*at - '0');
    return negative ? -exponent : exponent;
}

bool number_scale(struct slice text, int decimals, uint64_t *magnitude)
{
    const char *end = text.bytes + text.size, *at = text.bytes + (*text.bytes == '-');
    const char *point = skip_digits(at, end);
    const char *digits_end = point < end && *point == '.' ? skip_digits(point + 1, end) : point;
    /* How many digits stand before the point, once it has moved. */
    int64_t whole = (point - at) + decimals + read_exponent(digits_end, end);
    uint64_t value = 0;

    for (; whole > 0 && (value || at < digits_end); whole--) {
        unsigned digit = at < digits_end ? (unsigned)(*at++ - '0') : 0;

        at += at == point && at < digits_end;
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    return !__builtin_add_overflow(value, whole == 0 && at < digits_end && *at >= '5', magnitude);
}

bool slice_scale(struct slice text, int decimals, int64_t *value)
{
    uint64_t magnitude;

    if (!number_is_valid(text) || !number_scale(text, decimals, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + (*text.bytes == '-'))
        return false;
    *value = (int64_t)(*text.bytes == '-' ? -magnitude : magnitude);
    return true;
}
