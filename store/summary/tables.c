/* Merges, stores and loads the rows of any summary table, by one description of each. */
#include <stddef.h>

#include "store/summary/summary.h"
#include "store/summary/summary_schema.sql.h"
#include "util/hash.h"
#include "util/number.h"
#include "util/text.h"

#define MAX_COLUMNS 32

union cell {
    int64_t integer;
    double real;
};

/* Any ARRAY_OF rows in a summary. */
typedef struct __attribute__((may_alias)) {
    union cell *items;
    size_t count, capacity;
} any_rows;

/*
 * `rules` has a letter for each field, saying how two rows merge:
 *   w  key: the window        d  key: a device        k  any other key
 *   +  sum                    f  sum of reals         <  least        >  greatest        =  first
 */
struct table {
    const char *name, *rules;
    size_t columns, offset;
};

#define TABLE(member, row, letters)                                                                \
    {                                                                                              \
        "summary_" #member, letters,                                                               \
            sizeof(char[sizeof(struct row) == 8 * (sizeof(letters) - 1) &&                         \
                                sizeof(letters) <= MAX_COLUMNS                                     \
                            ? (int)sizeof(letters) - 1                                             \
                            : -1]),                                                                \
            offsetof(struct summary, member)                                                       \
    }

static const struct table tables[TABLE_COUNT] = {
    [TABLE_DEVICES] = TABLE(devices, device_row, "wd<>++++++++++++++"),
    [TABLE_KERNELS] = TABLE(kernels, kernel_row, "dkk++<>f++++="),
    [TABLE_IDLE] = TABLE(idle, idle_row, "dkkk++"),
    [TABLE_GAPS] = TABLE(gaps, gap_row, "dk==============="),
    [TABLE_PATHS] = TABLE(paths, path_row, "k==<>="),
    [TABLE_LAUNCHES] = TABLE(launches, launch_row, "dkkkkk+++"),
    [TABLE_STEPS] = TABLE(steps, step_row, "kkd>===<+<>++++++++++++++++"),
    [TABLE_STEP_KERNELS] = TABLE(step_kernels, step_kernel_row, "kkdk++"),
    [TABLE_TRANSFERS] = TABLE(transfers, transfer_row, "dkkk+++++"),
    [TABLE_COLLECTIVES] = TABLE(collectives, collective_row, "dkk>=====++"),
    [TABLE_CALLS] = TABLE(calls, call_row, "kk++>"),
    [TABLE_MEMORY] = TABLE(memory, memory_row, "d++++>>"),
    [TABLE_CLOCKS] = TABLE(clocks, clock_row, "d>+f"),
};

static any_rows *rows_of(const struct summary *summary, enum summary_table table)
{
    return (any_rows *)((char *)summary + tables[table].offset);
}

#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/* Keys come first in a row. */
ALWAYS_INLINE size_t key_columns(enum summary_table id)
{
    return strspn(tables[id].rules, "wdk");
}

/* The slot that holds the row's key, or the free one where it belongs. */
ALWAYS_INLINE uint32_t *slot_find(const struct summary *summary, enum summary_table id,
                                  const void *row)
{
    const struct row_index *index = &summary->indexes[id];
    const union cell *cells = rows_of(summary, id)->items, *key = row;
    size_t keys = key_columns(id);
    uint64_t hash = 0;

    for (size_t i = 0; i < keys; i++)
        hash = (hash + (uint64_t)key[i].integer) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash_u64(hash);; at++) {
        uint32_t *slot = &index->slots[at & (index->size - 1)];
        int64_t difference = 0;

        if (!*slot)
            return slot;
        for (size_t i = 0; i < keys; i++)
            difference |= cells[(*slot - 1) * tables[id].columns + i].integer ^ key[i].integer;
        if (!difference)
            return slot;
    }
}

static bool index_rebuild(struct summary *summary, enum summary_table id, size_t size)
{
    const any_rows *rows = rows_of(summary, id);
    uint32_t *slots = calloc(size, sizeof(*slots));

    if (!slots)
        return false;
    free(summary->indexes[id].slots);
    summary->indexes[id] = (struct row_index){slots, size};
    for (size_t i = 0; i < rows->count; i++)
        *slot_find(summary, id, rows->items + i * tables[id].columns) = (uint32_t)i + 1;
    return true;
}

ALWAYS_INLINE void cells_merge(enum summary_table id, union cell *into, const union cell *from)
{
    const char *rules = tables[id].rules;

#pragma GCC unroll 16
    for (size_t i = 0; i < tables[id].columns; i++, rules++, into++, from++) {
        if (*rules == '+' && __builtin_add_overflow(into->integer, from->integer, &into->integer))
            into->integer = INT64_MAX;
        else if (*rules == 'f')
            into->real += from->real;
        else if (*rules == '<')
            into->integer = min_i64(into->integer, from->integer);
        else if (*rules == '>')
            into->integer = max_i64(into->integer, from->integer);
    }
}

ALWAYS_INLINE void *row_merge(struct summary *summary, enum summary_table id, const void *row)
{
    any_rows *rows = rows_of(summary, id);
    size_t columns = tables[id].columns, size = summary->indexes[id].size;
    union cell *cells;
    uint32_t *slot;

    if (rows->count * 2 >= size && !index_rebuild(summary, id, size ? size * 2 : 64))
        return NULL;
    slot = slot_find(summary, id, row);
    if (*slot) {
        cells = rows->items + (*slot - 1) * columns;
        cells_merge(id, cells, row);
        return cells;
    }
    if (rows->count == rows->capacity)
        rows->items =
            array_grow(rows->items, &rows->capacity, rows->count + 1, columns * sizeof(*cells));
    if (rows->count == rows->capacity)
        return NULL;
    cells = rows->items + rows->count * columns;
    *slot = (uint32_t)++rows->count;
    return memcpy(cells, row, columns * sizeof(*cells));
}

/* The tables that take a row for every event get code of their own, with their rules folded in. */
void *summary_merge(struct summary *summary, enum summary_table id, const void *row)
{
    switch (id) {
    case TABLE_KERNELS:
        return row_merge(summary, TABLE_KERNELS, row);
    case TABLE_IDLE:
        return row_merge(summary, TABLE_IDLE, row);
    case TABLE_PATHS:
        return row_merge(summary, TABLE_PATHS, row);
    case TABLE_LAUNCHES:
        return row_merge(summary, TABLE_LAUNCHES, row);
    case TABLE_STEP_KERNELS:
        return row_merge(summary, TABLE_STEP_KERNELS, row);
    case TABLE_CALLS:
        return row_merge(summary, TABLE_CALLS, row);
    default:
        return row_merge(summary, id, row);
    }
}

void *summary_find(const struct summary *summary, enum summary_table id, const void *row)
{
    uint32_t found = summary->indexes[id].size ? *slot_find(summary, id, row) : 0;

    return found ? rows_of(summary, id)->items + (found - 1) * tables[id].columns : NULL;
}

int summary_keep_devices(struct summary *summary, const bool *keep, size_t count,
                         struct error *error)
{
    for (enum summary_table id = 0; id < TABLE_COUNT; id++) {
        const char *column = strchr(tables[id].rules, 'd');
        any_rows *rows = rows_of(summary, id);
        size_t columns = tables[id].columns, kept = 0;

        if (!column || !rows->count)
            continue;
        for (size_t i = 0; i < rows->count; i++) {
            const union cell *row = rows->items + i * columns;
            uint64_t device = (uint64_t)row[column - tables[id].rules].integer;

            if (device ? device <= count && keep[device - 1] : id == TABLE_MEMORY)
                memmove(rows->items + kept++ * columns, row, columns * sizeof(*row));
        }
        rows->count = kept;
        if (!index_rebuild(summary, id, summary->indexes[id].size))
            return error_no_memory(error);
    }
    return 0;
}

void summary_free(struct summary *summary)
{
    for (enum summary_table id = 0; id < TABLE_COUNT; id++) {
        free(rows_of(summary, id)->items);
        free(summary->indexes[id].slots);
    }
    *summary = (struct summary){0};
}

const char *summary_schema(void)
{
    return summary_schema_sql;
}

/* Prepares and frees `sql`. */
static sqlite3_stmt *statement_take(sqlite3 *database, struct text *sql)
{
    sqlite3_stmt *statement = NULL;

    if (!sql->failed)
        sqlite3_prepare_v2(database, text_string(sql), -1, &statement, NULL);
    text_free(sql);
    return statement;
}

static int table_finish(sqlite3 *database, sqlite3_stmt *statement, int status,
                        const struct table *table, struct error *error)
{
    if (status == SQLITE_NOMEM)
        error_no_memory(error);
    else if (status != SQLITE_DONE)
        error_set(error, ERROR_SYSTEM, "%s: %s", table->name, sqlite3_errmsg(database));
    sqlite3_finalize(statement);
    return status == SQLITE_DONE ? 0 : -1;
}

/* The field that is the table's second column. */
static size_t first_field(const struct table *table)
{
    return table->rules[0] == 'w';
}

static int table_save(sqlite3 *database, int64_t window, const struct table *table,
                      const any_rows *rows, struct error *error)
{
    struct text sql = {0};
    sqlite3_stmt *insert;
    int status;

    text_printf(&sql, "INSERT INTO %s VALUES (?", table->name);
    for (size_t field = first_field(table); field < table->columns; field++)
        text_printf(&sql, ",?");
    text_printf(&sql, ")");
    insert = statement_take(database, &sql);
    status = insert ? SQLITE_DONE : SQLITE_ERROR;
    for (size_t i = 0; i < rows->count && status == SQLITE_DONE; i++) {
        const union cell *row = rows->items + i * table->columns;
        int column = 1;

        sqlite3_reset(insert);
        sqlite3_bind_int64(insert, column, window);
        for (size_t field = first_field(table); field < table->columns; field++) {
            if (table->rules[field] == 'f')
                sqlite3_bind_double(insert, ++column, row[field].real);
            else
                sqlite3_bind_int64(insert, ++column, row[field].integer);
        }
        status = sqlite3_step(insert);
    }
    return table_finish(database, insert, status, table, error);
}

int summary_of_window(struct summary *summary, int64_t window, const struct timeline *timeline,
                      struct error *error)
{
    struct summary_options options = SUMMARY_WHOLE;

    options.window = window;
    if (timeline->mode != PROFILE_IMPORTED)
        options.gap_limit = 20;
    return summary_compute(summary, timeline, &options, error);
}

int summary_store(sqlite3 *database, int64_t window, const struct summary *summary,
                  struct error *error)
{
    for (enum summary_table id = 0; id < TABLE_COUNT; id++) {
        if (rows_of(summary, id)->count &&
            table_save(database, window, &tables[id], rows_of(summary, id), error))
            return -1;
    }
    return 0;
}

static int table_load(struct summary *summary, enum summary_table id, sqlite3 *database,
                      int64_t first, int64_t last, struct error *error)
{
    const struct table *table = &tables[id];
    union cell row[MAX_COLUMNS] = {0};
    struct text sql = {0};
    sqlite3_stmt *select;
    int status = SQLITE_ERROR;

    text_printf(&sql, "SELECT * FROM %s WHERE window_id BETWEEN %lld AND %lld", table->name,
                (long long)first, (long long)last);
    select = statement_take(database, &sql);
    while (select && (status = sqlite3_step(select)) == SQLITE_ROW) {
        int column = first_field(table) ? 0 : 1;

        for (size_t field = 0; field < table->columns; field++) {
            if (table->rules[field] == 'f')
                row[field].real = sqlite3_column_double(select, column++);
            else
                row[field].integer = sqlite3_column_int64(select, column++);
        }
        if (!summary_merge(summary, id, row)) {
            status = SQLITE_NOMEM;
            break;
        }
    }
    return table_finish(database, select, status, table, error);
}

int summary_load(struct summary *summary, sqlite3 *database, unsigned parts, int64_t first,
                 int64_t last, struct error *error)
{
    for (enum summary_table id = 0; id < TABLE_COUNT; id++) {
        if ((parts >> id & 1) && table_load(summary, id, database, first, last, error) < 0)
            return -1;
    }
    return 0;
}

const char *const idle_cause_names[CAUSE_COUNT + 1] = {"profiler_overhead",
                                                       "data_loading",
                                                       "compilation",
                                                       "memory_allocation",
                                                       "io",
                                                       "garbage_collection",
                                                       "pageable_copy",
                                                       "host_wait",
                                                       "host_sync",
                                                       "launch_overhead",
                                                       "host_compute",
                                                       "unknown",
                                                       "dependency_wait",
                                                       NULL};

const char *idle_cause_name(enum idle_cause cause)
{
    return idle_cause_names[cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN];
}
