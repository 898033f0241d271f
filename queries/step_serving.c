/* An LLM server's time by phase and by batch size. */
#include "queries/steps.h"
#include "store/summary/names.h"
#include "util/number.h"

#define MAX_SIZE_ROWS 10

struct served {
    struct batch batch;
    int64_t size_class;
    const struct step_row *step;
};

static int served_compare(const void *left, const void *right)
{
    const struct served *a = left, *b = right;
    int order = strcmp(b->batch.phase, a->batch.phase);

    return order ? order : COMPARE(a->batch.requests, b->batch.requests);
}

/* The end of the run of batches that share a phase and, if asked, a size class. */
static size_t run_end(const struct served *all, size_t first, size_t count, bool by_size)
{
    size_t end = first;

    while (end < count && strcmp(all[end].batch.phase, all[first].batch.phase) == 0 &&
           (!by_size || all[end].size_class == all[first].size_class))
        end++;
    return end;
}

/* Gives each size its own row if they fit; else joins sizes within ever larger powers of two. */
static void sizes_classify(struct served *all, size_t count)
{
    for (int width = 0; width <= 64; width = width ? 2 * width : 1) {
        size_t rows = 0;

        for (size_t i = 0; i < count; i++) {
            uint64_t size = (uint64_t)all[i].batch.requests;

            all[i].size_class =
                width ? (size > 1 ? 64 - __builtin_clzll(size - 1) : 0) / width : (int64_t)size;
        }
        for (size_t first = 0; first < count; rows++)
            first = run_end(all, first, count, true);
        if (rows <= MAX_SIZE_ROWS)
            return;
    }
}

static void groups_set(struct query *query, const char *key, const struct served *all, size_t count,
                       bool by_size)
{
    json_t *rows = query_child(query, query->result, key, json_array());
    int64_t total_ns = 0;

    for (size_t i = 0; i < count; i++)
        total_ns += step_gpu_ns(all[i].step);
    for (size_t first = 0, end; first < count; first = end) {
        json_t *row = query_child(query, rows, NULL, json_object());
        int64_t gpu_ns = 0, idle_ns = 0, tokens = 0;

        end = run_end(all, first, count, by_size);
        for (size_t i = first; i < end; i++) {
            gpu_ns += step_gpu_ns(all[i].step);
            idle_ns += step_idle_ns(all[i].step);
            tokens = tokens < 0 || all[i].batch.tokens < 0 ? -1 : tokens + all[i].batch.tokens;
        }
        query_set(query, row, "phase", json_string(all[first].batch.phase));
        if (by_size)
            query_set_int(query, row, "batch_size", all[first].batch.requests);
        if (by_size && all[end - 1].batch.requests != all[first].batch.requests)
            query_set_int(query, row, "up_to", all[end - 1].batch.requests);
        query_set_int(query, row, "steps", (int64_t)(end - first));
        query_set_int(query, row, "mean_gpu_ns", gpu_ns / max_i64((int64_t)(end - first), 1));
        if (by_size)
            continue;
        query_set_int(query, row, "gpu_ns", gpu_ns);
        query_set_int(query, row, "idle_ns", idle_ns);
        query_set_percent(query, row, "pct_of_step_time", gpu_ns, total_ns);
        /* Each device of a split model sees every token. */
        if (tokens >= 0)
            query_set_int(query, row, "mean_tokens", tokens / max_i64((int64_t)(end - first), 1));
    }
}

void serving_report(struct query *query, const uint8_t *states)
{
    ARRAY_OF(struct served) all = {0};

    for (size_t i = 0; i < query->summary.steps.count; i++) {
        struct served served = {.step = &query->summary.steps.items[i]};

        if (states[i] == STEP_COUNTED && served.step->source != STEPS_DETECTED &&
            batch_parse(query_string(query, served.step->name), &served.batch))
            query_allocated(query, array_push(&all, served));
    }
    if (all.count) {
        array_sort(&all, served_compare);
        sizes_classify(all.items, all.count);
        groups_set(query, "phases", all.items, all.count, false);
        groups_set(query, "batch_sizes", all.items, all.count, true);
    }
    array_free(&all);
}
