#include "profiler/import/reader/tables.h"

#include <sys/stat.h>

#include "profiler/import/reader/btree.h"
#include "profiler/import/reader/sqlite_file.h"
#include "util/intern.h"
#include "util/map.h"

#define MAGIC "SQLite format 3"
#define TABLE_LIMIT 4096
#define ROWS_BETWEEN_REPORTS 4096
/* For progress only: the size of a typical row. */
#define TYPICAL_ROW_BYTES 64

struct tables {
    struct input *input;
    struct sqlite_file file;
    sqlite3_stmt *rows;
    bool walking; /* rows come from `walk` into `values`, and `rows` has not been started */
    struct btree *walk;
    struct btree_value values[BTREE_COLUMN_LIMIT];
    int64_t rows_walked;
    struct intern names, scanned, strings;
    struct map root_by_name, string_by_id, writer_id_by_string;
    struct error error;
    const char *table; /* the one being read */
    uint64_t rows_read, text_bytes;
};

bool tables_detect(const char *head, size_t size)
{
    return size >= sizeof(MAGIC) && memcmp(head, MAGIC, sizeof(MAGIC)) == 0;
}

void tables_fail(struct tables *tables, const char *message)
{
    if (!tables->error.kind)
        error_set(&tables->error, ERROR_INVALID, "%s", message);
}

static void fail_in_table(struct tables *tables, const char *reason)
{
    if (!tables->error.kind)
        error_set(&tables->error, ERROR_INVALID, "table %.80s: %s%s", tables->table, reason,
                  tables->file.cut ? " (the file is cut short)" : "");
}

static void check_memory(struct tables *tables, bool allocated)
{
    if (!allocated)
        error_no_memory(&tables->error);
}

static bool log_is_beside(const struct input *input)
{
    char *path = text_format("%s-wal", input_path(input));
    struct stat status;
    bool found = path && stat(path, &status) == 0 && status.st_size > 0;

    free(path);
    return found;
}

static void stop(struct tables *tables)
{
    sqlite3_finalize(tables->rows);
    btree_close(tables->walk);
    tables->rows = NULL;
    tables->walk = NULL;
    tables->walking = false;
}

static void start(struct tables *tables, const char *table, const char *sql)
{
    stop(tables);
    tables->table = table;
    check_memory(tables, sql != NULL);
    if (!tables->error.kind &&
        sqlite3_prepare_v2(tables->file.database, sql, -1, &tables->rows, NULL))
        fail_in_table(tables, sqlite3_errmsg(tables->file.database));
}

struct tables *tables_open(struct input *input, struct error *error)
{
    struct tables *tables = calloc(1, sizeof(*tables));

    if (!tables) {
        error_no_memory(error);
        return NULL;
    }
    tables->input = input;
    if (sqlite_file_open(&tables->file, input, &tables->error) == 0) {
        /* A virtual table has no root page. */
        start(tables, "sqlite_master",
              "SELECT name, rootpage FROM sqlite_master WHERE type = 'table' AND rootpage > 0");
    }
    while (tables_next(tables)) {
        const char *name = tables_text(tables, 0);
        uint32_t id = intern_add(&tables->names, name, strlen(name));

        check_memory(tables,
                     id && map_put(&tables->root_by_name, id, (uint64_t)tables_integer(tables, 1)));
        if (intern_count(&tables->names) > TABLE_LIMIT)
            tables_fail(tables, "the database has more than 4096 tables");
    }
    if (!tables->error.kind)
        return tables;
    tables_finish(tables, NULL, error);
    return NULL;
}

int tables_finish(struct tables *tables, struct writer *writer, struct error *error)
{
    int result = 0;

    if (tables->error.kind) {
        result = error_set(error, tables->error.kind, "%s", error_message(&tables->error));
    } else {
        if (tables->file.cut)
            input_report_cut(tables->input, writer);
        if (tables->file.has_log && log_is_beside(tables->input))
            writer_add_caveat(writer, "unmerged_log", 1,
                              "Rows in the -wal file beside the database were not read. Run "
                              "`sqlite3 FILE 'PRAGMA wal_checkpoint'` and import it again.");
    }
    stop(tables);
    sqlite_file_close(&tables->file);
    intern_free(&tables->names);
    intern_free(&tables->scanned);
    intern_free(&tables->strings);
    map_free(&tables->string_by_id);
    map_free(&tables->writer_id_by_string);
    map_free(&tables->root_by_name);
    error_clear(&tables->error);
    free(tables);
    return result;
}

const char *tables_name(const struct tables *tables, size_t index)
{
    return index < intern_count(&tables->names) ? intern_bytes(&tables->names, (uint32_t)index + 1)
                                                : NULL;
}

/* The reader's own copy of the name, or NULL. */
static const char *find_table(const struct tables *tables, const char *table)
{
    uint32_t id = intern_find(&tables->names, table, strlen(table));

    return id ? intern_bytes(&tables->names, id) : NULL;
}

bool tables_have(const struct tables *tables, const char *table)
{
    return find_table(tables, table) != NULL;
}

bool tables_scanned(const struct tables *tables, const char *table)
{
    return intern_find(&tables->scanned, table, strlen(table)) != 0;
}

bool tables_have_column(struct tables *tables, const char *table, const char *column)
{
    /* table_info leaves out generated columns. */
    char *sql = sqlite3_mprintf("PRAGMA table_info(%Q)", table);
    sqlite3_stmt *columns = NULL;
    bool found = false;

    /* The first call fails for a view, whatever sqlite_master says of it. */
    if (sql && sqlite3_table_column_metadata(tables->file.database, NULL, table, column, NULL, NULL,
                                             NULL, NULL, NULL) == SQLITE_OK)
        sqlite3_prepare_v2(tables->file.database, sql, -1, &columns, NULL);
    while (columns && !found && sqlite3_step(columns) == SQLITE_ROW)
        found = sqlite3_stricmp((const char *)sqlite3_column_text(columns, 1), column) == 0;
    sqlite3_finalize(columns);
    sqlite3_free(sql);
    return found;
}

/* Where a column goes among the scan's values; NULL if the scan does not ask for it. */
static struct btree_value *value_named(struct tables *tables, const char *name)
{
    for (int i = 0; i < sqlite3_column_count(tables->rows); i++)
        if (sqlite3_stricmp(sqlite3_column_name(tables->rows, i), name) == 0)
            return &tables->values[i];
    return NULL;
}

/* Only without keys and generated columns does a row hold just the declared columns, in order. */
static void start_walk(struct tables *tables)
{
    enum {
        NAME = 1,
        KEY = 5,
        HIDDEN
    };
    struct btree_value *targets[BTREE_COLUMN_LIMIT];
    char *sql = sqlite3_mprintf("PRAGMA table_xinfo(%Q)", tables->table);
    uint64_t root = map_get(&tables->root_by_name,
                            intern_find(&tables->names, tables->table, strlen(tables->table)));
    sqlite3_stmt *columns = NULL;
    size_t count = 0;
    int status = SQLITE_ERROR;

    if (sql && sqlite3_column_count(tables->rows) <= BTREE_COLUMN_LIMIT)
        sqlite3_prepare_v2(tables->file.database, sql, -1, &columns, NULL);
    while (columns && (status = sqlite3_step(columns)) == SQLITE_ROW &&
           count < BTREE_COLUMN_LIMIT && !sqlite3_column_int(columns, KEY) &&
           !sqlite3_column_int(columns, HIDDEN))
        targets[count++] = value_named(tables, (const char *)sqlite3_column_text(columns, NAME));
    memset(tables->values, 0, sizeof(tables->values));
    tables->rows_walked = 0;
    if (status == SQLITE_DONE && root <= UINT32_MAX)
        tables->walk = btree_open(tables->file.descriptor, (uint32_t)root, targets, count);
    tables->walking = tables->walk != NULL;
    sqlite3_finalize(columns);
    sqlite3_free(sql);
}

void tables_scan(struct tables *tables, const char *table, const char *columns)
{
    stop(tables);
    tables->table = table = find_table(tables, table);
    if (!table || tables->error.kind)
        return;
    check_memory(tables, intern_add(&tables->scanned, table, strlen(table)));

    sqlite3_str *sql = sqlite3_str_new(NULL);
    char *list = strdup(columns), *rest = list;

    check_memory(tables, list != NULL);
    sqlite3_str_appendall(sql, "SELECT ");
    for (char *column; (column = strsep(&rest, " "));) {
        bool optional = text_ends_with(column, "?");

        column[strcspn(column, "?")] = '\0';
        if (tables_have_column(tables, table, column))
            sqlite3_str_appendf(sql, "\"%w\"", column);
        else if (optional)
            sqlite3_str_appendf(sql, "NULL AS \"absent %w\"", column);
        else if (!tables->error.kind)
            error_set(&tables->error, ERROR_INVALID, "table %.80s has no stored column %s", table,
                      column);
        sqlite3_str_appendall(sql, rest ? ", " : "");
    }
    sqlite3_str_appendf(sql, " FROM \"%w\" NOT INDEXED LIMIT -1 OFFSET ?", table);

    char *text = sqlite3_str_finish(sql);

    start(tables, table, text);
    if (tables->rows) {
        sqlite3_bind_int64(tables->rows, 1, 0);
        start_walk(tables);
    }
    sqlite3_free(text);
    free(list);
}

static bool step_statement(struct tables *tables)
{
    int status = sqlite3_step(tables->rows);

    if (status == SQLITE_TOOBIG)
        fail_in_table(tables, "a value is longer than the limit of 16 MiB");
    else if (status != SQLITE_ROW && status != SQLITE_DONE &&
             !(status == SQLITE_CORRUPT && tables->file.cut))
        fail_in_table(tables, sqlite3_errmsg(tables->file.database));
    return status == SQLITE_ROW;
}

/* SQLite reads the rest of the table, from the row that the walk has reached. */
static bool hand_over(struct tables *tables)
{
    tables->walking = false;
    sqlite3_bind_int64(tables->rows, 1, tables->rows_walked - 1);
    return step_statement(tables);
}

static bool step(struct tables *tables)
{
    if (!tables->walking)
        return step_statement(tables);

    enum btree_step result = btree_next(tables->walk);

    tables->rows_walked++;
    return result == BTREE_GAVE_UP ? hand_over(tables) : result == BTREE_ROW;
}

bool tables_next(struct tables *tables)
{
    if (!tables->rows || tables->error.kind)
        return false;
    if (!step(tables)) {
        stop(tables);
        return false;
    }
    /* Pages that are linked many times over, or a long default value, multiply a small file. */
    if (++tables->rows_read > tables->file.bytes || tables->text_bytes / 8 > tables->file.bytes)
        fail_in_table(tables, "it yields more data than the file can hold");
    else if (tables->rows_read % ROWS_BETWEEN_REPORTS == 0) {
        uint64_t done = tables->rows_read * TYPICAL_ROW_BYTES;

        input_progress(tables->input, done < tables->file.bytes ? done : tables->file.bytes,
                       tables->file.bytes, &tables->error);
    }
    return !tables->error.kind;
}

uint64_t tables_count(struct tables *tables, const char *table)
{
    uint64_t count = 0;

    for (tables_scan(tables, table, "start?"); tables_next(tables);)
        count++;
    return count;
}

/* Whether the walk has the column as `type` or NULL. Any conversion is left to SQLite. */
static inline bool walked_as(const struct tables *tables, int column, enum btree_type type)
{
    return tables->walking && (tables->values[column].type & ~type) == BTREE_NULL;
}

/* The statement, standing on the current row. */
__attribute__((noinline)) static sqlite3_stmt *current_row(struct tables *tables)
{
    if (tables->walking && !hand_over(tables))
        fail_in_table(tables, "it is damaged, or changed while it was read");
    return tables->rows;
}

bool tables_is_null(struct tables *tables, int column)
{
    if (tables->walking)
        return tables->values[column].type == BTREE_NULL;
    return sqlite3_column_type(tables->rows, column) == SQLITE_NULL;
}

int64_t tables_integer(struct tables *tables, int column)
{
    if (walked_as(tables, column, BTREE_INTEGER))
        return tables->values[column].integer;
    return sqlite3_column_int64(current_row(tables), column);
}

double tables_double(struct tables *tables, int column)
{
    if (walked_as(tables, column, BTREE_INTEGER))
        return (double)tables->values[column].integer;
    return sqlite3_column_double(current_row(tables), column);
}

const char *tables_text(struct tables *tables, int column)
{
    if (walked_as(tables, column, BTREE_TEXT)) {
        const struct btree_value *value = &tables->values[column];

        if (value->type == BTREE_NULL)
            return "";
        tables->text_bytes += value->size;
        return value->text;
    }

    const char *text = (const char *)sqlite3_column_text(current_row(tables), column);

    tables->text_bytes += (uint64_t)sqlite3_column_bytes(tables->rows, column);
    return text ? text : "";
}

void tables_load_strings(struct tables *tables, const char *table, const char *columns)
{
    map_free(&tables->string_by_id);
    for (tables_scan(tables, table, columns); tables_next(tables);) {
        const char *text = tables_text(tables, 1);
        uint32_t string = intern_add(&tables->strings, text, strlen(text));

        check_memory(tables, string && map_put(&tables->string_by_id,
                                               (uint64_t)tables_integer(tables, 0), string));
    }
}

static uint32_t string_in(struct tables *tables, int column)
{
    if (tables_is_null(tables, column))
        return 0;
    return (uint32_t)map_get(&tables->string_by_id, (uint64_t)tables_integer(tables, column));
}

const char *tables_string(struct tables *tables, int column)
{
    return intern_bytes(&tables->strings, string_in(tables, column));
}

string_id tables_string_id(struct tables *tables, int column, struct writer *writer)
{
    uint32_t string = string_in(tables, column);
    uint64_t *id = map_slot(&tables->writer_id_by_string, string);

    check_memory(tables, id != NULL);
    if (id && !*id)
        *id = writer_cstring(writer, intern_bytes(&tables->strings, string));
    return id ? (string_id)*id : 0;
}
