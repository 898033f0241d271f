#include "profiler/import/reader/csv.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "profiler/import/reader/last_line.h"

#define SEPARATORS ",;\t|"
#define BOM "\xef\xbb\xbf"

struct cell {
    size_t offset;             /* in the row's `cells_text` */
    size_t raw_start, raw_end; /* in the row's last line */
};

struct row {
    struct text cells_text; /* each cell, then a NUL */
    ARRAY_OF(struct cell) cells;
    bool in_quotes, last_was_quoted, failed;
};

struct csv {
    struct input *input;
    const struct csv_layout *layout;
    struct row header, row;
    struct text line, joined;
    struct numeral_style style;
    struct error error;
    uint64_t line_number, stray_lines, first_stray_line;
    int least_cells;
    char separator;
    bool cut, unterminated;
};

static const char *row_text(const struct row *row, int column)
{
    if (column < 0 || (size_t)column >= row->cells.count || row->cells_text.failed)
        return "";
    return text_string(&row->cells_text) + row->cells.items[column].offset;
}

static int row_find(const struct row *row, const char *name)
{
    for (int column = 0; column < (int)row->cells.count; column++)
        if (strcasecmp(row_text(row, column), name) == 0)
            return column;
    return CSV_ABSENT;
}

static void row_clear(struct row *row)
{
    text_truncate(&row->cells_text, 0);
    row->cells.count = 0;
    row->in_quotes = false;
}

static void row_free(struct row *row)
{
    text_free(&row->cells_text);
    array_free(&row->cells);
}

static size_t skip_blanks(const char *line, size_t size, size_t at, char separator)
{
    while (at < size && line[at] != separator && (line[at] == ' ' || line[at] == '\t'))
        at++;
    return at;
}

/* Reads on to the closing quote. Tools forget to double inner quotes, so only a quote that ends
 * the cell closes it. */
static size_t split_quoted(struct row *row, const char *line, size_t size, size_t at,
                           char separator)
{
    const char *quote;

    while ((quote = memchr(line + at, '"', size - at))) {
        size_t after = (size_t)(quote - line) + 1, next = skip_blanks(line, size, after, separator);

        text_append(&row->cells_text, line + at, after - 1 - at);
        if (next == size || line[next] == separator) {
            row->in_quotes = false;
            return next;
        }
        text_append(&row->cells_text, "\"", 1);
        at = after + (line[after] == '"');
    }
    text_append(&row->cells_text, line + at, size - at);
    text_append(&row->cells_text, "\n", 1);
    return size;
}

static void end_cell(struct row *row, size_t raw_end)
{
    struct cell *cell = &row->cells.items[row->cells.count - 1];
    const char *text = text_string(&row->cells_text);
    size_t end = row->cells_text.size;

    while (end > cell->offset && (text[end - 1] == ' ' || text[end - 1] == '\t'))
        end--;
    while (cell->offset < end && (text[cell->offset] == ' ' || text[cell->offset] == '\t'))
        cell->offset++;
    cell->raw_end = raw_end;
    text_truncate(&row->cells_text, end);
    text_append(&row->cells_text, "", 1);
}

/* Adds a line to the row, which stays `in_quotes` if its last cell goes on in the next line. */
static void row_split(struct row *row, const char *line, size_t size, char separator)
{
    for (size_t at = 0; row->cells.count <= CSV_COLUMN_LIMIT; at++) {
        if (!row->in_quotes) {
            if (!array_push(&row->cells, (struct cell){row->cells_text.size, at, at})) {
                row->failed = true;
                return;
            }
            at = skip_blanks(line, size, at, separator);
            row->in_quotes = row->last_was_quoted = at < size && line[at] == '"';
            at += row->in_quotes;
        }
        if (row->in_quotes) {
            at = split_quoted(row, line, size, at, separator);
            if (row->in_quotes)
                return;
        } else {
            const char *end = memchr(line + at, separator, size - at);
            size_t length = end ? (size_t)(end - line) - at : size - at;

            text_append(&row->cells_text, line + at, length);
            at += length;
        }
        end_cell(row, at);
        if (at == size)
            return;
    }
}

/* The separator with which the line is the layout's header, left split in `row`; else 0. */
static char match_header(struct row *row, const char *line, size_t size,
                         const struct csv_layout *layout)
{
    for (const char *separator = SEPARATORS; *separator; separator++) {
        bool matches = memchr(line, *separator, size) != NULL;

        row_clear(row);
        if (matches)
            row_split(row, line, size, *separator);
        for (size_t i = 0; matches && i < COUNT_OF(layout->columns) && layout->columns[i]; i++)
            matches = !row->in_quotes && row_find(row, layout->columns[i]) != CSV_ABSENT;
        if (matches)
            return *separator;
    }
    return 0;
}

bool csv_detect(const char *head, size_t size, const struct csv_layout *layout)
{
    const char *end = head + size;
    struct row row = {0};
    char line_end = input_line_end(head);
    bool found = false;

    if (!strcasestr(head, layout->columns[0]))
        return false;
    if (text_starts_with(head, BOM))
        head += strlen(BOM);
    while (head < end && !found) {
        const char *feed = memchr(head, line_end, (size_t)(end - head));
        size_t length = (size_t)((feed ? feed : end) - head);

        /* A header may be longer than the head: leave out the cell that is cut. */
        if (!feed && size >= INPUT_HEAD_BYTES)
            while (length && !strchr(SEPARATORS, head[length]))
                length--;
        found = match_header(&row, head, length - (length && head[length - 1] == '\r'), layout);
        head = feed ? feed + 1 : end;
    }
    row_free(&row);
    return found;
}

static bool read_line(struct csv *csv)
{
    if (csv->error.kind || input_read_line(csv->input, &csv->line, &csv->error) <= 0)
        return false;
    csv->line_number++;
    return true;
}

struct csv *csv_open(struct input *input, const struct csv_layout *layout, struct error *error)
{
    struct csv *csv = calloc(1, sizeof(*csv));

    if (!csv) {
        error_no_memory(error);
        return NULL;
    }
    csv->input = input;
    csv->layout = layout;
    while (!csv->separator && read_line(csv))
        csv->separator =
            match_header(&csv->header, text_string(&csv->line), csv->line.size, layout);
    if (!csv->separator)
        csv_fail(csv, "no header with the column %s", layout->columns[0]);
    if (csv->header.cells.count > CSV_COLUMN_LIMIT)
        csv_fail(csv, "more than %d columns", CSV_COLUMN_LIMIT);
    if (csv->error.kind) {
        csv_finish(csv, NULL, error);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(layout->columns) && layout->columns[i]; i++)
        if (csv_column(csv, layout->columns[i]) >= csv->least_cells)
            csv->least_cells = csv_column(csv, layout->columns[i]) + 1;
    return csv;
}

int csv_finish(struct csv *csv, struct writer *writer, struct error *error)
{
    int result = 0;

    if (csv->error.kind) {
        result = error_set(error, csv->error.kind, "%s", error_message(&csv->error));
    } else {
        if (csv->cut || csv->unterminated)
            report_last_line(csv->input, writer, !csv->cut);
        if (csv->stray_lines)
            writer_add_caveat(writer, "stray_lines", csv->stray_lines,
                              "Lines with too few cells to be rows were left out; the first is "
                              "line %" PRIu64 ".",
                              csv->first_stray_line);
    }
    row_free(&csv->header);
    row_free(&csv->row);
    text_free(&csv->line);
    text_free(&csv->joined);
    error_clear(&csv->error);
    free(csv);
    return result;
}

void csv_fail(struct csv *csv, const char *format, ...)
{
    va_list arguments;
    char *message;

    if (csv->error.kind)
        return;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0) {
        error_no_memory(&csv->error);
    } else {
        error_set(&csv->error, ERROR_INVALID, "line %" PRIu64 ": %s", csv->line_number, message);
        free(message);
    }
    va_end(arguments);
}

int csv_column_count(const struct csv *csv)
{
    return (int)csv->header.cells.count;
}

const char *csv_column_name(const struct csv *csv, int column)
{
    return row_text(&csv->header, column);
}

int csv_column(const struct csv *csv, const char *name)
{
    return row_find(&csv->header, name);
}

char csv_separator(const struct csv *csv)
{
    return csv->separator;
}

static bool read_row(struct csv *csv)
{
    struct row *row = &csv->row;

    row_clear(row);
    do {
        if (!read_line(csv)) {
            csv->cut |= row->in_quotes;
            return false;
        }
        row_split(row, text_string(&csv->line), csv->line.size, csv->separator);
        if (row->in_quotes && csv->layout->loose_separators) {
            /* Such a writer does not quote, so this was a quotation mark in a name. */
            row_clear(row);
            csv->line.bytes[strcspn(csv->line.bytes, "\"")] = '\'';
            row_split(row, csv->line.bytes, csv->line.size, csv->separator);
            if (row->in_quotes)
                csv_fail(csv, "a quoted cell does not end");
        }
        if (row->failed || row->cells_text.failed)
            error_no_memory(&csv->error);
        if (row->cells_text.size > INPUT_LINE_LIMIT)
            csv_fail(csv, "a row is longer than %zu MiB; is a quote unclosed?",
                     INPUT_LINE_LIMIT >> 20);
        if (row->cells.count > CSV_COLUMN_LIMIT)
            csv_fail(csv, "more than %d cells", CSV_COLUMN_LIMIT);
    } while (row->in_quotes);
    return !csv->error.kind;
}

static bool repeats_header(const struct csv *csv)
{
    for (int column = 0; column < csv->least_cells; column++) {
        const char *text = csv_text(csv, column);

        if (strcmp(text + (text_starts_with(text, BOM) ? strlen(BOM) : 0),
                   csv_column_name(csv, column)) != 0)
            return false;
    }
    return true;
}

bool csv_next(struct csv *csv)
{
    while (read_row(csv)) {
        int cells = csv_cell_count(csv), filled = cells;
        bool ended = input_line_ended(csv->input);

        while (filled && !*csv_text(csv, filled - 1))
            filled--;
        if (!filled || repeats_header(csv) || text_starts_with(csv_text(csv, 0), "==PROF=="))
            continue;
        if (!ended &&
            (input_truncated(csv->input) ||
             cells < (csv->layout->short_rows ? csv->least_cells : csv_column_count(csv)) ||
             (filled < csv->least_cells && !csv->row.last_was_quoted))) {
            csv->cut = true;
        } else if (cells < csv->least_cells || filled == 1) {
            if (!csv->stray_lines++)
                csv->first_stray_line = csv->line_number;
        } else if (filled > csv_column_count(csv) && !csv->layout->loose_separators) {
            csv_fail(csv, "%d cells under a header of %d; a cell that holds '%c' needs quotes",
                     filled, csv_column_count(csv), csv->separator);
        } else {
            csv->unterminated = !ended && filled == cells && !csv->row.last_was_quoted;
            return true;
        }
    }
    return false;
}

uint64_t csv_line(const struct csv *csv)
{
    return csv->line_number;
}

int csv_cell_count(const struct csv *csv)
{
    return (int)csv->row.cells.count;
}

const char *csv_text(const struct csv *csv, int column)
{
    return row_text(&csv->row, column);
}

const char *csv_join(struct csv *csv, int first, int last)
{
    if (first >= last || first < 0 || last >= csv_cell_count(csv))
        return csv_text(csv, first);

    size_t start = csv->row.cells.items[first].raw_start, end = csv->row.cells.items[last].raw_end;

    text_truncate(&csv->joined, 0);
    if (start < end && end <= csv->line.size)
        text_append(&csv->joined, csv->line.bytes + start, end - start);
    return text_string(&csv->joined);
}

/* Called for an ambiguous number: the rest of its row may show the style. */
static void learn_style(struct csv *csv)
{
    for (int column = 0; column < csv_cell_count(csv); column++)
        numeral_learn(&csv->style, csv_text(csv, column));
    /* A file that separates cells with commas does not use them as decimal marks. */
    if (csv->separator == ',' && csv->style.point_votes == csv->style.comma_votes)
        csv->style.point_votes++;
}

static void fail_number(struct csv *csv, int column, enum numeral_status status)
{
    csv_fail(csv, "\"%.60s\" in column %.60s %s", csv_text(csv, column),
             csv_column_name(csv, column), numeral_problem(status));
}

int64_t csv_integer(struct csv *csv, int column)
{
    const char *text = csv_text(csv, column);
    int64_t value = 0;
    enum numeral_status status = numeral_integer(text, &csv->style, &value);

    if (status == NUMERAL_AMBIGUOUS) {
        learn_style(csv);
        status = numeral_integer(text, &csv->style, &value);
    } else if (strpbrk(text, ".,")) {
        numeral_learn(&csv->style, text);
    }
    if (status != NUMERAL_OK)
        fail_number(csv, column, status);
    return value;
}

int64_t csv_integer_or(struct csv *csv, int column, int64_t otherwise)
{
    return *csv_text(csv, column) ? csv_integer(csv, column) : otherwise;
}

bool csv_double(struct csv *csv, int column, double *value)
{
    const char *text = csv_text(csv, column);

    if (numeral_double(text, &csv->style, value) == NUMERAL_AMBIGUOUS)
        learn_style(csv);
    numeral_learn(&csv->style, text);

    enum numeral_status status = numeral_double(text, &csv->style, value);

    if (status == NUMERAL_AMBIGUOUS)
        fail_number(csv, column, status);
    return status == NUMERAL_OK;
}
