/* Builds a query's result: fields, caveats, pages, and what to say when there is no data. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "queries/query.h"
#include "store/profile.h"
#include "util/clock.h"
#include "util/text.h"

/* The profile's own caveats may use this much of a result. */
#define PROFILE_CAVEAT_BYTES 1600

void query_begin_bare(struct query *query, const struct scope *scope, struct error *error)
{
    *query = (struct query){
        .scope = *scope, .result = json_object(), .caveats = json_array(), .error = error};
    query_allocated(query, query->result && query->caveats);
}

void query_set(struct query *query, json_t *object, const char *key, json_t *value)
{
    query_allocated(query, json_object_set_new(object, key, value) == 0);
}

void query_append(struct query *query, json_t *array, json_t *value)
{
    query_allocated(query, json_array_append_new(array, value) == 0);
}

json_t *query_child(struct query *query, json_t *parent, const char *key, json_t *child)
{
    int status =
        key ? json_object_set_new(parent, key, child) : json_array_append_new(parent, child);

    return query_allocated(query, status == 0) ? child : NULL;
}

void query_pack(struct query *query, json_t *object, const char *format, ...)
{
    va_list arguments;
    json_t *fields;

    va_start(arguments, format);
    fields = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    query_allocated(query, json_object_update(object, fields) == 0);
    json_decref(fields);
}

void query_printf(struct query *query, json_t *object, const char *key, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    query_set(query, object, key, json_vsprintf(format, arguments));
    va_end(arguments);
}

void query_set_int(struct query *query, json_t *object, const char *key, int64_t value)
{
    query_set(query, object, key, json_integer(value));
}

void query_set_percent(struct query *query, json_t *object, const char *key, int64_t part,
                       int64_t whole)
{
    query_set(query, object, key, json_real(percent((double)part, (double)whole)));
}

void query_set_kernel(struct query *query, json_t *object, int64_t name)
{
    const char *full = query_string(query, name);

    query_pack(query, object, "{so ss}", "kernel", short_name(full, KERNEL_NAME_BYTES), "kernel_id",
               kernel_id(full).text);
}

void query_set_device(struct query *query, json_t *object, int64_t id)
{
    const struct device *device = query_device(query, id);

    query_set_int(query, object, "device", device->number);
    if (device->rank != RANK_NONE)
        query_set_int(query, object, "rank", device->rank);
}

void query_caveat(struct query *query, const char *code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    query_append(query, query->caveats,
                 json_pack("{ss so}", "code", code, "message", json_vsprintf(format, arguments)));
    va_end(arguments);
}

size_t result_size(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

size_t query_size(const struct query *query)
{
    return result_size(query->result) + result_size(query->caveats);
}

void query_add_profile_caveats(struct query *query)
{
    const struct profile_info *info = profile_info(query->profile);
    size_t shown = 0;

    for (; shown < info->caveats.count && result_size(query->caveats) < PROFILE_CAVEAT_BYTES;
         shown++) {
        const struct profile_caveat *caveat = &info->caveats.items[shown];
        json_t *row = query_child(query, query->caveats, NULL, json_object());

        query_pack(query, row, "{so so}", "code", shortened(caveat->code, 60), "message",
                   shortened(caveat->message, 400));
        if (caveat->count > 1)
            query_set_int(query, row, "count", (int64_t)caveat->count);
    }
    if (shown < info->caveats.count)
        query_caveat(query, "more_caveats",
                     "%zu more caveats are left out; query_sql lists them all.",
                     info->caveats.count - shown);
    if (query->mode == PROFILE_DUTY_CYCLED)
        query_caveat(query, "duty_cycled",
                     "Counts and times cover only the observed windows, not the whole run. Time "
                     "between windows is unknown, not idle.");
}

bool query_table_has_rows(struct query *query, const char *table)
{
    char *sql = text_format("SELECT EXISTS (SELECT 1 FROM %s)", table);
    int64_t any = 0;

    for (size_t i = 0;
         query_allocated(query, sql) && !any && i < profile_segment_count(query->profile); i++)
        query_ok(query, sql_query_int(profile_segment(query->profile, i), sql, &any, query->error));
    free(sql);
    return any;
}

#define HOW_TO_RECORD "`stallscope record -- COMMAND`"

static void missing_explain(struct query *query)
{
    const struct profile_info *info = profile_info(query->profile);
    size_t activities = 0, spans = 0;
    const char *why;

    for (size_t i = 0; i < info->windows.count; i++) {
        activities += info->windows.items[i].activity_count;
        spans += info->windows.items[i].span_count;
    }
    if (activities) {
        query_printf(query, query->result, "missing",
                     "No GPU activity was observed on that device in that time. The profile runs "
                     "from 0 to %.3f ms; widen the scope.",
                     (double)info->trace_wall_ns / (double)MILLISECOND);
        return;
    }
    if (query_table_has_rows(query, "stall_total") || query_table_has_rows(query, "stall_sample"))
        why = "This profile has stall data but no GPU timeline, so it cannot say how busy the GPU "
              "was or where time went. top_stalls answers from it. For timing, run " HOW_TO_RECORD
              ".";
    else if (query_table_has_rows(query, "kernel_metric"))
        why = "This profile has kernel metrics but no GPU timeline, so it cannot say how busy the "
              "GPU was or where time went. query_sql reads the metrics. For timing, "
              "run " HOW_TO_RECORD ".";
    else if (query->mode == PROFILE_DUTY_CYCLED)
        why = "There is no GPU data: no window of this recording saw GPU work. If the job does use "
              "the GPU, run `stallscope record --full -- COMMAND`, and check `stallscope doctor`.";
    else if (query->mode == PROFILE_CONTINUOUS)
        why = "There is no GPU data: this recording saw no GPU work. If the job does use the GPU, "
              "check `stallscope doctor`.";
    else if (spans)
        why =
            "There is no GPU data in this profile, only host events. Capture it with " HOW_TO_RECORD
            ", or add ProfilerActivity.CUDA to torch.profiler's activities.";
    else
        why = "There is no GPU data in this profile: no kernels, copies or render stages. Capture "
              "them with " HOW_TO_RECORD ".";
    query_set(query, query->result, "missing", json_string(why));
}

bool query_require_activity(struct query *query)
{
    for (size_t i = 0; i < query->summary.devices.count; i++) {
        const struct device_row *row = &query->summary.devices.items[i];

        /* A window may lie wholly inside a kernel that started before it. */
        if (row->activities || busy_total(&row->busy))
            return true;
    }
    missing_explain(query);
    return false;
}

size_t query_budget(const struct query *query)
{
    /* Whoever asks for many rows gets a larger reply. */
    return QUERY_RESULT_BYTES * (query->scope.limit > QUERY_DEFAULT_ROWS ? 8 : 1);
}

bool query_read_cursor(struct query *query, size_t count, size_t *first)
{
    const char *cursor = query->scope.cursor;
    size_t digits = cursor ? strspn(cursor, "0123456789") : 0;

    *first = digits ? strtoull(cursor, NULL, 10) : 0;
    if (!cursor || (!cursor[digits] && *first <= count))
        return true;
    return query_ok(query, error_set(query->error, ERROR_INVALID,
                                     "the cursor is not from this question: pass the next_cursor "
                                     "of a call with the same arguments, or leave it out"));
}

size_t query_page(struct query *query, const char *key, size_t count, query_row_maker *make,
                  void *context)
{
    json_t *rows = query_child(query, query->result, key, json_array());
    size_t size = query_size(query) + 160 /* the fields below */, first, next;

    if (!query_read_cursor(query, count, &first))
        return 0;
    for (next = first; next < count && (int64_t)(next - first) < query->scope.limit; next++) {
        json_t *row = query_child(query, rows, NULL, json_object());

        make(query, row, next, context);
        if (query->failed)
            return next;
        size += result_size(row) + 1;
        if (size > query_budget(query) && next > first) {
            json_array_remove(rows, next - first);
            break;
        }
    }
    query_set_int(query, query->result, "rows_total", (int64_t)count);
    if (next < count) {
        query_printf(query, query->result, "left_out", "%zu more %s; pass next_cursor as cursor.",
                     count - next, key);
        query_printf(query, query->result, "next_cursor", "%zu", next);
    }
    return next;
}

double rounded(double value, int decimals)
{
    double scale = pow(10, decimals), result = round(value * scale) / scale;

    return isfinite(result) ? result : 0;
}

double percent(double part, double whole)
{
    return whole > 0 ? rounded(100 * part / whole, 2) : 0;
}

struct short_text duration_text(int64_t ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct short_text out;
    double value = (double)ns;
    size_t unit = 0;

    for (; fabs(value) >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    snprintf(out.text, sizeof(out.text), "%.*f %s",
             !unit || fabs(value) >= 99.95 ? 0
             : fabs(value) >= 9.995        ? 1
                                           : 2,
             value, units[unit]);
    return out;
}
