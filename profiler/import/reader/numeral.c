#include "profiler/import/reader/numeral.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/text.h"

#define DIGIT_LIMIT 64
#define EXPONENT_LIMIT 400
/* Spreadsheets switch to a short exponent form from this many digits on. */
#define SPREADSHEET_DIGITS 12

/* The value is `digits` times ten to the `exponent`. */
struct numeral {
    char digits[DIGIT_LIMIT + 1];
    int count, exponent;
    bool negative;
    char decimal_mark; /* the one that this number proves to be in use, else 0 */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The length of a mark that can only separate thousands, or 0. */
static size_t grouping_mark(const char *text)
{
    static const char *const marks[] = {" ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (text_starts_with(text, marks[i]))
            return strlen(marks[i]);
    return 0;
}

/* Finds the decimal mark of the unsigned number in text[0..size). */
static enum numeral_status choose_mark(const char *text, size_t size,
                                       const struct numeral_style *style, char *mark, bool *proven)
{
    size_t marks = 0, last = 0;

    for (size_t i = 0; i < size; i++)
        if (text[i] == '.' || text[i] == ',') {
            marks++;
            last = i;
        }
    *mark = '.';
    *proven = marks > 0;
    if (!marks)
        return NUMERAL_OK;
    if (memchr(text, text[last], last)) {
        *mark = text[last] == '.' ? ',' : '.';
    } else if (marks > 1 || text[size] || size - last != 4 || last < 1 || last > 3 ||
               text[0] == '0') {
        *mark = text[last];
    } else {
        if (style->point_votes == style->comma_votes)
            return NUMERAL_AMBIGUOUS;
        *mark = style->point_votes > style->comma_votes ? '.' : ',';
        *proven = false;
    }
    return NUMERAL_OK;
}

/* Groups have three digits; those before the last may have two, as in India. */
static bool read_mantissa(const char *text, const char *end, char mark, struct numeral *numeral)
{
    bool grouped = false, fraction = false;
    int run = 0;

    while (text < end) {
        size_t mark_size = 1;

        if (is_digit(*text)) {
            if (numeral->count == DIGIT_LIMIT)
                return false;
            numeral->digits[numeral->count++] = *text++;
            numeral->exponent -= fraction;
            run++;
            continue;
        }
        if (fraction)
            return false;
        if (*text == mark) {
            if (grouped && run != 3)
                return false;
            fraction = true;
        } else {
            if (*text != '.' && *text != ',')
                mark_size = grouping_mark(text);
            if (!mark_size || run < (grouped ? 2 : 1) || run > 3)
                return false;
            grouped = true;
        }
        text += mark_size;
        run = 0;
    }
    return numeral->count && (fraction || !grouped || run == 3);
}

static enum numeral_status parse(const char *text, const struct numeral_style *style,
                                 struct numeral *numeral)
{
    *numeral = (struct numeral){.negative = *text == '-'};
    text += *text == '-' || *text == '+';

    size_t size = strcspn(text, "eE");
    char mark, *end;
    bool proven;
    enum numeral_status status = choose_mark(text, size, style, &mark, &proven);

    if (!read_mantissa(text, text + size, mark, numeral))
        return NUMERAL_INVALID;
    if (text[size]) {
        long exponent = strtol(text + size + 1, &end, 10);

        if (*end || !is_digit(end[-1]) || exponent > EXPONENT_LIMIT || exponent < -EXPONENT_LIMIT)
            return NUMERAL_INVALID;
        numeral->exponent += (int)exponent;
    }
    if (proven)
        numeral->decimal_mark = mark;
    return status;
}

void numeral_learn(struct numeral_style *style, const char *text)
{
    struct numeral numeral;

    if (parse(text, style, &numeral) != NUMERAL_OK)
        return;
    style->point_votes += numeral.decimal_mark == '.';
    style->comma_votes += numeral.decimal_mark == ',';
}

enum numeral_status numeral_double(const char *text, const struct numeral_style *style,
                                   double *value)
{
    struct numeral numeral;
    char plain[DIGIT_LIMIT + 16];
    enum numeral_status status = parse(text, style, &numeral);

    if (status != NUMERAL_OK)
        return status;
    snprintf(plain, sizeof(plain), "%s%se%d", numeral.negative ? "-" : "", numeral.digits,
             numeral.exponent);

    double result = strtod(plain, NULL);

    if (!isfinite(result))
        return NUMERAL_INVALID;
    *value = result;
    return NUMERAL_OK;
}

enum numeral_status numeral_integer(const char *text, const struct numeral_style *style,
                                    int64_t *value)
{
    struct numeral numeral;
    int64_t sum = 0;
    enum numeral_status status = parse(text, style, &numeral);
    int whole_digits = numeral.count + numeral.exponent;

    if (status != NUMERAL_OK)
        return status;
    for (int i = 0; i < numeral.count || i < whole_digits; i++) {
        int digit = i < numeral.count ? numeral.digits[i] - '0' : 0;

        if (i >= whole_digits
                ? digit != 0
                : __builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, digit, &sum))
            return NUMERAL_INVALID;
    }
    if (sum && whole_digits >= SPREADSHEET_DIGITS && numeral.exponent > 4)
        return NUMERAL_ROUNDED;
    *value = numeral.negative ? -sum : sum;
    return NUMERAL_OK;
}

const char *numeral_problem(enum numeral_status status)
{
    switch (status) {
    case NUMERAL_AMBIGUOUS:
        return "is ambiguous: nothing in the file shows whether its mark is decimal or separates "
               "thousands; export the file again without thousands separators";
    case NUMERAL_ROUNDED:
        return "has lost its last digits, as happens in a spreadsheet; import the original file";
    default:
        return "is not a whole number that fits 64 bits";
    }
}
