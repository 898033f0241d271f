#include "queries/sql/select.h"

#include <math.h>

#include "queries/sql/sandbox.h"
#include "util/utf8.h"

/* A JavaScript client would round a larger integer. */
#define LARGEST_EXACT (INT64_C(1) << 53)
#define LONGEST_COLUMN_NAME 60

struct reader {
    struct query query;
    const struct select_request *request;
    struct sandbox sandbox;
    sqlite3_stmt *statement;
    json_t *columns;
    bool cut_text;
};

static json_t *text_value(const char *bytes, size_t size, size_t longest)
{
    struct text repaired = {0};
    json_t *value;

    utf8_append_repaired(&repaired, bytes ? bytes : "", size);
    value = repaired.failed ? NULL : shortened(text_string(&repaired), longest);
    text_free(&repaired);
    return value;
}

static json_t *cell_value(struct reader *reader, int column)
{
    sqlite3_stmt *statement = reader->statement;
    int type = sqlite3_column_type(statement, column);
    int64_t integer = type == SQLITE_INTEGER ? sqlite3_column_int64(statement, column) : 0;
    const char *text;

    if (type == SQLITE_NULL)
        return json_null();
    if (type == SQLITE_INTEGER && integer < LARGEST_EXACT && integer > -LARGEST_EXACT)
        return json_integer(integer);
    if (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(statement, column)))
        return json_real(sqlite3_column_double(statement, column));
    if (type == SQLITE_BLOB)
        return json_sprintf("(a blob of %d bytes)", sqlite3_column_bytes(statement, column));
    text = (const char *)sqlite3_column_text(statement, column);
    reader->cut_text |= text && strlen(text) > reader->request->longest_text;
    return text_value(text, text ? strlen(text) : 0, reader->request->longest_text);
}

/* Rows are objects, so a name that repeats gets its position added. */
static void columns_name(struct reader *reader)
{
    struct query *query = &reader->query;
    json_t *taken = json_object();

    reader->columns = query_child(query, query->result, "columns", json_array());
    for (int i = 0; i < sqlite3_column_count(reader->statement) && !query->failed; i++) {
        const char *given = sqlite3_column_name(reader->statement, i);
        json_t *name = text_value(given, given ? strlen(given) : 0, LONGEST_COLUMN_NAME);

        while (name && json_object_get(taken, json_string_value(name))) {
            json_t *numbered = json_sprintf("%s:%d", json_string_value(name), i + 1);

            json_decref(name);
            name = numbered;
        }
        query_set(query, taken, json_string_value(name), json_null());
        query_append(query, reader->columns, name);
    }
    json_decref(taken);
}

static bool row_next(struct reader *reader)
{
    int status = reader->query.failed ? SQLITE_DONE : sqlite3_step(reader->statement);

    if (status != SQLITE_ROW && status != SQLITE_DONE)
        query_ok(&reader->query,
                 sandbox_explain(&reader->sandbox, reader->request->sql, reader->query.error));
    return status == SQLITE_ROW;
}

/* Unlike query_page(), it never counts the rows that it leaves out: there may be no end to them. */
static void rows_read(struct reader *reader)
{
    struct query *query = &reader->query;
    json_t *rows = query_child(query, query->result, "rows", json_array());
    size_t size = query_size(query), first, next = 0;
    bool more;

    if (!query_read_cursor(query, SIZE_MAX, &first))
        return;
    for (; (more = row_next(reader)) && (int64_t)json_array_size(rows) < query->scope.limit;
         next++) {
        json_t *row = next < first ? NULL : query_child(query, rows, NULL, json_object());

        for (size_t i = 0; row && i < json_array_size(reader->columns); i++)
            query_set(query, row, json_string_value(json_array_get(reader->columns, i)),
                      cell_value(reader, (int)i));
        size += row ? result_size(row) + 1 : 0;
        if (size > query_budget(query) && next > first) {
            json_array_remove(rows, next - first);
            break;
        }
    }
    if (more) {
        query_printf(query, query->result, "left_out",
                     "There are more rows: aggregate them, or pass next_cursor as cursor.");
        query_printf(query, query->result, "next_cursor", "%zu", next);
    }
    if (reader->cut_text)
        query_caveat(query, "text_shortened",
                     "Text over %zu bytes lost its middle. Raise max_text, or select "
                     "kernel_id(name) to tell kernels apart.",
                     reader->request->longest_text);
}

json_t *query_sql(struct profile *profile, const struct scope *scope,
                  const struct select_request *request, struct error *error)
{
    struct reader reader = {.request = request};

    if (query_begin(&reader.query, profile, scope, 0, error) == 0 &&
        query_ok(&reader.query, sandbox_open(&reader.sandbox, profile, request->time_limit_ns,
                                             request->progress, error))) {
        reader.statement = sandbox_prepare(&reader.sandbox, request->sql, error);
        if (query_ok(&reader.query, reader.statement ? 0 : -1)) {
            columns_name(&reader);
            rows_read(&reader);
        }
    }
    sqlite3_finalize(reader.statement);
    sandbox_close(&reader.sandbox);
    return query_finish(&reader.query);
}
