#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/segment.sql.h"
#include "store/summary/summary.h"
#include "util/array.h"
#include "util/text.h"

#define BUSY_TIMEOUT_MS 30000
#define BUSY_RETRY_MS 5

static int segment_version_1(sqlite3 *db, struct error *error)
{
    return sql_execute(db, segment_sql, error) ? -1 : sql_execute(db, summary_schema(), error);
}

static int (*const segment_steps[])(sqlite3 *, struct error *) = {segment_version_1};

const struct schema segment_schema = {segment_steps, COUNT_OF(segment_steps)};

char *segment_path(const char *folder, size_t number)
{
    return text_format("%s/%06zu.db", folder, number);
}

int path_sync(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), result = 0;

    if (fd < 0 || (fsync(fd) && errno != EINVAL))
        result = error_errno(error, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    return result;
}

/* SQLite gives the journal and the index the permissions of the file itself. */
static int create_for_owner(const char *path, struct error *error)
{
    int fd;

    /* Closing a descriptor would drop the locks of this process's other connections. */
    if (mknod(path, S_IFREG | 0600, 0) == 0 || errno == EEXIST)
        return 0;
    fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600); /* mknod is not everywhere */
    if (fd < 0)
        return errno == EEXIST ? 0 : error_errno(error, "cannot create %s", path);
    close(fd);
    return 0;
}

/* Closing the last connection would otherwise move what the log holds into the file. */
static void leave_untouched(sqlite3 *db)
{
    struct stat log;

    if (stat(sqlite3_filename_wal(sqlite3_db_filename(db, "main")), &log) == 0 && log.st_size)
        sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

static int read_version(sqlite3 *db, const struct schema *schema, int64_t *version,
                        struct error *error)
{
    if (sql_query_int(db, "PRAGMA user_version", version, error))
        return -1;
    if (*version >= 0 && *version <= schema->count)
        return 0;
    leave_untouched(db);
    return error_set(error, ERROR_INVALID,
                     "written by a newer stallscope (format version %" PRId64
                     "; this one knows up to %d). Upgrade, or choose another store with --store",
                     *version, schema->count);
}

/* Changing the journal mode does not wait for other connections by itself. */
static int enter_wal_mode(sqlite3 *db, struct error *error)
{
    static const char pragma[] = "PRAGMA journal_mode = WAL";

    for (int waited = 0; waited < BUSY_TIMEOUT_MS; waited += sqlite3_sleep(BUSY_RETRY_MS))
        if (sqlite3_exec(db, pragma, NULL, NULL, NULL) != SQLITE_BUSY)
            break;
    return sql_execute(db, pragma, error);
}

int database_end_transaction(sqlite3 *db, int result, struct error *error)
{
    if (result == 0 && sql_execute(db, "COMMIT", error) == 0)
        return 0;
    sql_execute(db, "ROLLBACK", NULL);
    return -1;
}

static int run_steps(sqlite3 *db, const struct schema *schema, struct error *error)
{
    int64_t version;
    char *pragma;
    int result;

    /* Another process may have migrated it while we waited for the lock. */
    if (read_version(db, schema, &version, error))
        return -1;
    for (; version < schema->count; version++)
        if (schema->steps[version](db, error))
            return error_wrap(error, "migrating to version %" PRId64, version + 1);
    pragma = text_format("PRAGMA user_version = %d", schema->count);
    result = pragma ? sql_execute(db, pragma, error) : error_no_memory(error);
    free(pragma);
    return result;
}

static int prepare(sqlite3 *db, const struct schema *schema, enum database_access access,
                   struct error *error)
{
    const char *settings = access == DATABASE_PRIVATE
                               ? "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
                               : "PRAGMA synchronous = NORMAL";
    int64_t version;

    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (read_version(db, schema, &version, error) || sql_execute(db, settings, error))
        return -1;
    if (version == schema->count)
        return 0;
    if (version == 0 && access == DATABASE_EXISTING)
        return error_set(error, ERROR_SYSTEM, "the file is damaged");
    if (access != DATABASE_PRIVATE && enter_wal_mode(db, error))
        return -1;
    if (sql_execute(db, "BEGIN IMMEDIATE", error))
        return -1;
    return database_end_transaction(db, run_steps(db, schema, error), error);
}

sqlite3 *database_open(const char *path, const struct schema *schema, enum database_access access,
                       struct error *error)
{
    sqlite3 *db = NULL;

    if (access != DATABASE_EXISTING && create_for_owner(path, error))
        return NULL;
    if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        error_set(error, ERROR_SYSTEM, "%s", sqlite3_errmsg(db));
    else if (prepare(db, schema, access, error) == 0)
        return db;
    error_wrap(error, "%s", path);
    sqlite3_close(db);
    return NULL;
}

int database_seal(sqlite3 **db, struct error *error)
{
    char *path = strdup(sqlite3_db_filename(*db, "main"));
    int result = path ? enter_wal_mode(*db, error) : error_no_memory(error);

    sqlite3_close(*db);
    *db = NULL;
    if (result == 0)
        result = path_sync(path, error);
    free(path);
    return result;
}
