#include "queries/roofline.h"

#include "queries/operator_work.h"
#include "store/summary/names.h"

#define MAX_PARENTS 1024

struct operator_total {
    int64_t calls, gpu_ns;
    bool tf32;
    bool copies; /* its time is not all kernels', so device memory is not its limit */
};

static const struct path_row *operator_around(const struct query *query, int64_t path)
{
    for (int depth = 0; path && depth < MAX_PARENTS; depth++) {
        const struct path_row *row = summary_find(&query->summary, TABLE_PATHS, &path);

        if (!row || row->kind == SPAN_OPERATOR)
            return row;
        path = row->parent;
    }
    return NULL;
}

void operators_load(struct query *query, struct operators *operators)
{
    for (size_t i = 0; i < query->summary.launches.count; i++) {
        const struct launch_row *launch = &query->summary.launches.items[i];
        const struct path_row *around = operator_around(query, launch->path);
        struct operator_total *total;
        uint32_t id;

        if (!around || !around->attributes)
            continue;
        id = intern_add(&operators->keys,
                        (int64_t[]){launch->device, around->name, around->attributes},
                        3 * sizeof(int64_t));
        if (!query_allocated(query,
                             id && (id <= operators->totals.count ||
                                    array_push(&operators->totals, (struct operator_total){0}))))
            return;
        total = &operators->totals.items[id - 1];
        total->calls += launch->calls;
        total->gpu_ns += launch->gpu_ns;
        total->copies |= launch->kind == ACTIVITY_COPY;
        total->tf32 |= name_matches(query_string(query, launch->name), "tf32|tensorop|xf32|nvjet");
    }
}

void operators_free(struct operators *operators)
{
    intern_free(&operators->keys);
    array_free(&operators->totals);
}

static void shapes_set(struct query *query, json_t *object, const json_t *shapes)
{
    struct text text = {0};

    for (size_t i = 0; i < json_array_size(shapes); i++) {
        const json_t *shape = json_array_get(shapes, i);
        char *dump = json_array_size(shape) ? json_dumps(shape, JSON_COMPACT) : NULL;

        if (dump)
            text_printf(&text, "%s%s", text.size ? " " : "", dump);
        free(dump);
    }
    if (text.size)
        query_set(query, object, "shapes", shortened(text_string(&text), 90));
    text_free(&text);
}

/* A rate above the peak means that the shapes overstate the work, or that a cache served it. */
static void rate_set(struct query *query, json_t *object, const char *key, double rate,
                     const char *share_key, double peak)
{
    if (!(rate > 0))
        return;
    query_set(query, object, key, json_real(rounded(rate, rate < 1 ? 4 : rate < 100 ? 2 : 1)));
    if (rate <= peak)
        query_set(query, object, share_key, json_real(percent(rate, peak)));
}

void operator_report(struct query *query, const struct operators *operators, json_t *row,
                     int64_t device, string_id name, string_id attributes)
{
    static const char *const shares[PRECISION_COUNT] = {"pct_of_peak", "pct_of_fp32_peak",
                                                        "pct_of_tf32_peak", "pct_of_16_bit_peak",
                                                        "pct_of_8_bit_peak"};
    uint32_t id =
        intern_find(&operators->keys, (int64_t[]){device, name, attributes}, 3 * sizeof(int64_t));
    const struct operator_total *total = id ? &operators->totals.items[id - 1] : NULL;
    const struct device_peak *peak =
        device_peak(query_string(query, query_device(query, device)->name));
    json_t *arguments = json_loads(query_string(query, attributes), 0, NULL),
           *object = json_object();
    struct operator_work work = operator_work(query_string(query, name), arguments);
    /* A range may hold only some of a call's kernels. */
    bool whole = query->scope.start_ns == INT64_MIN && query->scope.end_ns == INT64_MAX;

    shapes_set(query, object, json_object_get(arguments, "input_dims"));
    if (json_object_size(object) && *work.type)
        query_set(query, object, "type",
                  shortened(work.type + (text_starts_with(work.type, "c10::") ? 5 : 0), 30));
    if (total && total->gpu_ns > 0 && whole && (work.flops > 0 || work.bytes > 0)) {
        double calls_per_ns = (double)total->calls / (double)total->gpu_ns;

        if (work.precision == PRECISION_FP32 && total->tf32)
            work.precision = PRECISION_TF32;
        query_set_int(query, object, "calls", total->calls);
        query_set_int(query, object, "gpu_ns", total->gpu_ns);
        rate_set(query, object, "tflop_per_s", work.flops * calls_per_ns / 1e3,
                 shares[work.precision], peak ? peak->teraflops[work.precision] : 0);
        rate_set(query, object, "gb_per_s", total->copies ? 0 : work.bytes * calls_per_ns,
                 "pct_of_memory_peak", peak ? peak->gigabytes_per_second : 0);
    }
    if (json_object_size(object))
        query_set(query, row, "operator", json_incref(object));
    json_decref(object);
    json_decref(arguments);
}
