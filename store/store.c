#include "store/store.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/catalogue.h"
#include "store/catalogue.sql.h"
#include "util/text.h"

static int catalogue_version_1(sqlite3 *db, struct error *error)
{
    return sql_execute(db, catalogue_sql, error);
}

static int (*const catalogue_steps[])(sqlite3 *, struct error *) = {catalogue_version_1};

static const struct schema catalogue_schema = {catalogue_steps, COUNT_OF(catalogue_steps)};

static char *choose_folder(const char *folder, struct error *error)
{
    const char *chosen = folder ? folder : getenv("STALLSCOPE_STORE");
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    char *path;

    if (folder && !*folder) {
        error_set(error, ERROR_INVALID, "the store's folder cannot be an empty string");
        return NULL;
    }
    if (chosen && *chosen) {
        path = strdup(chosen);
    } else if (data && *data == '/') {
        path = text_format("%s/stallscope", data);
    } else if (home && *home) {
        path = text_format("%s/.local/share/stallscope", home);
    } else {
        error_set(error, ERROR_INVALID, "HOME is not set: name a store with --store");
        return NULL;
    }
    if (!path)
        error_no_memory(error);
    return path;
}

static int create_folders(char *path, struct error *error)
{
    struct stat status;

    for (char *end = path; *end;) {
        char after;

        end = strchrnul(end + 1, '/');
        after = *end;
        *end = '\0';
        if (stat(path, &status) && mkdir(path, 0700) && errno != EEXIST)
            return error_errno(error, "cannot create the store: %s", path);
        *end = after;
    }
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return error_set(error, ERROR_INVALID, "the store %s is not a folder", path);
    return 0;
}

static int create_subfolder(const struct store *store, const char *name, struct error *error)
{
    char *path = text_format("%s/%s", store->folder, name);
    int result = path ? create_folders(path, error) : error_no_memory(error);

    free(path);
    return result;
}

static int open_in(struct store *store, char *folder, struct error *error)
{
    char *path;

    if (create_folders(folder, error))
        return -1;
    store->folder = realpath(folder, NULL);
    if (!store->folder)
        return error_errno(error, "cannot open the store %s", folder);
    path = text_format("%s/catalogue.db", store->folder);
    if (!path)
        return error_no_memory(error);
    store->catalogue = database_open(path, &catalogue_schema, DATABASE_CREATE, error);
    free(path);
    if (!store->catalogue || create_subfolder(store, "profiles", error))
        return -1;
    return create_subfolder(store, "claims", error);
}

struct store *store_open(const char *folder, struct error *error)
{
    char *chosen = choose_folder(folder, error);
    struct store *store = chosen ? calloc(1, sizeof(*store)) : NULL;

    if (chosen && !store)
        error_no_memory(error);
    if (store && open_in(store, chosen, error)) {
        store_close(store);
        store = NULL;
    }
    free(chosen);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    sqlite3_close(store->catalogue);
    free(store->folder);
    free(store);
}

const char *store_folder(const struct store *store)
{
    return store->folder;
}
