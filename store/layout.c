#include "store/layout.h"

#include "util/array.h"
#include "util/text.h"

/* clang-format off */
#define TYPE_OF(value) _Generic(value, \
    uint8_t: FIELD_U8, bool: FIELD_BOOL, int32_t: FIELD_I32, uint32_t: FIELD_U32, \
    int64_t: FIELD_64, uint64_t: FIELD_64, double: FIELD_DOUBLE)
#define F(member) {#member, offsetof(RECORD, member), TYPE_OF(((RECORD *)0)->member)}
#define LAYOUT(name, table, ...) \
    static const struct field name##_fields[] = {__VA_ARGS__}; \
    const struct layout name##_layout = {table, sizeof(RECORD), name##_fields, COUNT_OF(name##_fields)}
/* clang-format on */

#define RECORD struct process
LAYOUT(process, "process", F(host), F(name), F(pid), F(started_ns), F(rank));
#undef RECORD

#define RECORD struct thread
LAYOUT(thread, "thread", F(process), F(tid), F(name));
#undef RECORD

#define RECORD struct device
LAYOUT(device, "device", F(number), F(rank), F(host), F(uuid), F(name), F(vendor), F(compute_major),
       F(compute_minor), F(multiprocessors), F(clock_khz), F(threads_per_multiprocessor),
       F(registers_per_multiprocessor), F(shared_bytes_per_multiprocessor), F(memory_bytes));
#undef RECORD

#define RECORD struct frame
LAYOUT(frame, "frame", F(caller), F(kind), F(name), F(file), F(line));
#undef RECORD

#define RECORD struct launch_shape
LAYOUT(shape, "shape", F(grid[0]), F(grid[1]), F(grid[2]), F(block[0]), F(block[1]), F(block[2]),
       F(registers), F(shared_bytes));
#undef RECORD

#define RECORD struct activity
LAYOUT(activity, "activity", F(start_ns), F(end_ns), F(correlation), F(bytes), F(stream),
       F(process), F(device), F(name), F(attributes), F(shape), F(launch), F(kind), F(direction),
       F(memory), F(in_graph));
#undef RECORD

#define RECORD struct span
LAYOUT(span, "span", F(start_ns), F(end_ns), F(correlation), F(thread), F(name), F(attributes),
       F(stack), F(parent), F(kind), F(carried));
#undef RECORD

#define RECORD struct coverage
LAYOUT(coverage, "coverage", F(start_ns), F(end_ns), F(process), F(device), F(kind));
#undef RECORD

#define RECORD struct counter_sample
LAYOUT(counter, "counter_sample", F(time_ns), F(device), F(name), F(unit), F(value));
#undef RECORD

#define RECORD struct memory_event
LAYOUT(memory_event, "memory_event", F(time_ns), F(device), F(bytes), F(allocated_bytes),
       F(reserved_bytes));
#undef RECORD

#define RECORD struct kernel_metric
LAYOUT(kernel_metric, "kernel_metric", F(device), F(launch_number), F(kernel), F(section), F(name),
       F(unit), F(text), F(value));
#undef RECORD

#define RECORD struct stall_total
LAYOUT(stall_total, "stall_total", F(device), F(kernel), F(reason), F(samples), F(not_issued));
#undef RECORD

#define RECORD struct stall_sample
LAYOUT(stall_sample, "stall_sample", F(at.device), F(at.kernel), F(at.reason), F(at.samples),
       F(at.not_issued), F(offset), F(code), F(stack), F(instruction), F(file), F(line), F(weight));
#undef RECORD

static void bind_record(const struct layout *layout, struct sql *insert, const char *record)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];

        if (field->type == FIELD_DOUBLE)
            sql_bind_double(insert, *(const double *)(record + field->offset));
        else
            sql_bind_int(insert, field_get(field, record));
    }
}

int layout_save(const struct layout *layout, sqlite3 *db, int64_t window, const void *records,
                size_t from, size_t to, struct error *error)
{
    struct text text = {0};
    struct sql insert;

    if (from >= to)
        return 0;
    text_printf(&text, "INSERT OR REPLACE INTO %s VALUES (?", layout->table);
    for (size_t i = 0; i < layout->field_count; i++)
        text_append(&text, ",?", 2);
    text_append(&text, ")", 1);
    sql_prepare(&insert, db, text.failed ? NULL : text.bytes);
    text_free(&text);
    for (size_t i = from; i < to; i++) {
        sql_bind_int(&insert, window ? window : (int64_t)i + 1);
        bind_record(layout, &insert, (const char *)records + i * layout->record_size);
        sql_run(&insert);
    }
    return sql_finish(&insert, error);
}

void layout_read(const struct layout *layout, const struct sql *row, void *record)
{
    memset(record, 0, layout->record_size);
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];

        if (field->type == FIELD_DOUBLE)
            *(double *)((char *)record + field->offset) = sql_double(row, (int)i + 1);
        else
            field_set(field, record, sql_int(row, (int)i + 1));
    }
}
