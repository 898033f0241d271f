#include "store/block.h"

#include <inttypes.h>

#include "util/hash.h"
#include "util/number.h"

#define NUMBER_BYTES 10

/* Inlined for each type, so that the loop need not ask which it is. */
__attribute__((always_inline)) static inline uint8_t *
pack_field(struct field field, const char *records, size_t stride, size_t count, uint8_t *at)
{
    uint64_t before = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t value = (uint64_t)field_get(&field, records + i * stride);
        uint64_t change = value - before, zigzag = (change << 1) ^ -(change >> 63);

        for (; zigzag >= 0x80; zigzag >>= 7)
            *at++ = (uint8_t)(zigzag | 0x80);
        *at++ = (uint8_t)zigzag;
        before = value;
    }
    return at;
}

static size_t pack(const struct layout *layout, const char *records, size_t count, uint8_t *bytes)
{
    uint8_t *at = bytes;
    uint64_t checksum;

    for (size_t f = 0; f < layout->field_count; f++) {
        const struct field *field = &layout->fields[f];

#define PACK_AS(type)                                                                              \
    pack_field((struct field){NULL, field->offset, type}, records, layout->record_size, count, at)
        if (field->type == FIELD_64)
            at = PACK_AS(FIELD_64);
        else if (field->type == FIELD_U32)
            at = PACK_AS(FIELD_U32);
        else if (field->type == FIELD_U8 || field->type == FIELD_BOOL)
            at = PACK_AS(FIELD_U8);
        else
            at = PACK_AS(field->type);
#undef PACK_AS
    }
    checksum = hash_bytes(bytes, (size_t)(at - bytes));
    memcpy(at, &checksum, sizeof(checksum));
    return (size_t)(at - bytes) + sizeof(checksum);
}

static bool unpack(const struct layout *layout, const uint8_t *bytes, size_t size, char *records,
                   size_t count)
{
    size_t at = 0;
    uint64_t checksum;

    if (size < sizeof(checksum))
        return false;
    size -= sizeof(checksum);
    memcpy(&checksum, bytes + size, sizeof(checksum));
    if (checksum != hash_bytes(bytes, size))
        return false;
    memset(records, 0, count * layout->record_size);
    for (size_t f = 0; f < layout->field_count; f++) {
        const struct field field = layout->fields[f];
        const size_t stride = layout->record_size;
        uint64_t value = 0;

        for (size_t i = 0; i < count; i++) {
            uint64_t zigzag = 0;
            unsigned shift = 0;

            do {
                if (at == size || shift > 63)
                    return false;
                zigzag |= (uint64_t)(bytes[at] & 0x7f) << shift;
                shift += 7;
            } while (bytes[at++] & 0x80);
            value += (zigzag >> 1) ^ -(zigzag & 1);
            field_set(&field, records + i * stride, (int64_t)value);
        }
    }
    return at == size;
}

static struct block_extent measure(enum block_kind kind, const void *records, size_t count)
{
    struct block_extent extent = {INT64_MAX, INT64_MIN, 0};
    const struct activity *activities = records;
    const struct span *spans = records;

    for (size_t i = 0; i < count; i++) {
        bool is_span = kind == BLOCK_SPANS;

        extent.start_ns =
            min_i64(extent.start_ns, is_span ? spans[i].start_ns : activities[i].start_ns);
        extent.end_ns = max_i64(extent.end_ns, is_span ? spans[i].end_ns : activities[i].end_ns);
        if (!is_span)
            extent.devices |= block_device_bit(activities[i].device);
    }
    return extent;
}

static int save_kind(sqlite3 *db, int64_t window, enum block_kind kind, const void *records,
                     size_t total, struct error *error)
{
    const struct layout *layout = block_layout(kind);
    uint8_t *bytes = malloc(layout->field_count * BLOCK_RECORDS * NUMBER_BYTES + sizeof(uint64_t));
    struct sql insert;

    if (!bytes)
        return error_no_memory(error);
    sql_prepare(&insert, db, "INSERT INTO block VALUES (?, ?, ?, ?, ?, ?, ?)");
    for (size_t first = 0; first < total; first += BLOCK_RECORDS) {
        const char *block = (const char *)records + first * layout->record_size;
        size_t count = total - first < BLOCK_RECORDS ? total - first : BLOCK_RECORDS;
        struct block_extent extent = measure(kind, block, count);

        sql_bind_all(&insert, window, kind, (int64_t)(first / BLOCK_RECORDS), extent.start_ns,
                     extent.end_ns, (int64_t)extent.devices);
        sql_bind_blob(&insert, bytes, pack(layout, block, count, bytes));
        sql_run(&insert);
    }
    free(bytes);
    return sql_finish(&insert, error);
}

int block_save_all(sqlite3 *db, int64_t window, const struct timeline *timeline,
                   struct error *error)
{
    if (save_kind(db, window, BLOCK_ACTIVITIES, timeline->activities.items,
                  timeline->activities.count, error))
        return -1;
    return save_kind(db, window, BLOCK_SPANS, timeline->spans.items, timeline->spans.count, error);
}

static int report_damage(const struct block_reader *reader, struct error *error)
{
    return error_set(error, ERROR_SYSTEM, "the profile is damaged in window %" PRId64,
                     reader->window->id);
}

int block_reader_open(struct block_reader *reader, const struct profile *profile,
                      const struct profile_window *window, enum block_kind kind,
                      struct error *error)
{
    sqlite3 *db = profile_segment(profile, window->segment);
    struct sql rows;

    *reader = (struct block_reader){
        .dictionary = profile_dictionary(profile),
        .window = window,
        .kind = kind,
        .records = kind == BLOCK_SPANS ? window->span_count : window->activity_count,
    };
    if (!reader->records)
        return 0;
    sql_prepare(&reader->select, db,
                "SELECT records FROM block WHERE window_id = ? AND kind = ? AND number = ?");
    sql_prepare(&rows, db,
                "SELECT start_ns, end_ns, devices FROM block WHERE window_id = ? AND kind = ?"
                " ORDER BY number");
    sql_bind_all(&rows, window->id, kind);
    while (sql_step(&rows)) {
        struct block_extent extent = {sql_int(&rows, 0), sql_int(&rows, 1),
                                      (uint64_t)sql_int(&rows, 2)};

        if (!array_push(&reader->extents, extent))
            error_no_memory(&rows.failure);
    }
    if (sql_finish(&rows, error))
        return -1;
    if (reader->extents.count != (reader->records - 1) / BLOCK_RECORDS + 1)
        return report_damage(reader, error);
    return 0;
}

void block_reader_close(struct block_reader *reader)
{
    sql_finish(&reader->select, NULL);
    array_free(&reader->extents);
}

size_t block_size(const struct block_reader *reader, size_t number)
{
    size_t left = reader->records - number * BLOCK_RECORDS;

    return left < BLOCK_RECORDS ? left : BLOCK_RECORDS;
}

bool activity_is_valid(const struct activity *activity, const struct dictionary *dictionary)
{
    return activity->device && activity->device <= dictionary->devices.count &&
           activity->process <= dictionary->processes.count &&
           activity->shape <= dictionary->shapes.count &&
           activity->name <= intern_count(&dictionary->strings) &&
           activity->attributes <= intern_count(&dictionary->strings) &&
           activity->kind <= ACTIVITY_GRAPH && activity->direction <= COPY_HOST_TO_HOST &&
           activity->memory <= MEMORY_MANAGED;
}

bool span_is_valid(const struct span *span, const struct dictionary *dictionary)
{
    return span->thread <= dictionary->threads.count && span->stack <= dictionary->frames.count &&
           span->name <= intern_count(&dictionary->strings) &&
           span->attributes <= intern_count(&dictionary->strings) && span->kind <= SPAN_SYSTEM;
}

static bool records_are_valid(const struct block_reader *reader, const void *records, size_t count)
{
    const struct activity *activities = records;
    const struct span *spans = records;
    size_t span_count = reader->window->span_count;
    bool valid = true;

    for (size_t i = 0; i < count && valid; i++)
        if (reader->kind == BLOCK_SPANS)
            valid = span_is_valid(&spans[i], reader->dictionary) && spans[i].parent <= span_count;
        else
            valid = activity_is_valid(&activities[i], reader->dictionary) &&
                    activities[i].launch <= span_count;
    return valid;
}

int block_read(struct block_reader *reader, size_t number, void *records, struct error *error)
{
    const struct error *failure = &reader->select.failure;
    size_t count = block_size(reader, number), size;
    bool whole = false;

    sql_bind_all(&reader->select, reader->window->id, reader->kind, (int64_t)number);
    if (sql_step(&reader->select)) {
        const uint8_t *bytes = sql_blob(&reader->select, 0, &size);

        whole = unpack(block_layout(reader->kind), bytes, size, records, count) &&
                records_are_valid(reader, records, count);
        sql_reset(&reader->select);
    }
    if (failure->kind != ERROR_NONE)
        return error_set(error, failure->kind, "%s", error_message(failure));
    return whole ? 0 : report_damage(reader, error);
}
