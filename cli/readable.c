#include "cli/readable.h"

#include <math.h>

#include "cli/terminal.h"
#include "util/array.h"

#define WIDEST_CELL 26   /* anything wider goes last in its row, or under it */
#define WIDEST_TABLE 110 /* without that last cell */

struct column {
    const char *key;
    size_t width;
    bool numeric, nested;
};

typedef ARRAY_OF(struct column) columns;

static void object_append(struct text *page, const json_t *object, size_t indent);

static void scaled_append(struct text *page, double value, double step, const char *const *units)
{
    size_t unit = 0;

    for (; fabs(value) >= step && units[unit + 1]; unit++)
        value /= step;
    text_printf(page, "%.*f %s", !unit ? 0 : fabs(value) < 100 ? 2 : 1, value, units[unit]);
}

static void number_append(struct text *page, const char *key, const json_t *number)
{
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    double value = json_number_value(number);

    /* A point in time keeps its digits: neighbours differ only in the last ones. */
    if (strcmp(key, "start_ns") == 0 || strcmp(key, "end_ns") == 0 || strcmp(key, "time_ns") == 0)
        text_printf(page, "%.3f ms", value / 1e6);
    else if (text_ends_with(key, "_ns") || strstr(key, "_ns_"))
        scaled_append(page, value, 1000, times);
    else if (text_ends_with(key, "bytes"))
        scaled_append(page, value, 1024, sizes);
    else if (json_is_integer(number) && !strstr(key, "_pct"))
        text_printf(page, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else
        text_printf(page, "%.10g%s", value, strstr(key, "_pct") ? "%" : "");
}

static bool value_is_flat(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_is_object(json_array_get(value, i)) || json_is_array(json_array_get(value, i)))
            return false;
    return !json_is_object(value);
}

/* A scalar, or a list of them. */
static void flat_append(struct text *page, const char *key, const json_t *value)
{
    if (json_is_string(value))
        terminal_escape(page, json_string_value(value));
    else if (json_is_number(value))
        number_append(page, key, value);
    else if (json_is_boolean(value))
        text_printf(page, "%s", json_is_true(value) ? "yes" : "no");
    else if (json_array_size(value) == 0)
        text_printf(page, "%s", json_is_array(value) ? "none" : "-");
    for (size_t i = 0; i < json_array_size(value); i++) {
        text_printf(page, "%s", !i ? "" : strcmp(key, "path") == 0 ? " > " : ", ");
        flat_append(page, key, json_array_get(value, i));
    }
}

/* The key in words, without the unit that its value shows. */
static void label_append(struct text *page, const char *key)
{
    size_t start = page->size;
    char *unit;

    terminal_escape(page, key);
    if (page->failed || page->size == start)
        return;
    if (text_ends_with(key, "_ns"))
        text_truncate(page, page->size - strlen("_ns"));
    else if (text_ends_with(key, "_pct"))
        text_truncate(page, page->size - strlen("_pct"));
    for (unit = page->bytes + start; (unit = strchr(unit, '_'));)
        *unit = ' ';
}

static size_t label_width(const char *key)
{
    struct text label = {0};
    size_t width;

    label_append(&label, key);
    width = terminal_column(&label);
    text_free(&label);
    return width;
}

static size_t flat_width(const char *key, const json_t *value)
{
    struct text cell = {0};
    size_t width;

    flat_append(&cell, key, value);
    width = terminal_column(&cell);
    text_free(&cell);
    return width;
}

static void flat_wrap(struct text *page, const char *key, const json_t *value, size_t indent)
{
    struct text words = {0};

    flat_append(&words, key, value);
    terminal_wrap(page, text_string(&words), indent);
    text_free(&words);
}

static bool columns_measure(columns *list, const json_t *rows)
{
    const char *key;
    json_t *value;

    for (size_t row = 0; row < json_array_size(rows); row++) {
        json_object_foreach (json_array_get(rows, row), key, value) {
            size_t at = 0, width;

            while (at < list->count && strcmp(list->items[at].key, key) != 0)
                at++;
            if (at == list->count &&
                !array_push(list, (struct column){.key = key, .width = label_width(key)}))
                return false;
            list->items[at].nested |= !value_is_flat(value);
            list->items[at].numeric |= json_is_number(value);
            width = value_is_flat(value) ? flat_width(key, value) : 0;
            if (width > list->items[at].width)
                list->items[at].width = width;
        }
    }
    return true;
}

static bool column_is_cell(const struct column *column)
{
    return !column->nested && column->width <= WIDEST_CELL;
}

static void field_append(struct text *page, const char *key, const json_t *value, size_t indent,
                         size_t label_room);

static void cell_append(struct text *page, const json_t *row, const char *key)
{
    if (row)
        flat_append(page, key, json_object_get(row, key));
    else
        label_append(page, key);
}

/* One line of a table: the header if `row` is NULL. */
static void line_append(struct text *page, const columns *list, const struct column *last,
                        const json_t *row, size_t indent)
{
    for (const struct column *column = list->items; column < list->items + list->count; column++) {
        const json_t *value = json_object_get(row, column->key);
        size_t width;

        if (!column_is_cell(column))
            continue;
        width = row ? flat_width(column->key, value) : label_width(column->key);
        terminal_pad(page, indent + (column->numeric ? column->width - width : 0));
        cell_append(page, row, column->key);
        indent += column->width + 2;
    }
    if (last) {
        terminal_pad(page, indent);
        cell_append(page, row, last->key);
    }
    text_append(page, "\n", 1);
}

static void table_append(struct text *page, const columns *list, const json_t *rows, size_t indent)
{
    const struct column *last = NULL;

    for (size_t i = 0; i < list->count && !last; i++)
        if (!column_is_cell(&list->items[i]) && !list->items[i].nested &&
            json_object_get(json_array_get(rows, 0), list->items[i].key))
            last = &list->items[i];
    line_append(page, list, last, NULL, indent);
    for (size_t at = 0; at < json_array_size(rows); at++) {
        const json_t *row = json_array_get(rows, at);

        line_append(page, list, last, row, indent);
        for (const struct column *each = list->items; each < list->items + list->count; each++)
            if (!column_is_cell(each) && each != last && json_object_get(row, each->key))
                field_append(page, each->key, json_object_get(row, each->key), indent + 4, 0);
    }
}

/* Whether rows are better as a table than one after another. */
static bool table_suits(const columns *list, const json_t *rows)
{
    size_t width = 0, cells = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (column_is_cell(&list->items[i])) {
            width += list->items[i].width + 2;
            cells++;
        }
    }
    if (json_array_size(rows) == 1)
        return cells == list->count && width <= TERMINAL_WIDTH;
    return cells > 0 && width <= WIDEST_TABLE + 4 * json_array_size(rows) &&
           (list->count - cells <= 2 || cells > 2);
}

static void list_append(struct text *page, const json_t *rows, size_t indent)
{
    columns list = {0};
    bool objects = true;

    for (size_t i = 0; i < json_array_size(rows); i++)
        objects &= json_is_object(json_array_get(rows, i));
    if (objects && columns_measure(&list, rows) && table_suits(&list, rows)) {
        table_append(page, &list, rows, indent);
        array_free(&list);
        return;
    }
    array_free(&list);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *item = json_array_get(rows, i);

        terminal_pad(page, indent);
        text_append(page, "- ", 2);
        if (json_object_size(item))
            object_append(page, item, indent + 2);
        else if (json_is_array(item) && !value_is_flat(item))
            list_append(page, item, indent + 2);
        else
            flat_wrap(page, "", item, indent + 2);
    }
}

static bool list_is_sentences(const char *key, const json_t *value)
{
    return json_is_string(json_array_get(value, 0)) && strcmp(key, "path") != 0 &&
           flat_width(key, value) > TERMINAL_WIDTH / 2;
}

static void field_append(struct text *page, const char *key, const json_t *value, size_t indent,
                         size_t label_room)
{
    terminal_pad(page, indent);
    label_append(page, key);
    if (value_is_flat(value) && !list_is_sentences(key, value)) {
        text_append(page, ": ", 2);
        terminal_pad(page, indent + label_room + 2);
        flat_wrap(page, key, value, terminal_column(page));
        return;
    }
    text_append(page, ":\n", 2);
    if (json_is_object(value))
        object_append(page, value, indent + 2);
    else
        list_append(page, value, indent + 2);
}

/* Caveats come last, and a count of rows says nothing if all of them are shown. */
static bool field_is_hidden(const json_t *result, const char *key)
{
    return strcmp(key, "caveats") == 0 ||
           (strcmp(key, "rows_total") == 0 && !json_object_get(result, "left_out"));
}

static void object_append(struct text *page, const json_t *object, size_t indent)
{
    size_t label_room = 0;
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value)
        if (value_is_flat(value) && label_width(key) > label_room)
            label_room = label_width(key);
    json_object_foreach ((json_t *)object, key, value)
        if (indent > 0 || !field_is_hidden(object, key))
            field_append(page, key, value, indent, label_room);
}

void readable_append(struct text *page, const json_t *result)
{
    const json_t *caveats = json_object_get(result, "caveats");

    object_append(page, result, 0);
    for (size_t i = 0; i < json_array_size(caveats); i++) {
        const json_t *caveat = json_array_get(caveats, i);
        const json_t *message = json_object_get(caveat, "message");

        text_printf(page, "caveat: ");
        flat_wrap(page, "", message ? message : caveat, terminal_column(page));
    }
}
