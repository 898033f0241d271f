#include "store/profile.h"

#include <unistd.h>

#include "store/catalogue.h"
#include "store/layout.h"

struct profile {
    struct profile_info info;
    struct dictionary dictionary;
    ARRAY_OF(sqlite3 *) segments;
    struct arena arena;
};

/* Each connection stays in one read transaction. Only the newest segment can still change. */
static int open_segments(struct profile *profile, const char *folder, struct error *error)
{
    size_t count = 0;

    for (bool more = true; more; count += more) {
        char *path = segment_path(folder, count + 1);

        if (!path)
            return error_no_memory(error);
        more = !count || access(path, F_OK) == 0;
        free(path);
    }
    if (!array_reserve(&profile->segments, count))
        return error_no_memory(error);
    while (profile->segments.count < count) {
        char *path = segment_path(folder, profile->segments.count + 1);
        sqlite3 *db;

        if (!path)
            return error_no_memory(error);
        db = database_open(path, &segment_schema, DATABASE_EXISTING, error);
        free(path);
        if (!db)
            return -1;
        profile->segments.items[profile->segments.count++] = db;
        if (sql_execute(db, "BEGIN; SELECT count(*) FROM profile", error))
            return -1;
    }
    return 0;
}

static int load_strings(struct intern *strings, sqlite3 *db, struct error *error)
{
    struct sql rows;

    sql_prepare(&rows, db, "SELECT id, text FROM string ORDER BY id");
    while (sql_step(&rows)) {
        size_t size;
        const void *bytes = sql_blob(&rows, 1, &size);
        uint32_t id = intern_add(strings, bytes, size);

        if (!id)
            error_no_memory(&rows.failure);
        else if (id != sql_int(&rows, 0))
            error_set(&rows.failure, ERROR_SYSTEM, "its strings are damaged");
    }
    return sql_finish(&rows, error);
}

static int load_dictionary(struct dictionary *dictionary, sqlite3 *db, struct error *error)
{
    struct sql rows;

#define LOAD(table, array)                                                                         \
    sql_prepare(&rows, db, "SELECT * FROM " #table " ORDER BY id");                                \
    layout_read_all(&table##_layout, &rows, &dictionary->array);                                   \
    if (sql_finish(&rows, error))                                                                  \
    return -1

    LOAD(process, processes);
    LOAD(thread, threads);
    LOAD(device, devices);
    LOAD(frame, frames);
    LOAD(shape, shapes);
#undef LOAD
    return load_strings(&dictionary->strings, db, error);
}

static const char *keep_text(struct profile *profile, struct sql *row, int column)
{
    const char *text = sql_text(row, column);
    const char *copy = arena_copy(&profile->arena, text, strlen(text));

    if (!copy)
        error_no_memory(&row->failure);
    return copy;
}

static int load_notes(struct profile *profile, sqlite3 *db, struct error *error)
{
    struct sql rows;

    sql_prepare(&rows, db, "SELECT key, value FROM property ORDER BY key");
    while (sql_step(&rows)) {
        struct profile_property property = {keep_text(profile, &rows, 0),
                                            keep_text(profile, &rows, 1)};

        if (!array_push(&profile->info.properties, property))
            error_no_memory(&rows.failure);
    }
    if (sql_finish(&rows, error))
        return -1;
    sql_prepare(&rows, db, "SELECT code, message, count FROM caveat ORDER BY id");
    while (sql_step(&rows)) {
        struct profile_caveat caveat = {keep_text(profile, &rows, 0), keep_text(profile, &rows, 1),
                                        (uint64_t)sql_int(&rows, 2)};

        if (!array_push(&profile->info.caveats, caveat))
            error_no_memory(&rows.failure);
    }
    return sql_finish(&rows, error);
}

/* Whether the recorder lives was asked before the snapshot, so a clean end is never misread. */
static int load_state(struct profile_info *info, sqlite3 *db, struct error *error)
{
    static const struct profile_caveat interrupted = {
        "recording_interrupted",
        "The recorder stopped before the job's end. The profile holds what it had stored by then.",
        1};
    struct sql row;

    sql_prepare(&row, db, "SELECT origin_ns, wall_origin_ns, trace_wall_ns, finished FROM profile");
    if (sql_step(&row)) {
        info->origin_ns = sql_int(&row, 0);
        info->wall_origin_ns = sql_int(&row, 1);
        info->trace_wall_ns = sql_int(&row, 2);
        if (sql_int(&row, 3))
            info->entry.recording = false;
        else if (!info->entry.recording && !array_push(&info->caveats, interrupted))
            error_no_memory(&row.failure);
    }
    return sql_finish(&row, error);
}

static int load_windows(struct profile_info *info, sqlite3 *db, size_t segment, struct error *error)
{
    size_t at = info->windows.count;
    struct sql rows;

    sql_prepare(&rows, db, "SELECT * FROM time_window ORDER BY id");
    while (sql_step(&rows)) {
        struct profile_window window = {
            .id = sql_int(&rows, 0),
            .start_ns = sql_int(&rows, 1),
            .end_ns = sql_int(&rows, 2),
            .cost = {sql_int(&rows, 3), sql_int(&rows, 4)},
            .activity_count = (uint32_t)sql_int(&rows, 5),
            .span_count = (uint32_t)sql_int(&rows, 6),
            .segment = segment,
        };

        if (!array_push(&info->windows, window))
            error_no_memory(&rows.failure);
    }
    if (sql_finish(&rows, error))
        return -1;
    sql_prepare(&rows, db, "SELECT * FROM coverage ORDER BY rowid");
    while (sql_step(&rows)) {
        struct coverage coverage;

        layout_read(&coverage_layout, &rows, &coverage);
        while (at < info->windows.count && info->windows.items[at].id != sql_int(&rows, 0))
            at++;
        if (at == info->windows.count)
            error_set(&rows.failure, ERROR_SYSTEM, "its coverage is damaged");
        else if (!array_push(&info->coverage, coverage))
            error_no_memory(&rows.failure);
        else
            info->windows.items[at].coverage_count++;
    }
    return sql_finish(&rows, error);
}

static int load(struct profile *profile, const char *folder, struct error *error)
{
    struct profile_info *info = &profile->info;
    sqlite3 *newest;

    if (open_segments(profile, folder, error))
        return -1;
    newest = profile->segments.items[profile->segments.count - 1];
    if (load_state(info, newest, error) || load_notes(profile, newest, error) ||
        load_dictionary(&profile->dictionary, newest, error))
        return -1;
    for (size_t i = 0; i < profile->segments.count; i++)
        if (load_windows(info, profile->segments.items[i], i, error))
            return -1;
    for (size_t i = 0, first = 0; i < info->windows.count && info->coverage.count; i++) {
        info->windows.items[i].coverage = info->coverage.items + first;
        first += info->windows.items[i].coverage_count;
    }
    return 0;
}

struct profile *profile_open(struct store *store, const char *name, struct error *error)
{
    struct profile *profile = calloc(1, sizeof(*profile));
    const char *folder = NULL;

    if (!profile) {
        error_no_memory(error);
        return NULL;
    }
    if (catalogue_find(store, name, &profile->arena, &profile->info.entry, &folder, error) == 0) {
        if (load(profile, folder, error) == 0)
            return profile;
        error_wrap(error, "cannot read the profile '%s'", name);
    }
    profile_close(profile);
    return NULL;
}

void profile_close(struct profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->segments.count; i++)
        sqlite3_close_v2(profile->segments.items[i]);
    array_free(&profile->segments);
    array_free(&profile->info.properties);
    array_free(&profile->info.caveats);
    array_free(&profile->info.windows);
    array_free(&profile->info.coverage);
    dictionary_free(&profile->dictionary);
    arena_free(&profile->arena);
    free(profile);
}

const struct profile_info *profile_info(const struct profile *profile)
{
    return &profile->info;
}

const struct dictionary *profile_dictionary(const struct profile *profile)
{
    return &profile->dictionary;
}

const char *profile_property(const struct profile *profile, const char *key)
{
    for (size_t i = 0; i < profile->info.properties.count; i++)
        if (strcmp(profile->info.properties.items[i].key, key) == 0)
            return profile->info.properties.items[i].value;
    return NULL;
}

size_t profile_segment_count(const struct profile *profile)
{
    return profile->segments.count;
}

sqlite3 *profile_segment(const struct profile *profile, size_t index)
{
    return profile->segments.items[index];
}
