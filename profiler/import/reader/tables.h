/*
 * Reads an untrusted SQLite file, one plain table at a time. Nothing that the file defines ever
 * runs: views, triggers, virtual tables and generated columns count as absent. There are no joins,
 * and the rows read are bounded by the file's size. A file cut short yields the rows before the
 * cut.
 *
 * Failures stick: after one, tables_next() is false and tables_finish() reports it.
 */
#pragma once

#include "profiler/import/input.h"

struct tables;

bool tables_detect(const char *head, size_t size);
struct tables *tables_open(struct input *input, struct error *error);
/* Adds caveats for a cut or an unmerged log, or reports the failure; then frees the reader. */
int tables_finish(struct tables *tables, struct writer *writer, struct error *error);

/* The names of the tables, then NULL. */
const char *tables_name(const struct tables *tables, size_t index);
bool tables_have(const struct tables *tables, const char *table);
bool tables_have_column(struct tables *tables, const char *table, const char *column);
/* Whether tables_scan() has been called for it. */
bool tables_scanned(const struct tables *tables, const char *table);
uint64_t tables_count(struct tables *tables, const char *table);

/*
 * Starts on a table's rows; an absent table has none. `columns` are names with spaces between. One
 * that ends in '?' reads as NULL if it is absent; any other absent column is a failure.
 */
void tables_scan(struct tables *tables, const char *table, const char *columns);
bool tables_next(struct tables *tables);
bool tables_is_null(struct tables *tables, int column);
/* NULL reads as 0 or "". The text lasts until tables_next(). */
int64_t tables_integer(struct tables *tables, int column);
double tables_double(struct tables *tables, int column);
const char *tables_text(struct tables *tables, int column);

/* Keeps a table of (id, text) for tables_string(), in place of any earlier one. */
void tables_load_strings(struct tables *tables, const char *table, const char *columns);
/* The text whose id is in the column; "" if there is none. */
const char *tables_string(struct tables *tables, int column);
/* The same text as the writer's id. Only strings that are asked for enter the profile. */
string_id tables_string_id(struct tables *tables, int column, struct writer *writer);

void tables_fail(struct tables *tables, const char *message);
