/*
 * Without steps, two profiles are arbitrary cuts and their totals mean nothing. This asks instead
 * how long the baseline's own calls would take at the other side's mean durations.
 */
#include "queries/compare/comparison.h"

#include "queries/verdict.h"

/* The kernels in common must make up this much of each side's kernel time. */
#define LEAST_SHARED_PERCENT 50

static void kernels_read(struct comparison *comparison, enum side side)
{
    const struct summary *summary = &comparison->sides[side].summary;

    for (size_t i = 0; i < summary->kernels.count; i++) {
        const struct kernel_row *row = &summary->kernels.items[i];
        struct kernel_change *kernel = comparison_kernel(comparison, side, row->name);

        if (!kernel)
            return;
        kernel->calls[side] += (double)row->count;
        kernel->ns[side] += (double)row->total_ns;
        kernel->squares[side] += row->squares;
    }
}

static void kernel_weigh(struct comparison *comparison, struct kernel_change *kernel,
                         struct noise *noise)
{
    double mean[SIDES];

    for (enum side side = 0; side < SIDES; side++) {
        double calls = kernel->calls[side];

        mean[side] = kernel->ns[side] / calls;
        comparison->ns[side] += kernel->calls[BEFORE] * mean[side];
        if (calls > 1)
            noise_add(noise, kernel->calls[BEFORE],
                      (kernel->squares[side] - kernel->ns[side] * mean[side]) / (calls - 1), calls);
    }
    kernel->change_ns = kernel->calls[BEFORE] * (mean[AFTER] - mean[BEFORE]);
}

bool compare_calls(struct comparison *comparison)
{
    static const char *const keys[] = {"baseline", "current"};
    struct query *query = &comparison->sides[AFTER];
    double all_ns[SIDES] = {0}, shared_ns[SIDES] = {0};
    struct noise noise = {0};
    bool enough = true;

    kernels_read(comparison, BEFORE);
    kernels_read(comparison, AFTER);
    for (size_t i = 0; i < comparison->kernels.count; i++) {
        struct kernel_change *kernel = &comparison->kernels.items[i];
        bool shared = kernel->calls[BEFORE] > 0 && kernel->calls[AFTER] > 0;

        for (enum side side = 0; side < SIDES; side++) {
            all_ns[side] += kernel->ns[side];
            shared_ns[side] += shared ? kernel->ns[side] : 0;
        }
        if (shared)
            kernel_weigh(comparison, kernel, &noise);
    }
    comparison->noise_ns = noise_margin(&noise);
    for (enum side side = 0; side < SIDES; side++) {
        struct device_row total = device_total(&comparison->sides[side], 0);
        json_t *described = json_object_get(query->result, keys[side]);
        double shared = percent(shared_ns[side], all_ns[side]);

        query_set(query, described, "compared_pct_of_kernel_time", json_real(shared));
        query_set_percent(query, described, "busy_pct_of_observed", busy_total(&total.busy),
                          total.observed_ns);
        enough &= shared >= LEAST_SHARED_PERCENT;
    }
    query_caveat(query, "per_call",
                 "One side has no whole steps, so this compares each kernel's mean duration, "
                 "weighted by the baseline's calls. It misses changes in idle time and in the "
                 "number of calls, and mistakes a change of input size for one of speed. Mark "
                 "iterations, or name them with step_name.");
    if (!enough)
        query_printf(query, query->result, "missing",
                     "The two sides have too few kernels in common to compare call by call.");
    return enough;
}
