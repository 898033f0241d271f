/*
 * profile_connect(): each plain table becomes a virtual one that reads the segments in turn. A
 * look-up by `id` is passed on, so that joins to the dictionary use its index.
 */
#include "store/tables.h"
#include "util/text.h"

#define ROWS_GUESSED 10000

enum forward_plan {
    PLAN_ALL,
    PLAN_BY_ID,
};

struct forward_table {
    sqlite3_vtab base;
    struct profile *profile;
    size_t first_segment;
    char *queries[2]; /* by plan */
    bool has_id;
};

struct forward_cursor {
    sqlite3_vtab_cursor base;
    struct sql rows;
    enum forward_plan plan; /* with `segment`: what `rows` is prepared for */
    size_t segment;
    int64_t id, row_number;
    bool ended;
};

/* Such a table is whole in the newest segment. */
static bool is_repeated(const char *name)
{
    static const char *const names[] = {"profile", "string", "process", "thread",  "device",
                                        "frame",   "shape",  "caveat",  "property"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static int forward_disconnect(sqlite3_vtab *base)
{
    struct forward_table *table = (struct forward_table *)base;

    sqlite3_free(table->queries[PLAN_ALL]);
    sqlite3_free(table->queries[PLAN_BY_ID]);
    free(table);
    return SQLITE_OK;
}

static int declare_columns(struct forward_table *table, const char *name, sqlite3 *db)
{
    struct text declaration = {0};
    struct sql rows;
    int status = SQLITE_NOMEM;

    sql_prepare(&rows, profile_segment(table->profile, 0),
                "SELECT name, type, cid = 0 AND name = 'id' AND pk FROM pragma_table_info(?)");
    sql_bind_text(&rows, name);
    while (sql_step(&rows)) {
        text_printf(&declaration, "%s\"%s\" %s", declaration.size ? ", " : "CREATE TABLE x (",
                    sql_text(&rows, 0), sql_text(&rows, 1));
        table->has_id |= sql_int(&rows, 2) != 0;
    }
    text_append(&declaration, ")", 1);
    if (sql_finish(&rows, NULL) == 0 && !declaration.failed)
        status = sqlite3_declare_vtab(db, declaration.bytes);
    text_free(&declaration);
    return status;
}

static int forward_connect(sqlite3 *db, void *profile, int argc, const char *const *argv,
                           sqlite3_vtab **result, char **message)
{
    struct forward_table *table = calloc(1, sizeof(*table));
    const char *name = argv[2];
    int status = SQLITE_NOMEM;

    (void)argc, (void)message;
    if (!table)
        return status;
    table->profile = profile;
    table->first_segment = is_repeated(name) ? profile_segment_count(profile) - 1 : 0;
    table->queries[PLAN_ALL] = sqlite3_mprintf("SELECT * FROM \"%w\"", name);
    table->queries[PLAN_BY_ID] = sqlite3_mprintf("SELECT * FROM \"%w\" WHERE id = ?", name);
    if (table->queries[PLAN_ALL] && table->queries[PLAN_BY_ID])
        status = declare_columns(table, name, db);
    if (status != SQLITE_OK) {
        forward_disconnect(&table->base);
        return status;
    }
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    *result = &table->base;
    return SQLITE_OK;
}

static int forward_plan(sqlite3_vtab *base, sqlite3_index_info *plan)
{
    const struct forward_table *table = (struct forward_table *)base;

    plan->estimatedRows = ROWS_GUESSED;
    for (int i = 0; i < plan->nConstraint && table->has_id && plan->idxNum == PLAN_ALL; i++) {
        const struct sqlite3_index_constraint *term = &plan->aConstraint[i];

        if (term->usable && term->op == SQLITE_INDEX_CONSTRAINT_EQ && term->iColumn == 0) {
            plan->aConstraintUsage[i].argvIndex = 1;
            plan->idxNum = PLAN_BY_ID;
            plan->idxFlags = SQLITE_INDEX_SCAN_UNIQUE;
            plan->estimatedRows = 1;
        }
    }
    plan->estimatedCost = (double)plan->estimatedRows;
    return SQLITE_OK;
}

static int forward_open(sqlite3_vtab *base, sqlite3_vtab_cursor **result)
{
    struct forward_cursor *cursor = calloc(1, sizeof(*cursor));

    (void)base;
    *result = (sqlite3_vtab_cursor *)cursor;
    return cursor ? SQLITE_OK : SQLITE_NOMEM;
}

static int forward_close(sqlite3_vtab_cursor *base)
{
    sql_finish(&((struct forward_cursor *)base)->rows, NULL);
    free(base);
    return SQLITE_OK;
}

static void ask_segment(struct forward_cursor *cursor, enum forward_plan plan, size_t segment)
{
    const struct forward_table *table = (struct forward_table *)cursor->base.pVtab;

    if (!cursor->rows.statement || plan != cursor->plan || segment != cursor->segment) {
        sql_finish(&cursor->rows, NULL);
        sql_prepare(&cursor->rows, profile_segment(table->profile, segment), table->queries[plan]);
    }
    cursor->plan = plan;
    cursor->segment = segment;
    sql_reset(&cursor->rows);
    if (plan == PLAN_BY_ID)
        sql_bind_int(&cursor->rows, cursor->id);
}

static int forward_next(sqlite3_vtab_cursor *base)
{
    struct forward_cursor *cursor = (struct forward_cursor *)base;
    const struct forward_table *table = (struct forward_table *)base->pVtab;

    cursor->row_number++;
    while ((cursor->ended = !sql_step(&cursor->rows))) {
        if (cursor->rows.failure.kind != ERROR_NONE)
            return table_fail(base->pVtab, &cursor->rows.failure);
        if (cursor->segment + 1 == profile_segment_count(table->profile))
            break;
        ask_segment(cursor, cursor->plan, cursor->segment + 1);
    }
    return SQLITE_OK;
}

static int forward_filter(sqlite3_vtab_cursor *base, int plan, const char *text, int count,
                          sqlite3_value **values)
{
    struct forward_cursor *cursor = (struct forward_cursor *)base;

    (void)text;
    cursor->id = count ? sqlite3_value_int64(values[0]) : 0;
    cursor->row_number = 0;
    ask_segment(cursor, (enum forward_plan)plan,
                ((struct forward_table *)base->pVtab)->first_segment);
    return forward_next(base);
}

static int forward_ended(sqlite3_vtab_cursor *base)
{
    return ((struct forward_cursor *)base)->ended;
}

static int forward_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    const struct forward_cursor *cursor = (struct forward_cursor *)base;

    sqlite3_result_value(context, sqlite3_column_value(cursor->rows.statement, column));
    return SQLITE_OK;
}

/* SQLite merges the branches of an OR by this, so a row must get the same under either plan. */
static int forward_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid)
{
    const struct forward_cursor *cursor = (struct forward_cursor *)base;
    bool has_id = ((struct forward_table *)base->pVtab)->has_id;

    *rowid = has_id ? sql_int(&cursor->rows, 0) : cursor->row_number;
    return SQLITE_OK;
}

static const sqlite3_module forward_module = {
    .xCreate = forward_connect,
    .xConnect = forward_connect,
    .xBestIndex = forward_plan,
    .xDisconnect = forward_disconnect,
    .xDestroy = forward_disconnect,
    .xOpen = forward_open,
    .xClose = forward_close,
    .xFilter = forward_filter,
    .xNext = forward_next,
    .xEof = forward_ended,
    .xColumn = forward_column,
    .xRowid = forward_rowid,
};

static int forward_tables_create(sqlite3 *db, struct profile *profile, struct error *error)
{
    struct sql rows;

    if (sqlite3_create_module(db, "segments", &forward_module, profile) != SQLITE_OK)
        return error_no_memory(error);
    sql_prepare(&rows, profile_segment(profile, 0),
                "SELECT printf('CREATE VIRTUAL TABLE \"%w\" USING segments', name)"
                " FROM sqlite_schema WHERE type = 'table' AND name <> 'block'");
    while (sql_step(&rows))
        sql_execute(db, sql_text(&rows, 0), &rows.failure);
    return sql_finish(&rows, error);
}

sqlite3 *profile_connect(struct profile *profile, struct error *error)
{
    sqlite3 *db = NULL;

    if (sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
        error_no_memory(error);
    else if (forward_tables_create(db, profile, error) == 0 &&
             detail_tables_create(db, profile, error) == 0)
        return db;
    sqlite3_close(db);
    return NULL;
}
