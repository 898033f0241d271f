#include "store/sql.h"

static int error_from_database(sqlite3 *db, struct error *error)
{
    bool interrupted = sqlite3_errcode(db) == SQLITE_INTERRUPT;

    return error_set(error, interrupted ? ERROR_CANCELLED : ERROR_SYSTEM, "SQLite: %s",
                     sqlite3_errmsg(db));
}

static bool sql_usable(const struct sql *sql)
{
    return sql->statement && sql->failure.kind == ERROR_NONE;
}

static void sql_check(struct sql *sql, int status)
{
    if (status != SQLITE_OK)
        error_from_database(sqlite3_db_handle(sql->statement), &sql->failure);
}

int sql_execute(sqlite3 *db, const char *script, struct error *error)
{
    if (sqlite3_exec(db, script, NULL, NULL, NULL) != SQLITE_OK)
        return error_from_database(db, error);
    return 0;
}

int sql_query_int(sqlite3 *db, const char *query, int64_t *value, struct error *error)
{
    struct sql row;

    sql_prepare(&row, db, query);
    *value = sql_step(&row) ? sql_int(&row, 0) : 0;
    return sql_finish(&row, error);
}

void sql_prepare(struct sql *sql, sqlite3 *db, const char *text)
{
    *sql = (struct sql){0};
    if (!text)
        error_no_memory(&sql->failure);
    else if (sqlite3_prepare_v2(db, text, -1, &sql->statement, NULL) != SQLITE_OK)
        error_from_database(db, &sql->failure);
}

int sql_finish(struct sql *sql, struct error *error)
{
    int result = 0;

    if (sql->failure.kind != ERROR_NONE)
        result = error_set(error, sql->failure.kind, "%s", error_message(&sql->failure));
    sqlite3_finalize(sql->statement);
    error_clear(&sql->failure);
    *sql = (struct sql){0};
    return result;
}

void sql_bind_int(struct sql *sql, int64_t value)
{
    if (sql_usable(sql))
        sql_check(sql, sqlite3_bind_int64(sql->statement, ++sql->bound, value));
}

void sql_bind_ints(struct sql *sql, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sql_bind_int(sql, values[i]);
}

void sql_bind_double(struct sql *sql, double value)
{
    if (sql_usable(sql))
        sql_check(sql, sqlite3_bind_double(sql->statement, ++sql->bound, value));
}

void sql_bind_text(struct sql *sql, const char *text)
{
    if (sql_usable(sql))
        sql_check(sql, sqlite3_bind_text(sql->statement, ++sql->bound, text, -1, SQLITE_STATIC));
}

void sql_bind_blob(struct sql *sql, const void *bytes, size_t size)
{
    if (sql_usable(sql))
        sql_check(sql, sqlite3_bind_blob64(sql->statement, ++sql->bound, size ? bytes : "", size,
                                           SQLITE_STATIC));
}

bool sql_step(struct sql *sql)
{
    int status;

    if (!sql_usable(sql))
        return false;
    status = sqlite3_step(sql->statement);
    if (status == SQLITE_ROW)
        return true;
    sql_check(sql, status == SQLITE_DONE ? SQLITE_OK : status);
    sql_reset(sql);
    return false;
}

void sql_run(struct sql *sql)
{
    while (sql_step(sql))
        continue;
}

void sql_reset(struct sql *sql)
{
    sqlite3_reset(sql->statement);
    sql->bound = 0;
}

int64_t sql_int(const struct sql *sql, int column)
{
    return sqlite3_column_int64(sql->statement, column);
}

double sql_double(const struct sql *sql, int column)
{
    return sqlite3_column_double(sql->statement, column);
}

const char *sql_text(const struct sql *sql, int column)
{
    const unsigned char *text = sqlite3_column_text(sql->statement, column);

    return text ? (const char *)text : "";
}

const void *sql_blob(const struct sql *sql, int column, size_t *size)
{
    const void *bytes = sqlite3_column_blob(sql->statement, column);

    *size = (size_t)sqlite3_column_bytes(sql->statement, column);
    return bytes;
}

bool sql_is_null(const struct sql *sql, int column)
{
    return sqlite3_column_type(sql->statement, column) == SQLITE_NULL;
}
