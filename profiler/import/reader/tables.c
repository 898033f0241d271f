#include "profiler/import/reader/tables.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/intern.h"
#include "util/map.h"

#define MAGIC "SQLite format 3"
#define HEADER_BYTES 100
#define PAGE_SIZE_AT 16
#define WRITE_VERSION_AT 18
#define PAGE_COUNT_AT 28
#define PADDING_LIMIT 100 /* times the size of a file that was cut */
#define TABLE_LIMIT 4096
#define ROWS_BETWEEN_REPORTS 4096
/* For progress only: the size of a typical row. */
#define TYPICAL_ROW_BYTES 64

struct tables {
    struct input *input;
    sqlite3 *database;
    sqlite3_stmt *rows;
    struct intern names, scanned, strings;
    struct map string_by_id, writer_id_by_string;
    struct error error;
    const char *table; /* the one being read */
    uint64_t file_bytes, rows_read, text_bytes;
    bool cut, has_log;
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
                  tables->cut ? " (the file is cut short)" : "");
}

static void check_memory(struct tables *tables, bool allocated)
{
    if (!allocated)
        error_no_memory(&tables->error);
}

/*
 * SQLite refuses a file that is shorter than its header says, or whose schema names a page past
 * its end. So our copy is trimmed to whole pages and then extended with a hole, which reads as
 * damage only where a scan reaches it. It also loses its log mode, which needs a writable folder.
 */
static int prepare_copy(struct tables *tables, const char *path, struct error *error)
{
    uint8_t header[HEADER_BYTES];
    struct stat status;
    int result = -1, file = open(path, O_RDWR | O_CLOEXEC);

    if (file < 0 || fstat(file, &status) < 0) {
        error_errno(error, "cannot open the scratch copy");
        goto done;
    }
    if (pread(file, header, sizeof(header), 0) != sizeof(header)) {
        error_set(error, ERROR_INVALID, "the file is cut short inside its SQLite header");
        goto done;
    }

    uint64_t page = (uint64_t)header[PAGE_SIZE_AT] << 8 | header[PAGE_SIZE_AT + 1];
    uint64_t stated = 0;

    page = page > 1 ? page : 65536;
    for (int i = 0; i < 4; i++)
        stated = stated << 8 | header[PAGE_COUNT_AT + i];
    tables->file_bytes = (uint64_t)status.st_size;

    uint64_t pages = tables->file_bytes / page;
    uint64_t padded = stated < pages                   ? pages
                      : stated / PADDING_LIMIT < pages ? stated
                                                       : pages * PADDING_LIMIT;

    tables->cut = pages < stated || tables->file_bytes % page;
    tables->has_log = header[WRITE_VERSION_AT] == 2;
    header[WRITE_VERSION_AT] = header[WRITE_VERSION_AT + 1] = 1;
    for (int i = 0; i < 4 && tables->cut; i++)
        header[PAGE_COUNT_AT + i] = (uint8_t)(padded >> (24 - 8 * i));
    if (pwrite(file, header, sizeof(header), 0) != sizeof(header) ||
        (tables->cut && (ftruncate(file, (off_t)(pages * page)) < 0 ||
                         ftruncate(file, (off_t)(padded * page)) < 0))) {
        error_errno(error, "cannot write the scratch copy");
        goto done;
    }
    result = 0;
done:
    if (file >= 0)
        close(file);
    return result;
}

static bool log_is_beside(const struct input *input)
{
    char *path = text_format("%s-wal", input_path(input));
    struct stat status;
    bool found = path && stat(path, &status) == 0 && status.st_size > 0;

    free(path);
    return found;
}

static void harden(sqlite3 *database)
{
    static const int disabled[] = {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW,
                                   SQLITE_DBCONFIG_ENABLE_TRIGGER,
                                   SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, SQLITE_DBCONFIG_DQS_DML};

    for (size_t i = 0; i < COUNT_OF(disabled); i++)
        sqlite3_db_config(database, disabled[i], 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_drop_modules(database, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, TABLES_VALUE_LIMIT);
    sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_exec(database, "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0", NULL, NULL, NULL);
}

static void start(struct tables *tables, const char *table, const char *sql)
{
    sqlite3_finalize(tables->rows);
    tables->rows = NULL;
    tables->table = table;
    check_memory(tables, sql != NULL);
    if (!tables->error.kind && sqlite3_prepare_v2(tables->database, sql, -1, &tables->rows, NULL))
        fail_in_table(tables, sqlite3_errmsg(tables->database));
}

struct tables *tables_open(struct input *input, struct error *error)
{
    const char *path = input_plain_file(input, error);
    struct tables *tables = path ? calloc(1, sizeof(*tables)) : NULL;

    if (!tables) {
        if (path)
            error_no_memory(error);
        return NULL;
    }
    tables->input = input;
    if (prepare_copy(tables, path, &tables->error) == 0 &&
        sqlite3_open_v2(path, &tables->database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL))
        error_set(&tables->error, ERROR_SYSTEM, "%s", sqlite3_errmsg(tables->database));
    if (!tables->error.kind) {
        harden(tables->database);
        /* A virtual table has no root page. */
        start(tables, "sqlite_master",
              "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0");
    }
    while (tables_next(tables)) {
        const char *name = tables_text(tables, 0);

        check_memory(tables, intern_add(&tables->names, name, strlen(name)));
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
        if (tables->cut)
            input_report_cut(tables->input, writer);
        if (tables->has_log && log_is_beside(tables->input))
            writer_add_caveat(writer, "unmerged_log", 1,
                              "Rows in the -wal file beside the database were not read. Run "
                              "`sqlite3 FILE 'PRAGMA wal_checkpoint'` and import it again.");
    }
    sqlite3_finalize(tables->rows);
    sqlite3_close(tables->database);
    intern_free(&tables->names);
    intern_free(&tables->scanned);
    intern_free(&tables->strings);
    map_free(&tables->string_by_id);
    map_free(&tables->writer_id_by_string);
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
    if (sql && sqlite3_table_column_metadata(tables->database, NULL, table, column, NULL, NULL,
                                             NULL, NULL, NULL) == SQLITE_OK)
        sqlite3_prepare_v2(tables->database, sql, -1, &columns, NULL);
    while (columns && !found && sqlite3_step(columns) == SQLITE_ROW)
        found = sqlite3_stricmp((const char *)sqlite3_column_text(columns, 1), column) == 0;
    sqlite3_finalize(columns);
    sqlite3_free(sql);
    return found;
}

void tables_scan(struct tables *tables, const char *table, const char *columns)
{
    sqlite3_finalize(tables->rows);
    tables->rows = NULL;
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
            sqlite3_str_appendall(sql, "NULL");
        else if (!tables->error.kind)
            error_set(&tables->error, ERROR_INVALID, "table %.80s has no stored column %s", table,
                      column);
        sqlite3_str_appendall(sql, rest ? ", " : "");
    }
    sqlite3_str_appendf(sql, " FROM \"%w\" NOT INDEXED", table);

    char *text = sqlite3_str_finish(sql);

    start(tables, table, text);
    sqlite3_free(text);
    free(list);
}

bool tables_next(struct tables *tables)
{
    if (!tables->rows || tables->error.kind)
        return false;

    int status = sqlite3_step(tables->rows);

    if (status != SQLITE_ROW) {
        if (status == SQLITE_TOOBIG)
            fail_in_table(tables, "a value is longer than the limit of 16 MiB");
        else if (status != SQLITE_DONE && !(status == SQLITE_CORRUPT && tables->cut))
            fail_in_table(tables, sqlite3_errmsg(tables->database));
        sqlite3_finalize(tables->rows);
        tables->rows = NULL;
        return false;
    }
    /* Pages that are linked many times over, or a long default value, multiply a small file. */
    if (++tables->rows_read > tables->file_bytes || tables->text_bytes / 8 > tables->file_bytes)
        fail_in_table(tables, "it yields more data than the file can hold");
    else if (tables->rows_read % ROWS_BETWEEN_REPORTS == 0) {
        uint64_t done = tables->rows_read * TYPICAL_ROW_BYTES;

        input_progress(tables->input, done < tables->file_bytes ? done : tables->file_bytes,
                       tables->file_bytes, &tables->error);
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

bool tables_is_null(struct tables *tables, int column)
{
    return sqlite3_column_type(tables->rows, column) == SQLITE_NULL;
}

int64_t tables_integer(struct tables *tables, int column)
{
    return sqlite3_column_int64(tables->rows, column);
}

double tables_double(struct tables *tables, int column)
{
    return sqlite3_column_double(tables->rows, column);
}

const char *tables_text(struct tables *tables, int column)
{
    const char *text = (const char *)sqlite3_column_text(tables->rows, column);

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
