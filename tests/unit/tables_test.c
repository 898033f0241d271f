/* The page walk must read what SQLite reads, and leave the rest to SQLite. */
#include "tests/support/unit.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "profiler/import/reader/btree.h"
#include "profiler/import/reader/tables.h"
#include "util/random.h"

#define ROWS 3000
#define ROOT_PAGE 2
#define COLUMNS 3
#define TABLE "CREATE TABLE t (a, unused, b, c);"
/* Integers of every width and sign, and texts on both sides of a one-byte serial type. */
#define FILL                                                                                       \
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) "              \
    "INSERT INTO t (a, unused, b, c) SELECT (1 << i % 64) + i / 64 % 2 * (i % 64 < 63) * -1, "     \
    "iif(i % 2, i / 7.0, zeroblob(i % 90)), iif(i % 5, -(1 << i % 63) - i % 2, NULL), "            \
    "iif(i % 7, substr(hex(zeroblob(60)), 1, i % 120) || iif(i % 3, 'é' || i, ''), NULL) FROM n;"

static sqlite3 *create(const char *path, const char *sql)
{
    sqlite3 *db;

    unlink(path);
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    return db;
}

/* How many rows the walk gives, and how it ends. */
static size_t walk(int file, enum btree_step *end)
{
    struct btree_value values[COLUMNS];
    struct btree_value *targets[] = {&values[0], NULL, &values[1], &values[2]};
    struct btree *tree = btree_open(file, ROOT_PAGE, targets, COUNT_OF(targets));
    size_t rows = 0;

    *end = BTREE_GAVE_UP;
    while (tree && (*end = btree_next(tree)) == BTREE_ROW)
        rows++;
    btree_close(tree);
    return rows;
}

static void assert_same_rows(sqlite3 *db, const char *path)
{
    struct error error = {0};
    struct input *input = input_open_file(path, NULL, &error);
    struct tables *tables = input ? tables_open(input, &error) : NULL;
    sqlite3_stmt *rows;

    assert_non_null(tables);
    assert_int_equal(sqlite3_prepare_v2(db, "SELECT c, b, a FROM t NOT INDEXED", -1, &rows, NULL),
                     SQLITE_OK);
    tables_scan(tables, "t", "C b a absent?");
    while (sqlite3_step(rows) == SQLITE_ROW) {
        assert_true(tables_next(tables));
        for (int i = 0; i < COLUMNS; i++)
            assert_int_equal(tables_is_null(tables, i),
                             sqlite3_column_type(rows, i) == SQLITE_NULL);

        const char *text = tables_text(tables, 0),
                   *expected = (const char *)sqlite3_column_text(rows, 0);

        assert_int_equal(tables_integer(tables, 2), sqlite3_column_int64(rows, 2));
        assert_true(tables_double(tables, 1) == sqlite3_column_double(rows, 1));
        assert_string_equal(text, expected ? expected : "");
        assert_true(tables_is_null(tables, COLUMNS));
    }
    assert_false(tables_next(tables));
    sqlite3_finalize(rows);
    assert_ok(tables_finish(tables, NULL, &error), &error);
    input_close(input);
}

static void every_layout_reads_as_in_sqlite(void **state)
{
    static const struct {
        const char *sql;
        size_t walked;
    } cases[] = {
        {TABLE FILL, ROWS},
        {"PRAGMA page_size = 512;" TABLE FILL, ROWS},
        {"PRAGMA page_size = 65536;" TABLE FILL, ROWS},
        {TABLE FILL "DELETE FROM t WHERE rowid % 3 = 0;", 2000},
        {TABLE FILL "UPDATE t SET rowid = -rowid << 40 WHERE rowid % 2;", ROWS},
        {TABLE FILL "UPDATE t SET c = hex(zeroblob(9000)) WHERE rowid = 1500;", 1499},
        {TABLE FILL "UPDATE t SET a = '12 apples' WHERE rowid = 1;", ROWS},
        {TABLE FILL "UPDATE t SET b = 2.5 WHERE rowid = 700;", ROWS},
        {TABLE FILL "UPDATE t SET c = 42 WHERE rowid = 3000;", ROWS},
        {TABLE FILL "UPDATE t SET c = x'4142' WHERE rowid = 9;", ROWS},
        {TABLE FILL "ALTER TABLE t RENAME c TO d; ALTER TABLE t ADD c DEFAULT 'late';", ROWS},
        {"CREATE TABLE t (a, unused, b REAL, c);" FILL, ROWS},
        {"CREATE TABLE t (a, v AS (1), unused, b, c);" FILL, ROWS},
        {"CREATE TABLE t (a INTEGER PRIMARY KEY, unused, b, c); INSERT INTO t VALUES (7, 0, 1, "
         "'x');",
         1},
        {"CREATE TABLE t (a, unused, b PRIMARY KEY, c) WITHOUT ROWID; INSERT INTO t VALUES (7, 0, "
         "1, 'x');",
         0},
        {"PRAGMA encoding = 'UTF-16';" TABLE FILL, 0},
        {TABLE, 0},
    };
    char *path = text_format("%s/a trace?.db", (const char *)*state);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sqlite3 *db = create(path, cases[i].sql);
        int file = open(path, O_RDONLY | O_CLOEXEC);
        enum btree_step end;

        assert_int_equal(walk(file, &end), cases[i].walked);
        assert_same_rows(db, path);
        sqlite3_close(db);
        close(file);
    }
    free(path);
}

/* The sanitizers are the other half of this check. */
static void a_walk_through_damage_ends(void **state)
{
    char *path = text_format("%s/trace.db", (const char *)*state);
    struct random random = {3};
    size_t refusals = 0;
    enum btree_step end;

    sqlite3_close(create(path, "PRAGMA page_size = 512;" TABLE FILL
                               "DELETE FROM t WHERE rowid > 40; VACUUM;"));

    int file = open(path, O_RDWR | O_CLOEXEC);
    off_t size = lseek(file, 0, SEEK_END);

    for (off_t at = 0; at < size; at++) {
        uint8_t before, damage = at % 2 ? 0xff : (uint8_t)random_below(&random, 256);

        assert_int_equal(pread(file, &before, 1, at), 1);
        assert_int_equal(pwrite(file, &damage, 1, at), 1);
        walk(file, &end);
        refusals += end == BTREE_GAVE_UP;
        assert_int_equal(pwrite(file, &before, 1, at), 1);
    }
    assert_true(refusals > 40);
    assert_int_equal(walk(file, &end), 40);
    assert_int_equal(end, BTREE_END);
    /* The root becomes its own last child. */
    assert_int_equal(pwrite(file, (uint8_t[]){0, 0, 0, ROOT_PAGE}, 4, 512 + 8), 4);
    walk(file, &end);
    assert_int_equal(end, BTREE_GAVE_UP);
    close(file);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_layout_reads_as_in_sqlite),
        scratch_test(a_walk_through_damage_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
