#include "store/catalogue.h"

#include "store/claim.h"
#include "store/name.h"
#include "util/clock.h"
#include "util/text.h"

#define ENTRY_QUERY "SELECT name, format, source, mode, created_ns, folder, identity FROM profile "
#define NEWEST_FIRST " ORDER BY created_ns DESC, rowid DESC"
#define NAMES_SHOWN 20

static const char *arena_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string));
}

static bool read_entry(const struct store *store, const struct sql *row, struct arena *arena,
                       struct profile_entry *entry)
{
    *entry = (struct profile_entry){
        .name = arena_string(arena, sql_text(row, 0)),
        .format = arena_string(arena, sql_text(row, 1)),
        .source = arena_string(arena, sql_text(row, 2)),
        .mode = (enum profile_mode)sql_int(row, 3),
        .created_ns = sql_int(row, 4),
    };
    entry->recording = entry->mode != PROFILE_IMPORTED && sql_is_null(row, 6) &&
                       claim_is_held(store->folder, sql_text(row, 5));
    return entry->name && entry->format && entry->source;
}

int store_list(struct store *store, struct profile_list *list, struct error *error)
{
    struct profile_entry entry;
    struct sql rows;

    sql_prepare(&rows, store->catalogue, ENTRY_QUERY NEWEST_FIRST);
    while (sql_step(&rows))
        if (!read_entry(store, &rows, &list->arena, &entry) || !array_push(&list->entries, entry))
            error_no_memory(&rows.failure);
    return sql_finish(&rows, error);
}

void profile_list_free(struct profile_list *list)
{
    array_free(&list->entries);
    arena_free(&list->arena);
}

static int report_not_found(struct store *store, const char *name, struct error *error)
{
    struct profile_list list = {0};
    struct text names = {0};

    if (store_list(store, &list, error) == 0) {
        for (size_t i = 0; i < list.entries.count && i < NAMES_SHOWN; i++)
            text_printf(&names, "%s%s", i ? ", " : "The store has: ", list.entries.items[i].name);
        if (list.entries.count > NAMES_SHOWN)
            text_printf(&names, " and %zu older ones", list.entries.count - NAMES_SHOWN);
        error_set(error, ERROR_NOT_FOUND, "no profile is named '%s'. %s", name,
                  names.size ? text_string(&names)
                             : "The store is empty: import a trace or record a job first");
    }
    text_free(&names);
    profile_list_free(&list);
    return -1;
}

int catalogue_find(struct store *store, const char *name, struct arena *arena,
                   struct profile_entry *entry, const char **folder, struct error *error)
{
    struct sql row;
    bool found;

    sql_prepare(&row, store->catalogue, ENTRY_QUERY "WHERE name = ?");
    sql_bind_text(&row, name);
    found = sql_step(&row);
    if (found) {
        char *path = text_format("%s/profiles/%s", store->folder, sql_text(&row, 5));

        *folder = path ? arena_string(arena, path) : NULL;
        if (!*folder || !read_entry(store, &row, arena, entry))
            error_no_memory(&row.failure);
        free(path);
    }
    if (sql_finish(&row, error))
        return -1;
    return found ? 0 : report_not_found(store, name, error);
}

/* Runs a statement with text parameters. `value` gets a copy of its first result, or NULL. */
static int ask(struct store *store, const char *query, const char *const *parameters, size_t count,
               char **value, struct error *error)
{
    char *first = NULL;
    struct sql row;
    int result;

    sql_prepare(&row, store->catalogue, query);
    for (size_t i = 0; i < count; i++)
        sql_bind_text(&row, parameters[i]);
    if (sql_step(&row) && !(first = strdup(sql_text(&row, 0))))
        error_no_memory(&row.failure);
    result = sql_finish(&row, error);
    if (result || !value) {
        free(first);
        first = NULL;
    }
    if (value)
        *value = first;
    return result;
}

/* The parameters and their count. */
#define WITH(...)                                                                                  \
    ((const char *const[]){__VA_ARGS__}), COUNT_OF(((const char *const[]){__VA_ARGS__}))

int store_find_import(struct store *store, const char *identity, const char *fingerprint,
                      const char *wanted_name, char **name, struct error *error)
{
    return ask(store,
               "SELECT name FROM profile WHERE identity = ?1 AND fingerprint = ?2"
               " AND name = coalesce(?3, name)" NEWEST_FIRST,
               WITH(identity, fingerprint, wanted_name), name, error);
}

int catalogue_check(struct store *store, const struct writer_options *options, struct error *error)
{
    char *owner;

    if (!options->name)
        return 0;
    if (profile_name_check(options->name, error) ||
        ask(store,
            "SELECT source FROM profile WHERE name = ?1 AND NOT coalesce(identity = ?2, FALSE)",
            WITH(options->name, options->identity), &owner, error))
        return -1;
    if (!owner)
        return 0;
    error_set(error, ERROR_INVALID, "the name '%s' is taken by a profile of %s: choose another",
              options->name, owner);
    free(owner);
    return -1;
}

/* `stem`, or else the first of stem-2, stem-3, ... that is free. Frees `stem`. */
static char *free_name(struct store *store, char *stem, struct error *error)
{
    char *name = NULL;

    if (!stem)
        error_no_memory(error);
    else
        ask(store,
            "WITH RECURSIVE try (number, name) AS (SELECT 1, ?1 UNION ALL"
            "  SELECT number + 1, ?1 || '-' || (number + 1) FROM try"
            "  WHERE EXISTS (SELECT 1 FROM profile WHERE profile.name = try.name))"
            " SELECT name FROM try ORDER BY number DESC",
            WITH(stem), &name, error);
    free(stem);
    return name;
}

/* Renames the holder of the publication's name, and unlists the one that it had replaced. */
static int make_way(struct store *store, struct publication *publication, struct claim *unlisted,
                    struct error *error)
{
    const char *name = publication->name;
    char *folder;

    if (ask(store, "DELETE FROM profile WHERE replaced_by = ? RETURNING folder", WITH(name),
            &folder, error))
        return -1;
    if (folder)
        claim_take(unlisted, store->folder, folder);
    free(folder);
    publication->previous = free_name(store, text_format("%s.previous", name), error);
    if (!publication->previous)
        return -1;
    return ask(store,
               "UPDATE profile SET name = ?2, replaced_by = ?1, identity = '' WHERE name = ?1",
               WITH(name, publication->previous), NULL, error);
}

static int choose_name(struct store *store, const struct writer_options *options,
                       struct publication *publication, struct claim *unlisted, struct error *error)
{
    /* A name that the user chose moves to newer content only when they ask for it again. */
    if (catalogue_check(store, options, error) ||
        ask(store,
            "SELECT name FROM profile WHERE identity = ?1"
            " AND iif(?2 IS NULL, NOT named, name = ?2)" NEWEST_FIRST,
            WITH(options->identity, options->name), &publication->name, error))
        return -1;
    if (publication->name)
        return make_way(store, publication, unlisted, error);
    publication->name = free_name(
        store, options->name ? strdup(options->name) : profile_name_from_source(options->source),
        error);
    return publication->name ? 0 : -1;
}

static int add_entry(struct store *store, const struct writer_options *options, const char *id,
                     struct publication *publication, struct claim *unlisted, struct error *error)
{
    struct sql insert;

    if (store_find_import(store, options->identity, options->fingerprint, options->name,
                          &publication->name, error))
        return -1;
    publication->duplicate = publication->name != NULL;
    if (publication->duplicate)
        return 0;
    if (choose_name(store, options, publication, unlisted, error))
        return -1;
    sql_prepare(&insert, store->catalogue,
                "INSERT INTO profile VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)");
    sql_bind_text(&insert, publication->name);
    sql_bind_text(&insert, id);
    sql_bind_text(&insert, options->format);
    sql_bind_text(&insert, options->source);
    sql_bind_all(&insert, options->mode, clock_read(CLOCK_REALTIME), options->name != NULL);
    sql_bind_text(&insert, options->identity);
    sql_bind_text(&insert, options->fingerprint);
    sql_run(&insert);
    return sql_finish(&insert, error);
}

int catalogue_publish(struct store *store, const struct writer_options *options, const char *id,
                      struct publication *publication, struct error *error)
{
    struct claim unlisted = {0};
    int result;

    /* The entry must be on disk before the claim goes, or a power cut would orphan the folder. */
    if (sql_execute(store->catalogue, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE", error))
        return -1;
    result = add_entry(store, options, id, publication, &unlisted, error);
    result = database_end_transaction(store->catalogue, result, error);
    claim_release(&unlisted, result == 0);
    return result;
}

static bool may_be_listed(void *store, const char *id)
{
    char *name;
    bool listed = ask(store, "SELECT name FROM profile WHERE folder = ?", WITH(id), &name, NULL);

    listed |= name != NULL;
    free(name);
    return listed;
}

void catalogue_sweep(struct store *store)
{
    claim_sweep(store->folder, may_be_listed, store);
}
