/*
 * The virtual tables `activity` and `span`. A plan only narrows the rows down: SQLite checks every
 * constraint again, so a value of an odd type can cost time but never a row.
 */
#include "store/block.h"
#include "store/tables.h"
#include "util/number.h"
#include "util/text.h"

#define CACHED_BLOCKS 256

/* The layout's fields follow these, and begin with the two times. */
enum {
    COLUMN_ID,
    COLUMN_WINDOW,
    COLUMN_START,
    COLUMN_END,
    FIRST_FIELD = COLUMN_START
};

/* A plan is a string with one of these for each value that it takes. */
enum {
    TAKES_ID = 'i',
    TAKES_KEY = 'k', /* a value of the column that the plan's number names */
    TAKES_WINDOW = 'w',
    TAKES_EARLIEST = '>',
    TAKES_LATEST = '<',
};

struct place {
    size_t window, number;
    int64_t first_id, end_id, span_base;
    struct block_extent extent;
};

struct key_entry {
    int64_t value, id;
};

/* Built at the first look-up by its column, as SQLite does with its automatic indexes. */
struct key_index {
    ARRAY_OF(struct key_entry) entries;
    bool built;
};

struct detail_table {
    sqlite3_vtab base;
    struct profile *profile;
    enum block_kind kind;
    const struct layout *layout;
    ARRAY_OF(struct place) places;
    bool listed;
    int64_t rows;
    struct key_index *indexes; /* by field */
    struct block_reader reader;
    struct {
        const struct place *place;
        char *records;
    } cache[CACHED_BLOCKS];
};

struct detail_cursor {
    sqlite3_vtab_cursor base;
    const struct place *place;
    int64_t id, last_id; /* the row, and the last to visit */
    const struct key_entry *entry, *entries_end;
    int64_t window, earliest_ns, latest_ns;
};

static int use_window(struct detail_table *table, size_t index, struct error *error)
{
    const struct profile_window *window = &profile_info(table->profile)->windows.items[index];

    if (table->reader.window == window)
        return 0;
    block_reader_close(&table->reader);
    if (block_reader_open(&table->reader, table->profile, window, table->kind, error) == 0)
        return 0;
    table->reader.window = NULL;
    return -1;
}

static int list_places(struct detail_table *table, struct error *error)
{
    const struct profile_info *info = profile_info(table->profile);
    struct place place = {.end_id = 1};

    table->places.count = 0;
    for (; place.window < info->windows.count; place.window++) {
        if (use_window(table, place.window, error))
            return -1;
        for (place.number = 0; place.number < table->reader.extents.count; place.number++) {
            place.first_id = place.end_id;
            place.end_id += (int64_t)block_size(&table->reader, place.number);
            place.extent = table->reader.extents.items[place.number];
            if (!array_push(&table->places, place))
                return error_no_memory(error);
        }
        place.span_base += (int64_t)info->windows.items[place.window].span_count;
    }
    table->listed = true;
    return 0;
}

static const struct place *find_place(const struct detail_table *table, int64_t id)
{
    size_t low = 0, high = table->places.count - 1;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (table->places.items[middle].end_id <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return &table->places.items[low];
}

static bool is_link(const struct field *field)
{
    return field->name[0] == 'l' ? strcmp(field->name, "launch") == 0
                                 : field->name[0] == 'p' && strcmp(field->name, "parent") == 0;
}

static int read_value(struct detail_table *table, const struct place *place, int64_t id,
                      const struct field *field, int64_t *value, struct error *error)
{
    size_t slot = (size_t)(place - table->places.items) % CACHED_BLOCKS;
    size_t stride = table->layout->record_size;
    char **records = &table->cache[slot].records;

    if (table->cache[slot].place != place) {
        table->cache[slot].place = NULL;
        if (!*records && !(*records = malloc(BLOCK_RECORDS * stride)))
            return error_no_memory(error);
        if (use_window(table, place->window, error) ||
            block_read(&table->reader, place->number, *records, error))
            return -1;
        table->cache[slot].place = place;
    }
    *value = field_get(field, *records + (size_t)(id - place->first_id) * stride);
    if (*value && is_link(field))
        *value += place->span_base;
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    const struct key_entry *left = a, *right = b;

    return left->value != right->value ? COMPARE(left->value, right->value)
                                       : COMPARE(left->id, right->id);
}

static int build_index(struct detail_table *table, size_t field, struct error *error)
{
    struct key_index *index = &table->indexes[field];

    index->entries.count = 0;
    for (size_t i = 0; i < table->places.count; i++) {
        const struct place *place = &table->places.items[i];

        for (struct key_entry entry = {0, place->first_id}; entry.id < place->end_id; entry.id++) {
            if (read_value(table, place, entry.id, &table->layout->fields[field], &entry.value,
                           error))
                return -1;
            if (entry.value && !array_push(&index->entries, entry))
                return error_no_memory(error);
        }
    }
    array_sort(&index->entries, compare_entries);
    index->built = true;
    return 0;
}

static int detail_disconnect(sqlite3_vtab *base)
{
    struct detail_table *table = (struct detail_table *)base;

    for (size_t i = 0; i < CACHED_BLOCKS; i++)
        free(table->cache[i].records);
    for (size_t i = 0; table->indexes && i < table->layout->field_count; i++)
        array_free(&table->indexes[i].entries);
    free(table->indexes);
    block_reader_close(&table->reader);
    array_free(&table->places);
    free(table);
    return SQLITE_OK;
}

static int detail_connect(sqlite3 *db, void *profile, int argc, const char *const *argv,
                          sqlite3_vtab **result, char **message)
{
    const struct profile_info *info = profile_info(profile);
    struct detail_table *table = calloc(1, sizeof(*table));
    struct text declaration = {0};
    int status = SQLITE_NOMEM;

    (void)argc, (void)message;
    if (!table)
        return status;
    table->profile = profile;
    table->kind = strcmp(argv[2], "span") == 0 ? BLOCK_SPANS : BLOCK_ACTIVITIES;
    table->layout = block_layout(table->kind);
    table->indexes = calloc(table->layout->field_count, sizeof(*table->indexes));
    for (size_t i = 0; i < info->windows.count; i++)
        table->rows +=
            (int64_t)(table->kind == BLOCK_SPANS ? info->windows.items[i].span_count
                                                 : info->windows.items[i].activity_count);
    text_printf(&declaration, "CREATE TABLE x (id INTEGER, window_id INTEGER");
    for (size_t i = 0; i < table->layout->field_count; i++)
        text_printf(&declaration, ", %s INTEGER", table->layout->fields[i].name);
    text_append(&declaration, ")", 1);
    if (table->indexes && !declaration.failed)
        status = sqlite3_declare_vtab(db, declaration.bytes);
    text_free(&declaration);
    if (status != SQLITE_OK) {
        detail_disconnect(&table->base);
        return status;
    }
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    *result = &table->base;
    return SQLITE_OK;
}

static char classify_term(const struct detail_table *table,
                          const struct sqlite3_index_constraint *term)
{
    const struct field *field;

    if (term->iColumn == COLUMN_START || term->iColumn == COLUMN_END) {
        if (term->op == SQLITE_INDEX_CONSTRAINT_GT || term->op == SQLITE_INDEX_CONSTRAINT_GE)
            return TAKES_EARLIEST;
        if (term->op == SQLITE_INDEX_CONSTRAINT_LT || term->op == SQLITE_INDEX_CONSTRAINT_LE)
            return TAKES_LATEST;
        return 0;
    }
    if (term->op != SQLITE_INDEX_CONSTRAINT_EQ)
        return 0;
    if (term->iColumn < FIRST_FIELD)
        return term->iColumn == COLUMN_WINDOW ? TAKES_WINDOW : TAKES_ID;
    field = &table->layout->fields[term->iColumn - FIRST_FIELD];
    return is_link(field) || strcmp(field->name, "correlation") == 0 ? TAKES_KEY : 0;
}

static int detail_plan(sqlite3_vtab *base, sqlite3_index_info *plan)
{
    const struct detail_table *table = (struct detail_table *)base;
    char *takes = sqlite3_malloc(plan->nConstraint + 1);
    int64_t rows = table->rows + 1000; /* a scan must lose to a look-up in a tiny table too */
    int count = 0;

    if (!takes)
        return SQLITE_NOMEM;
    takes[0] = '\0';
    for (int i = 0; i < plan->nConstraint; i++) {
        char kind = classify_term(table, &plan->aConstraint[i]);

        if (!kind || !plan->aConstraint[i].usable || strchr(takes, kind))
            continue;
        takes[count++] = kind;
        takes[count] = '\0';
        plan->aConstraintUsage[i].argvIndex = count;
        if (kind == TAKES_KEY)
            plan->idxNum = plan->aConstraint[i].iColumn - FIRST_FIELD;
        rows = kind == TAKES_ID ? 1 : min_i64(rows, kind == TAKES_KEY ? 4 : rows / 2 + 1);
    }
    plan->estimatedRows = rows;
    plan->estimatedCost = (double)rows;
    plan->idxStr = takes;
    plan->needToFreeIdxStr = true;
    return SQLITE_OK;
}

static int detail_open(sqlite3_vtab *base, sqlite3_vtab_cursor **result)
{
    struct detail_cursor *cursor = calloc(1, sizeof(*cursor));

    (void)base;
    *result = (sqlite3_vtab_cursor *)cursor;
    return cursor ? SQLITE_OK : SQLITE_NOMEM;
}

static int detail_close(sqlite3_vtab_cursor *base)
{
    free(base);
    return SQLITE_OK;
}

static int64_t window_id(const struct detail_table *table, const struct place *place)
{
    return profile_info(table->profile)->windows.items[place->window].id;
}

static int detail_next(sqlite3_vtab_cursor *base)
{
    struct detail_cursor *cursor = (struct detail_cursor *)base;
    const struct detail_table *table = (struct detail_table *)base->pVtab;

    if (cursor->entry)
        cursor->id = cursor->entry < cursor->entries_end ? cursor->entry++->id : INT64_MAX;
    else
        cursor->id++;
    while (cursor->id <= cursor->last_id &&
           (!cursor->place || cursor->id >= cursor->place->end_id)) {
        const struct place *place = find_place(table, cursor->id);

        if (cursor->entry ||
            (block_touches(&place->extent, cursor->earliest_ns, cursor->latest_ns) &&
             (!cursor->window || cursor->window == window_id(table, place))))
            cursor->place = place;
        else
            cursor->id = place->end_id;
    }
    return SQLITE_OK;
}

static const struct key_entry *first_above(const struct key_index *index, int64_t value,
                                           bool or_equal)
{
    size_t low = 0, high = index->entries.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        int64_t there = index->entries.items[middle].value;

        if (there > value || (or_equal && there == value))
            high = middle;
        else
            low = middle + 1;
    }
    return index->entries.items + low;
}

static int look_up(struct detail_cursor *cursor, size_t field, int64_t value, struct error *error)
{
    struct detail_table *table = (struct detail_table *)cursor->base.pVtab;
    const struct key_index *index = &table->indexes[field];

    if (!index->built && build_index(table, field, error))
        return -1;
    if (!index->entries.count) {
        cursor->last_id = 0;
        return 0;
    }
    cursor->entry = first_above(index, value, true);
    cursor->entries_end = first_above(index, value, false);
    return 0;
}

static int detail_filter(sqlite3_vtab_cursor *base, int key_field, const char *takes, int count,
                         sqlite3_value **values)
{
    struct detail_cursor *cursor = (struct detail_cursor *)base;
    struct detail_table *table = (struct detail_table *)base->pVtab;
    struct error failure = {0};
    int64_t key = 0;

    if (!table->listed && list_places(table, &failure))
        return table_fail(base->pVtab, &failure);
    *cursor = (struct detail_cursor){*base, .last_id = table->rows, .earliest_ns = INT64_MIN,
                                     .latest_ns = INT64_MAX};
    for (int i = 0; i < count; i++) {
        int type = sqlite3_value_type(values[i]);
        int64_t value = sqlite3_value_int64(values[i]);

        if (type == SQLITE_NULL)
            cursor->last_id = 0;
        if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
            continue;
        if (takes[i] == TAKES_ID) {
            cursor->id = clamp_i64(value, 1, table->rows + 1) - 1;
            cursor->last_id = min_i64(cursor->last_id, value);
        } else if (takes[i] == TAKES_KEY) {
            key = strchr(takes, TAKES_ID) ? 0 : value;
        } else if (takes[i] == TAKES_WINDOW) {
            cursor->window = value;
        } else { /* rounding a fraction either way keeps every integer that passes */
            *(takes[i] == TAKES_EARLIEST ? &cursor->earliest_ns : &cursor->latest_ns) = value;
        }
    }
    if (key && look_up(cursor, (size_t)key_field, key, &failure))
        return table_fail(base->pVtab, &failure);
    return detail_next(base);
}

static int detail_ended(sqlite3_vtab_cursor *base)
{
    const struct detail_cursor *cursor = (struct detail_cursor *)base;

    return cursor->id > cursor->last_id;
}

static int detail_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    const struct detail_cursor *cursor = (struct detail_cursor *)base;
    struct detail_table *table = (struct detail_table *)base->pVtab;
    struct error failure = {0};
    int64_t value = column == COLUMN_WINDOW ? window_id(table, cursor->place) : cursor->id;

    if (column >= FIRST_FIELD &&
        read_value(table, cursor->place, cursor->id, &table->layout->fields[column - FIRST_FIELD],
                   &value, &failure))
        return table_fail(base->pVtab, &failure);
    sqlite3_result_int64(context, value);
    return SQLITE_OK;
}

static int detail_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid)
{
    *rowid = ((struct detail_cursor *)base)->id;
    return SQLITE_OK;
}

static const sqlite3_module detail_module = {
    .xCreate = detail_connect,
    .xConnect = detail_connect,
    .xBestIndex = detail_plan,
    .xDisconnect = detail_disconnect,
    .xDestroy = detail_disconnect,
    .xOpen = detail_open,
    .xClose = detail_close,
    .xFilter = detail_filter,
    .xNext = detail_next,
    .xEof = detail_ended,
    .xColumn = detail_column,
    .xRowid = detail_rowid,
};

int detail_tables_create(sqlite3 *db, struct profile *profile, struct error *error)
{
    if (sqlite3_create_module(db, "blocks", &detail_module, profile) != SQLITE_OK)
        return error_no_memory(error);
    return sql_execute(db,
                       "CREATE VIRTUAL TABLE activity USING blocks;"
                       "CREATE VIRTUAL TABLE span USING blocks",
                       error);
}
