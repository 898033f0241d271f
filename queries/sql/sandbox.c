#include "queries/sql/sandbox.h"

#include <strings.h>

#include "queries/query.h"
#include "store/profile.h"
#include "util/clock.h"
#include "util/text.h"

#include "queries/sql/views.sql.h"

#define MOST_MEBIBYTES 256
#define INSTRUCTIONS_A_TICK 200
#define ONLY_SELECT "only one SELECT statement is allowed: no writes, PRAGMA or ATTACH"

static int limits_check(void *context)
{
    struct sandbox *sandbox = context;

    if (clock_monotonic() > sandbox->deadline_ns)
        return error_set(
            &sandbox->stop, ERROR_INVALID,
            "the query ran out of time. Narrow it by start_ns, join on ids rather than "
            "on times or names, or raise timeout_ms");
    /* SQLite counts memory for the whole process, so concurrent queries share the allowance. */
    if (sqlite3_memory_used() > sandbox->most_bytes)
        return error_set(&sandbox->stop, ERROR_INVALID,
                         "the query needs more than %d MiB of memory. Narrow it by start_ns, sort "
                         "fewer columns, or add a LIMIT",
                         MOST_MEBIBYTES);
    if (!progress_report(sandbox->progress, ++sandbox->ticks, 0))
        return error_set(&sandbox->stop, ERROR_CANCELLED, "cancelled");
    return 0;
}

static bool is_view(const struct sandbox *sandbox, const char *name)
{
    return name && intern_find(&sandbox->views, name, strlen(name));
}

/* `view` is the one on whose behalf the table is read. count(*) reads the column "". */
static bool read_allowed(const struct sandbox *sandbox, const char *table, const char *column,
                         const char *view)
{
    if (strncasecmp(table, "pragma_", 7) == 0 || strncasecmp(table, "sqlite_", 7) == 0 ||
        strcasecmp(table, "dbstat") == 0)
        return false;
    return !*column || is_view(sandbox, table) || is_view(sandbox, view) ||
           strcmp(table, "json_each") == 0 || strcmp(table, "json_tree") == 0;
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *schema, const char *view)
{
    struct sandbox *sandbox = context;

    (void)schema;
    if (action == SQLITE_SELECT || action == SQLITE_RECURSIVE ||
        (action == SQLITE_READ && read_allowed(sandbox, first, second, view)) ||
        (action == SQLITE_FUNCTION && strcasecmp(second, "load_extension") != 0 &&
         strcasecmp(second, "fts3_tokenizer") != 0))
        return SQLITE_OK;
    if (action == SQLITE_READ)
        error_record(&sandbox->stop, ERROR_NOT_FOUND, "%s is not one of the views", first);
    else if (action == SQLITE_FUNCTION)
        error_record(&sandbox->stop, ERROR_INVALID, "%s() is not allowed", second);
    else
        error_record(&sandbox->stop, ERROR_INVALID, ONLY_SELECT);
    return SQLITE_DENY;
}

static void kernel_id_call(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *name = (const char *)sqlite3_value_text(values[0]);

    (void)count;
    if (name)
        sqlite3_result_text(context, kernel_id(name).text, -1, SQLITE_TRANSIENT);
}

/* The views' look-up of a string by its id: several times faster than a join. */
static void text_of_call(sqlite3_context *context, int count, sqlite3_value **values)
{
    const struct intern *strings = &profile_dictionary(sqlite3_user_data(context))->strings;
    uint32_t id = (uint32_t)sqlite3_value_int64(values[0]);

    (void)count;
    if (intern_size(strings, id))
        sqlite3_result_text(context, intern_bytes(strings, id), (int)intern_size(strings, id),
                            SQLITE_STATIC);
}

static int functions_create(sqlite3 *db, struct profile *profile, struct error *error)
{
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;

    if (sqlite3_create_function(db, "kernel_id", 1, flags, NULL, kernel_id_call, NULL, NULL) ||
        sqlite3_create_function(db, "text_of", 1, flags, profile, text_of_call, NULL, NULL))
        return error_no_memory(error);
    return 0;
}

static int views_list(struct sandbox *sandbox, struct error *error)
{
    struct sql rows;

    sql_prepare(&rows, sandbox->db,
                "SELECT v.name, v.name || '(' || (SELECT group_concat(name, ', ')"
                " FROM pragma_table_info(v.name)) || ')' FROM sqlite_temp_schema v"
                " WHERE type = 'view'");
    while (sql_step(&rows))
        if (!intern_add(&sandbox->views, sql_text(&rows, 0), strlen(sql_text(&rows, 0))) ||
            !intern_add(&sandbox->columns, sql_text(&rows, 1), strlen(sql_text(&rows, 1))))
            error_no_memory(&rows.failure);
    return sql_finish(&rows, error);
}

int sandbox_open(struct sandbox *sandbox, struct profile *profile, int64_t time_limit_ns,
                 const struct progress *progress, struct error *error)
{
    sqlite3 *db = sandbox->db = profile_connect(profile, error);

    /* Sorts stay in memory, where they are counted. The first use of json_each would look like a
     * write to the authorizer. */
    if (!db || functions_create(db, profile, error) < 0 ||
        sql_execute(db, "PRAGMA temp_store = MEMORY", error) < 0 ||
        sql_execute(db, views_sql, error) < 0 || views_list(sandbox, error) < 0 ||
        sql_execute(db, "SELECT 1 FROM json_each(0), json_tree(0); PRAGMA query_only = ON", error) <
            0)
        return -1;
    /* The limits are checked between instructions, so no one instruction may do much. */
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, SANDBOX_LONGEST_TEXT);
    sqlite3_limit(db, SQLITE_LIMIT_SQL_LENGTH, 20000);
    sqlite3_limit(db, SQLITE_LIMIT_COLUMN, 100);
    sqlite3_limit(db, SQLITE_LIMIT_VDBE_OP, 100000);
    sqlite3_limit(db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 1000);
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    /* Otherwise a misspelt "column" is silently a string. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sandbox->progress = progress;
    sandbox->deadline_ns = clock_monotonic() + time_limit_ns;
    sandbox->most_bytes = sqlite3_memory_used() + MOST_MEBIBYTES * 1024 * 1024;
    sqlite3_progress_handler(db, INSTRUCTIONS_A_TICK, limits_check, sandbox);
    sqlite3_set_authorizer(db, authorize, sandbox);
    return 0;
}

void sandbox_close(struct sandbox *sandbox)
{
    sqlite3_close(sandbox->db);
    intern_free(&sandbox->views);
    intern_free(&sandbox->columns);
    error_clear(&sandbox->stop);
}

int sandbox_explain(struct sandbox *sandbox, const char *text, struct error *error)
{
    bool stopped = error_kind_of(&sandbox->stop) != ERROR_NONE;
    const char *problem = stopped ? error_message(&sandbox->stop) : sqlite3_errmsg(sandbox->db);
    struct text views = {0};

    if (stopped ? sandbox->stop.kind != ERROR_NOT_FOUND : !text_starts_with(problem, "no such"))
        return error_set(error, stopped ? sandbox->stop.kind : ERROR_INVALID, "%.300s", problem);
    for (uint32_t id = 1; id <= intern_count(&sandbox->views); id++) {
        bool named = strcasestr(text, intern_bytes(&sandbox->views, id));

        text_printf(&views, "%s%s", id > 1 ? ", " : "",
                    intern_bytes(named ? &sandbox->columns : &sandbox->views, id));
    }
    error_record(error, ERROR_INVALID, "%.300s.%s The views are %s", problem,
                 strchr(text, '"') ? " Strings take 'single quotes'." : "", text_string(&views));
    text_free(&views);
    return -1;
}

sqlite3_stmt *sandbox_prepare(struct sandbox *sandbox, const char *text, struct error *error)
{
    sqlite3_stmt *statement, *second = NULL;
    const char *rest;

    if (sqlite3_prepare_v2(sandbox->db, text, -1, &statement, &rest) != SQLITE_OK) {
        sandbox_explain(sandbox, text, error);
        return NULL;
    }
    if (statement && sqlite3_stmt_readonly(statement) && sqlite3_column_count(statement) &&
        sqlite3_prepare_v2(sandbox->db, rest, -1, &second, NULL) == SQLITE_OK && !second)
        return statement;
    sqlite3_finalize(statement);
    sqlite3_finalize(second);
    error_record(error, ERROR_INVALID, ONLY_SELECT);
    return NULL;
}
