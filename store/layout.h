/*
 * How the records of store/model.h map to columns, so that one piece of code saves, loads, packs
 * and serves them all. Private to store/.
 */
#pragma once

#include <string.h>

#include "store/model.h"
#include "store/sql.h"

enum field_type {
    FIELD_U8,
    FIELD_BOOL,
    FIELD_I32,
    FIELD_U32,
    FIELD_64, /* signed or not, or the bits of a double */
    FIELD_DOUBLE,
};

struct field {
    const char *name;
    size_t offset;
    enum field_type type;
};

/* The fields are the table's columns in order, after its key: `id` or `window_id`. */
struct layout {
    const char *table;
    size_t record_size;
    const struct field *fields;
    size_t field_count;
};

extern const struct layout process_layout, thread_layout, device_layout, frame_layout, shape_layout;
extern const struct layout activity_layout, span_layout, coverage_layout, counter_layout;
extern const struct layout memory_event_layout, kernel_metric_layout;
extern const struct layout stall_total_layout, stall_sample_layout;

static inline int64_t field_get(const struct field *field, const void *record)
{
    const char *at = (const char *)record + field->offset;
    int64_t wide;

    switch (field->type) {
    case FIELD_U8:
    case FIELD_BOOL:
        return *(const uint8_t *)at;
    case FIELD_I32:
        return *(const int32_t *)at;
    case FIELD_U32:
        return *(const uint32_t *)at;
    default:
        memcpy(&wide, at, sizeof(wide));
        return wide;
    }
}

static inline void field_set(const struct field *field, void *record, int64_t value)
{
    char *at = (char *)record + field->offset;

    switch (field->type) {
    case FIELD_U8:
        *(uint8_t *)at = (uint8_t)value;
        break;
    case FIELD_BOOL:
        *(bool *)at = value != 0;
        break;
    case FIELD_I32:
    case FIELD_U32:
        *(uint32_t *)at = (uint32_t)value;
        break;
    default:
        memcpy(at, &value, sizeof(value));
    }
}

/* Saves records[from..to). Their key is `window`, or where that is 0, their index plus 1. */
int layout_save(const struct layout *layout, sqlite3 *db, int64_t window, const void *records,
                size_t from, size_t to, struct error *error);
/* Fills a record from a row of SELECT * on its table. */
void layout_read(const struct layout *layout, const struct sql *row, void *record);

/* Appends each row to a typed array. Running out of memory fails the statement. */
#define layout_read_all(layout, rows, array)                                                       \
    while (sql_step(rows)) {                                                                       \
        if (array_reserve(array, (array)->count + 1))                                              \
            layout_read(layout, rows, &(array)->items[(array)->count++]);                          \
        else                                                                                       \
            error_no_memory(&(rows)->failure);                                                     \
    }
