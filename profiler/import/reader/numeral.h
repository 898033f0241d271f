/* Numbers as tools and spreadsheets write them: "4,963,609.19", "4.963.609,19", "1 234", "1.5e3".
 */
#pragma once

#include <stdint.h>

enum numeral_status {
    NUMERAL_OK,
    NUMERAL_INVALID,
    NUMERAL_AMBIGUOUS, /* "1,234" or "1.234", and the style does not say which mark is decimal */
    NUMERAL_ROUNDED,   /* "8.81933E+15": a long integer whose last digits a spreadsheet dropped */
};

/* Which decimal mark a file uses, by the votes of its unambiguous numbers. Starts zeroed. */
struct numeral_style {
    uint64_t point_votes, comma_votes;
};

void numeral_learn(struct numeral_style *style, const char *text);

enum numeral_status numeral_double(const char *text, const struct numeral_style *style,
                                   double *value);
/* Exact. A fraction, or a value out of range, is invalid. */
enum numeral_status numeral_integer(const char *text, const struct numeral_style *style,
                                    int64_t *value);

/* Why a text was not read, as the end of a sentence that starts with the text. */
const char *numeral_problem(enum numeral_status status);
