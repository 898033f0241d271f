#include "queries/verify/quantity.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "util/array.h"
#include "util/text.h"

/* How much trailing zeros may hide: "460 ms" for 463 ms, and "about 90%" for 87%. */
#define ROUND_NUMBER_ERROR 0.01
#define HEDGED_ERROR 0.05
#define KI 1024.0

static const struct unit no_unit = {DIMENSION_NONE, 1, 0};

/* The longest spelling that fits wins. One of under three letters must match in case too. */
static const struct {
    const char *spellings;
    struct unit unit;
} units[] = {
    {"ns|nanosecond|nanoseconds", {DIMENSION_TIME, 1, 0}},
    {"us|µs|μs|microsecond|microseconds", {DIMENSION_TIME, 1e3, 0}},
    {"ms|msec|millisecond|milliseconds", {DIMENSION_TIME, 1e6, 0}},
    {"s|sec|secs|second|seconds", {DIMENSION_TIME, 1e9, 0}},
    {"min|minute|minutes", {DIMENSION_TIME, 60e9, 0}},
    {"hour|hours", {DIMENSION_TIME, 3600e9, 0}},
    {"%|pct|percent|per cent", {DIMENSION_PERCENT, 1, 0}},
    {"B|byte|bytes", {DIMENSION_BYTES, 1, 0}},
    {"KB|kB|kb", {DIMENSION_BYTES, 1e3, KI}},
    {"MB|mb", {DIMENSION_BYTES, 1e6, KI *KI}},
    {"GB|gb", {DIMENSION_BYTES, 1e9, KI *KI *KI}},
    {"TB|tb", {DIMENSION_BYTES, 1e12, KI *KI *KI *KI}},
    {"KiB", {DIMENSION_BYTES, KI, 0}},
    {"MiB", {DIMENSION_BYTES, KI *KI, 0}},
    {"GiB", {DIMENSION_BYTES, KI *KI *KI, 0}},
    {"TiB", {DIMENSION_BYTES, KI *KI *KI *KI, 0}},
    {"bytes/s|bytes_per_s", {DIMENSION_BYTE_RATE, 1, 0}},
    {"MB/s", {DIMENSION_BYTE_RATE, 1e6, 0}},
    {"GB/s|gb_per_s", {DIMENSION_BYTE_RATE, 1e9, 0}},
    {"TB/s|tb_per_s", {DIMENSION_BYTE_RATE, 1e12, 0}},
    {"MiB/s", {DIMENSION_BYTE_RATE, KI *KI, 0}},
    {"GiB/s", {DIMENSION_BYTE_RATE, KI *KI *KI, 0}},
    {"flop_per_s|flops_per_s", {DIMENSION_FLOP_RATE, 1, 0}},
    {"GFLOP/s|GFLOPS|gflop_per_s|gflops_per_s", {DIMENSION_FLOP_RATE, 1e9, 0}},
    {"TFLOP/s|TFLOPS|tflop_per_s|tflops_per_s", {DIMENSION_FLOP_RATE, 1e12, 0}},
    {"MHz", {DIMENSION_FREQUENCY, 1e6, 0}},
    {"GHz", {DIMENSION_FREQUENCY, 1e9, 0}},
    {"x|×|ratio", {DIMENSION_RATIO, 1, 0}},
    {"k|K|thousand", {DIMENSION_NONE, 1e3, 0}},
    {"M|million", {DIMENSION_NONE, 1e6, 0}},
    {"billion", {DIMENSION_NONE, 1e9, 0}},
};

static bool is_digit(char letter)
{
    return isdigit((unsigned char)letter);
}

static bool is_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The size of the longest of the '|'-separated words that starts the text, or 0. A word must end
 * where the text's word does; `joined` also lets an underscore end it. */
static size_t words_match(const char *text, const char *words, bool joined)
{
    size_t longest = 0;

    for (size_t size; (size = strcspn(words, "|")); words += size + (words[size] == '|'))
        if (size > longest && (size < 3 ? strncmp : strncasecmp)(text, words, size) == 0 &&
            (!is_word(text[size]) || (joined && text[size] == '_') || words[0] == '%' ||
             (size == 1 && strchr("-/", *words)) || strncmp(words, "–", size) == 0))
            longest = size;
    return longest;
}

static size_t unit_read(const char *text, bool joined, struct unit *unit)
{
    size_t longest = 0;

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        size_t size = words_match(text, units[i].spellings, joined);

        if (size > longest) {
            longest = size;
            *unit = units[i].unit;
        }
    }
    return longest;
}

struct unit unit_of_field(const char *name)
{
    for (const char *word = name; word; word = strchr(word, '_') ? strchr(word, '_') + 1 : NULL) {
        struct unit unit;
        size_t size = unit_read(word, true, &unit);

        /* In min_ns and grid_x, these are not units. */
        if (size > 1 && strncmp(word, "min", size) != 0 && unit.dimension != DIMENSION_NONE)
            return unit;
        if (strcmp(word, "s") == 0 && !strstr(name, "per_s"))
            return unit;
    }
    return no_unit;
}

/* Past blanks, narrow ones too, and Markdown's emphasis. */
static const char *blanks_skip(const char *text)
{
    for (;;) {
        if (*text == ' ' || *text == '*')
            text++;
        else if (text_starts_with(text, "\u00a0"))
            text += strlen("\u00a0");
        else if (text_starts_with(text, "\u202f") || text_starts_with(text, "\u2009"))
            text += strlen("\u202f");
        else
            return text;
    }
}

static const char *digits_read(const char *next, struct quantity *quantity)
{
    double digits = 0, zeros = 1;
    long exponent = 0;
    char *end;

    for (; is_digit(*next) || (*next == ',' && strspn(next + 1, "0123456789") == 3); next++) {
        if (*next == ',')
            continue;
        digits = digits * 10 + (*next - '0');
        zeros = *next == '0' && digits > 0 ? zeros * 10 : 1;
    }
    if (*next == '.' && is_digit(next[1])) {
        zeros = 1;
        for (next++; is_digit(*next); next++, exponent--)
            digits = digits * 10 + (*next - '0');
    }
    if (*next && strchr("eE", *next) && is_digit(next[1 + (next[1] == '+' || next[1] == '-')])) {
        exponent += (long)fmax(-400, fmin(400, (double)strtol(next + 1, &end, 10)));
        next = end;
    }
    quantity->precision = pow(10, (double)exponent);
    quantity->value = digits * quantity->precision;
    quantity->zeros = zeros * quantity->precision;
    return next;
}

/* Reads digits and any unit, and returns their end. */
static const char *number_read(const char *start, struct quantity *quantity)
{
    const char *end, *after;
    size_t size;

    *quantity = (struct quantity){.text = start, .unit = no_unit, .shared_unit = no_unit};
    end = digits_read(start, quantity);
    after = *end == '-' && isalpha((unsigned char)end[1]) ? end + 1 : blanks_skip(end);
    size = unit_read(after, false, &quantity->unit);
    /* "16 x 1024" is a shape. */
    if (quantity->unit.dimension == DIMENSION_RATIO && is_digit(*blanks_skip(after + size))) {
        quantity->unit = no_unit;
        size = 0;
    }
    end = size ? after + size : end;
    quantity->size = (size_t)(end - start);
    return end;
}

static struct unit unit_shared(const char *end)
{
    const char *link = blanks_skip(end);
    size_t size = words_match(link, "-|–|/|to|of|of the|out of|and|or|vs|vs.|→", false);
    struct quantity later;

    if (!size || !is_digit(*blanks_skip(link + size)))
        return no_unit;
    number_read(blanks_skip(link + size), &later);
    return later.unit;
}

static bool is_hedged(const char *start, const char *at)
{
    const char *word;

    while (at > start && strchr(" *", at[-1]))
        at--;
    if ((at > start && at[-1] == '~') || (at - start >= 3 && text_starts_with(at - 3, "≈")))
        return true;
    for (word = at; word > start && is_word(word[-1]);)
        word--;
    return words_match(word, "about|around|roughly|approximately|nearly|almost", false);
}

static bool is_list_marker(const char *start, const char *at, const char *end)
{
    while (at > start && strchr(" \t#*>", at[-1]))
        at--;
    return (at == start || at[-1] == '\n') && *end && strchr(".)", *end) && end[1] &&
           strchr(" *", end[1]);
}

/* Versions, addresses, dates and times of day. */
static size_t compound_size(const char *at)
{
    size_t size = strspn(at, "0123456789.:-"), dots = 0, colons = 0, dashes = 0;

    while (!is_digit(at[size - 1]))
        size--;
    for (size_t i = 0; i < size; i++) {
        dots += at[i] == '.';
        colons += at[i] == ':';
        dashes += at[i] == '-';
    }
    return (dots >= 2 && !dashes) || colons >= 2 || dashes >= 2 ? size : 0;
}

/* Past a name, with any digits and decimals that are joined to it. */
static const char *name_skip(const char *next)
{
    while (is_word(*next) ||
           (*next == '-' && isalpha((unsigned char)next[-1]) && is_digit(next[1])) ||
           (*next == '.' && is_digit(next[-1]) && is_digit(next[1])))
        next++;
    return next;
}

bool quantity_next(struct quantity_scanner *scanner, struct quantity *quantity)
{
    while (*scanner->next) {
        const char *at = scanner->next, *end;
        bool bare;

        if (*at == '`') {
            scanner->in_code = !scanner->in_code;
            scanner->next += strspn(at, "`");
            continue;
        }
        if (!is_digit(*at) &&
            !(*at == '.' && is_digit(at[1]) && (at == scanner->start || strchr(" (~", at[-1])))) {
            scanner->next = is_word(*at) ? name_skip(at + 1) : at + 1;
            continue;
        }
        if (compound_size(at)) {
            scanner->next = name_skip(at + compound_size(at));
            continue;
        }
        end = number_read(at, quantity);
        bare = quantity->unit.dimension == DIMENSION_NONE;
        scanner->next = bare ? name_skip(end) : end;
        if (scanner->next != end || is_list_marker(scanner->start, at, end) ||
            (bare && (scanner->in_code || (at > scanner->start && at[-1] == '='))))
            continue;
        quantity->hedged = is_hedged(scanner->start, at);
        if (bare)
            quantity->shared_unit = unit_shared(end);
        return true;
    }
    return false;
}

/* `value` is in the quantity's own unit. */
static double written_distance(const struct quantity *quantity, double value)
{
    double off = fabs(fabs(value) - quantity->value);
    double slack = quantity->value * (quantity->hedged ? HEDGED_ERROR : ROUND_NUMBER_ERROR);
    double allowed = fmax(quantity->precision / 2, fmin(quantity->zeros / 2, slack));

    return off <= allowed * (1 + 1e-9) ? off / fmax(quantity->value, quantity->precision) : -1;
}

static double scaled_distance(const struct quantity *quantity, struct unit written, double value)
{
    double distance = written_distance(quantity, value / written.scale);

    if (distance < 0 && written.binary_scale > 0)
        return written_distance(quantity, value / written.binary_scale);
    return distance;
}

double quantity_distance(const struct quantity *quantity, double value, struct unit unit)
{
    if (unit.dimension == quantity->unit.dimension)
        return scaled_distance(quantity, quantity->unit, value * unit.scale);
    if (quantity->unit.dimension != DIMENSION_NONE)
        return -1;
    if (unit.dimension == quantity->shared_unit.dimension)
        return scaled_distance(quantity, quantity->shared_unit, value * unit.scale);
    /* A bare number may quote a field as it stands, but a match by rounding would be chance. */
    return fabs(fabs(value) - quantity->value) <= 1e-12 * quantity->value ? 0 : -1;
}
