/*
 * The one CSV reader. It finds the header among banner lines and takes the separator (comma,
 * semicolon, tab or bar) from it. Column names match whatever their case. Cells are trimmed. Blank
 * rows and repeated headers are skipped; any other line that is not a row is counted in a caveat.
 *
 * Failures stick: after one, csv_next() is false and csv_finish() reports it with its line.
 */
#pragma once

#include "profiler/import/input.h"
#include "profiler/import/reader/numeral.h"

#define CSV_COLUMN_LIMIT 65536
#define CSV_ABSENT (-1)

struct csv;

struct csv_layout {
    const char *columns[6]; /* the header has at least these; a row reaches the last of them */
    bool short_rows;        /* whole rows may be shorter than the header */
    bool loose_separators;  /* the writer does not quote, so rows may be longer than the header */
};

/* Whether `head` holds such a header. */
bool csv_detect(const char *head, size_t size, const struct csv_layout *layout);

/* Reads up to the header. `layout` must outlive the reader. */
struct csv *csv_open(struct input *input, const struct csv_layout *layout, struct error *error);
/* Adds caveats for a cut and for stray lines, or reports the failure; then frees the reader. */
int csv_finish(struct csv *csv, struct writer *writer, struct error *error);

int csv_column_count(const struct csv *csv);
const char *csv_column_name(const struct csv *csv, int column);
/* The first column of that name, or CSV_ABSENT. */
int csv_column(const struct csv *csv, const char *name);
char csv_separator(const struct csv *csv);

/* Moves to the next row. False at the end. */
bool csv_next(struct csv *csv);
uint64_t csv_line(const struct csv *csv);
int csv_cell_count(const struct csv *csv);
/* "" for CSV_ABSENT and past the end of the row. It lasts until csv_next(). */
const char *csv_text(const struct csv *csv, int column);
/* Cells first..last as they stood in the line, separators included. Lasts until the next join. */
const char *csv_join(struct csv *csv, int first, int last);
/* An empty or absent cell gives `otherwise`. Anything else that is not a number is a failure. */
int64_t csv_integer_or(struct csv *csv, int column, int64_t otherwise);
/* As above, but an empty cell is a failure too. */
int64_t csv_integer(struct csv *csv, int column);
/* False, and no failure, if the cell holds something other than a number. */
bool csv_double(struct csv *csv, int column, double *value);

void csv_fail(struct csv *csv, const char *format, ...) __attribute__((format(printf, 2, 3)));
