/*
 * Thin helpers over SQLite. A statement remembers its first failure, so a loop needs one check:
 *
 *     struct sql rows;
 *
 *     sql_prepare(&rows, db, "SELECT text FROM string WHERE id > ?");
 *     sql_bind_int(&rows, 10);
 *     while (sql_step(&rows))
 *         puts(sql_text(&rows, 0));
 *     return sql_finish(&rows, error);
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

struct sql {
    sqlite3_stmt *statement;
    int bound; /* parameters bound since the last reset */
    struct error failure;
};

/* Runs one or more statements that take no parameters. */
int sql_execute(sqlite3 *db, const char *script, struct error *error);
/* The first column of a query's first row; 0 if there is no row. */
int sql_query_int(sqlite3 *db, const char *query, int64_t *value, struct error *error);

/* Initialises `sql`. Always pair it with sql_finish(). */
void sql_prepare(struct sql *sql, sqlite3 *db, const char *text);
/* Frees the statement and reports its first failure. Accepts a zeroed or finished one. */
int sql_finish(struct sql *sql, struct error *error);

/* Each binds the next parameter. Text and blobs must last until the statement has run. */
void sql_bind_int(struct sql *sql, int64_t value);
void sql_bind_ints(struct sql *sql, const int64_t *values, size_t count);
void sql_bind_double(struct sql *sql, double value);
void sql_bind_text(struct sql *sql, const char *text); /* NULL binds NULL */
void sql_bind_blob(struct sql *sql, const void *bytes, size_t size);
/* Binds each argument as an integer. */
#define sql_bind_all(sql, ...)                                                                     \
    sql_bind_ints(sql, (const int64_t[]){__VA_ARGS__},                                             \
                  sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* True if there is another row. After the last, the statement is ready to be bound again. */
bool sql_step(struct sql *sql);
/* Runs a statement whose rows are not wanted, and readies it to be bound again. */
void sql_run(struct sql *sql);
/* Abandons the remaining rows. */
void sql_reset(struct sql *sql);

/* Columns of the current row, from 0. Text and blobs last until the next step. */
int64_t sql_int(const struct sql *sql, int column);
double sql_double(const struct sql *sql, int column);
const char *sql_text(const struct sql *sql, int column); /* "" for NULL */
const void *sql_blob(const struct sql *sql, int column, size_t *size);
bool sql_is_null(const struct sql *sql, int column);
