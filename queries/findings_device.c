#include <math.h>

#include "queries/findings.h"
#include "queries/kernel_durations.sql.h"
#include "queries/kernels.h"
#include "queries/stalls.h"
#include "store/profile.h"
#include "util/number.h"

#define DOMINANT_KERNEL_SHARE 0.40
#define DOMINANT_STALL_SHARE 0.30
#define MIN_STALL_SAMPLES 100
#define LOW_CLOCK_SHARE 0.85
#define MAX_STALL_FINDINGS 4

#define TENSOR_CORE_WORDS                                                                          \
    "tensorop|tf32|xf32|wmma|gmma|hmma|nvjet|s884|s1688|s16816|h884|h1688|h16816|i8816|bf16|f16|"  \
    "e4m3|"                                                                                        \
    "e5m2|fmha|flash|sdpa|^Cijk_"

/* Faster kernels shorten little of a run in which the GPU mostly waits. */
static bool is_worth_tuning(const struct findings *findings, int64_t ns)
{
    bool waiting = busy_total(&findings->total.busy) < findings->total.observed_ns / 2;

    return is_significant(findings, ns, (waiting ? 4 : 2) * SIGNIFICANT_SHARE);
}

/* Kernel time as observed compute time, which overlapping kernels can add up to more than. */
static int64_t wall_share(const struct findings *findings, double kernel_ns)
{
    const struct summary *summary = &findings->query->summary;
    double summed = 0, compute = (double)findings->total.busy.compute_ns;

    if (!findings->total.observed_ns)
        return (int64_t)kernel_ns;
    for (size_t i = 0; findings->query->mode == PROFILE_DUTY_CYCLED && i < summary->kernels.count;
         i++)
        summed += summary->kernels.items[i].kind == ACTIVITY_KERNEL
                      ? (double)summary->kernels.items[i].total_ns
                      : 0;
    /* A window also holds kernels from just outside its observed time. */
    return (int64_t)fmin(summed > compute ? kernel_ns * compute / summed : kernel_ns, compute);
}

static struct finding *kernel_finding(struct findings *findings, const char *cause, double ns,
                                      const char *fix, const char *tool, int64_t kernel)
{
    struct finding *finding = finding_add(findings, cause, wall_share(findings, ns), fix, tool);

    finding->kernel = kernel;
    text_printf(&finding->next, " kernel=%s",
                kernel_id(query_string(findings->query, kernel)).text);
    return finding;
}

/* Kernels that share a fault. */
struct suspects {
    double ns;
    int64_t count, kernel, kernel_ns; /* the last two of the largest */
};

static void suspect_add(struct suspects *suspects, const struct kernel_row *row, int64_t ns,
                        int64_t count)
{
    suspects->ns += (double)ns;
    suspects->count += count;
    if (ns > suspects->kernel_ns) {
        suspects->kernel = row->name;
        suspects->kernel_ns = ns;
    }
}

static bool has_tensor_cores(const struct device *device, const char *kernel)
{
    return device->compute_major
               ? device->compute_major >= 7
               : name_matches(kernel, "^volta_|^turing_|^ampere_|^sm7|^sm8|^sm9|^sm10|cutlass_8");
}

static void matrix_findings(struct findings *findings)
{
    const struct query *query = findings->query;
    struct suspects fp32 = {0}, unaligned = {0};

    for (size_t i = 0; i < query->summary.kernels.count; i++) {
        const struct kernel_row *row = &query->summary.kernels.items[i];
        const char *name = query_string(query, row->name);
        /* A grid that cannot fill the device is not limited by arithmetic. */
        int64_t ns = row->total_ns - row->small_grid_ns, count = row->count - row->small_grids;

        if (row->kind != ACTIVITY_KERNEL ||
            !has_tensor_cores(query_device(query, row->device), name))
            continue;
        if (name_matches(
                name,
                "sgemm|scudnn|_ffma|f32f32_f32f32|grad_engine<float|grad_alg0_engine<float") &&
            !name_matches(name, TENSOR_CORE_WORDS))
            suspect_add(&fp32, row, ns, count);
        else if (name_matches(name, "tensorop") &&
                 name_matches(name, "_align1>|_align2>|_align1$|_align2$"))
            suspect_add(&unaligned, row, ns, count);
    }
    if (is_worth_tuning(findings, wall_share(findings, fp32.ns * 15 / 16)))
        text_printf(
            &kernel_finding(findings, "fp32_without_tensor_cores", fp32.ns * 15 / 16,
                            "Use bf16 or fp16 (torch.autocast), or allow TF32 with "
                            "torch.set_float32_matmul_precision(\"high\").",
                            "kernel_attribution group_by=operator", fp32.kernel)
                 ->summary,
            "%lld FP32 matrix and convolution kernels ran for %s without using the tensor cores.",
            (long long)fp32.count, duration_text((int64_t)fp32.ns).text);
    if (is_worth_tuning(findings, wall_share(findings, unaligned.ns * 7 / 8)))
        text_printf(&kernel_finding(
                         findings, "unaligned_gemm", unaligned.ns * 7 / 8,
                         "Pad the odd matrix dimension, often the vocabulary, to a multiple of 64.",
                         "kernel_attribution group_by=operator", unaligned.kernel)
                         ->summary,
                    "%lld matrix products ran for %s in fallback kernels for unaligned sizes "
                    "(align1 or align2).",
                    (long long)unaligned.count, duration_text((int64_t)unaligned.ns).text);
}

static void small_grid_finding(struct findings *findings)
{
    const struct query *query = findings->query;
    struct suspects small = {0};
    int64_t ran_ns = 0;

    for (size_t i = 0; i < query->summary.kernels.count; i++) {
        const struct kernel_row *row = &query->summary.kernels.items[i];

        suspect_add(&small, row, row->unused_ns, row->small_grids);
        ran_ns += row->small_grid_ns;
    }
    if (is_worth_tuning(findings, wall_share(findings, small.ns)))
        text_printf(&kernel_finding(findings, "small_grid", small.ns,
                                    "Give each launch more work (a larger batch, fused kernels, "
                                    "smaller blocks), or run "
                                    "independent kernels on several streams.",
                                    "top_kernels", small.kernel)
                         ->summary,
                    "%lld launches, running for %s, had fewer blocks than the GPU has "
                    "multiprocessors, so part of it sat unused.",
                    (long long)small.count, duration_text(ran_ns).text);
}

static void clock_finding(struct findings *findings)
{
    const struct query *query = findings->query;
    double lost_ns = 0, worst_ns = 0, mean_mhz = 0, top_mhz = 0;

    for (size_t i = 0; i < query->summary.clocks.count; i++) {
        const struct clock_row *row = &query->summary.clocks.items[i];
        double top =
            fmax((double)row->highest_mhz, query_device(query, row->device)->clock_khz / 1e3);
        double mean = row->busy_ns ? row->busy_mhz_ns / (double)row->busy_ns : top;
        double lost = mean < LOW_CLOCK_SHARE * top ? (double)row->busy_ns * (1 - mean / top) : 0;

        lost_ns += lost;
        if (lost > worst_ns) {
            worst_ns = lost;
            mean_mhz = mean;
            top_mhz = top;
        }
    }
    if (is_worth_tuning(findings, (int64_t)lost_ns))
        text_printf(&finding_add(findings, "low_clocks", (int64_t)lost_ns,
                                 "Check for power or thermal throttling and locked clocks "
                                 "(nvidia-smi -q -d PERFORMANCE,CLOCK).",
                                 "top_kernels")
                         ->summary,
                    "While busy, the GPU's clock averaged %.0f MHz, though it can reach %.0f MHz.",
                    mean_mhz, top_mhz);
}

static bool is_reported(const struct findings *findings, int64_t kernel)
{
    for (size_t i = 0; i < findings->all.count; i++) {
        if (findings->all.items[i].kernel == kernel)
            return true;
    }
    return false;
}

/* A vendor's tensor-core kernel that fills the time is a GPU doing what it is for. */
static bool is_tuned(const char *name)
{
    enum kernel_family family = kernel_family(name);

    return family == FAMILY_COMMUNICATION ||
           ((family == FAMILY_GEMM || family == FAMILY_CONVOLUTION || family == FAMILY_ATTENTION) &&
            name_matches(name, TENSOR_CORE_WORDS));
}

static double measured_time(struct query *query, int64_t kernel)
{
    struct sql rows;
    double ns = 0;

    sql_prepare(&rows, profile_segment(query->profile, 0), kernel_durations_sql);
    sql_bind_int(&rows, kernel);
    while (sql_step(&rows))
        ns = sql_double(&rows, 0);
    query_ok(query, sql_finish(&rows, query->error));
    return fmin(fmax(ns, 0), 0x1p60);
}

/* A kernel's time. Without a timeline for it, its share of the samples stands in. */
static double kernel_time(const struct findings *findings, const struct summary *ranked,
                          const struct stalls *stalls, const struct stall_group *group)
{
    if (!findings->total.observed_ns)
        return measured_time(findings->query, group->parts->place.kernel);
    for (size_t i = 0; i < ranked->kernels.count; i++) {
        if (ranked->kernels.items[i].name == group->parts->place.kernel)
            return (double)ranked->kernels.items[i].total_ns;
    }
    return (double)findings->total.busy.compute_ns * group->samples / stalls->samples;
}

static void stall_findings(struct findings *findings, const struct summary *ranked)
{
    struct query *query = findings->query;
    bool timed = findings->total.observed_ns > 0;
    struct stalls stalls = {0};

    stalls_load(query, STALLS_BY_KERNEL, &stalls);
    for (size_t i = 0, found = 0; i < stalls.groups.count && found < MAX_STALL_FINDINGS; i++) {
        const struct stall_group *group = &stalls.groups.items[i];
        const struct stall_part *leader = stall_leader(query, group);
        const struct stall_reason *reason =
            stall_reason_find(query_string(query, leader->place.reason));
        double share = leader->samples / group->samples, ns;
        struct finding *finding;

        if (!reason || reason->is_progress || strcmp(reason->name, "not_selected") == 0 ||
            share < DOMINANT_STALL_SHARE || is_tuned(query_string(query, leader->place.kernel)) ||
            (group->samples < MIN_STALL_SAMPLES && !stalls_are_ratios(query)) ||
            (!timed && leader->samples < SIGNIFICANT_SHARE * stalls.samples))
            continue;
        ns = kernel_time(findings, ranked, &stalls, group);
        if (timed &&
            !(is_significant(findings, wall_share(findings, ns * share), SIGNIFICANT_SHARE) &&
              is_worth_tuning(findings, wall_share(findings, ns))))
            continue;
        finding =
            kernel_finding(findings, "dominant_stall", ns * share, reason->remedy,
                           stalls_are_ratios(query) ? "top_stalls" : "top_stalls group_by=line",
                           leader->place.kernel);
        text_printf(&finding->summary, "%.1f%% of this kernel's %s %s. %s", 100 * share,
                    stalls_are_ratios(query) ? "warp time is" : "samples are", reason->name,
                    reason->meaning);
        if (ns > 0)
            text_printf(&finding->summary, " The kernel runs for about %s.",
                        duration_text((int64_t)ns).text);
        else
            text_printf(&finding->summary, " It has %.1f%% of all kernels' %s.",
                        100 * group->samples / stalls.samples,
                        stalls_are_ratios(query) ? "warp time" : "samples");
        found++;
    }
    stalls_free(&stalls);
}

static void dominant_finding(struct findings *findings, const struct summary *ranked,
                             int64_t kernel_ns)
{
    const struct kernel_row *first = ranked->kernels.items;

    if (ranked->kernels.count < 2 || first->kind != ACTIVITY_KERNEL ||
        first->total_ns / 2 < first[1].total_ns ||
        !is_significant(findings, wall_share(findings, (double)first->total_ns),
                        DOMINANT_KERNEL_SHARE) ||
        is_reported(findings, first->name) || is_tuned(query_string(findings->query, first->name)))
        return;
    text_printf(&kernel_finding(findings, "dominant_kernel", (double)first->total_ns,
                                "Tune this kernel first, or call it less. top_stalls on a "
                                "recording says what limits it inside.",
                                "kernel_attribution", first->name)
                     ->summary,
                "One kernel takes %s in %lld launches: %.1f%% of all kernel time.",
                duration_text(first->total_ns).text, (long long)first->count,
                percent((double)first->total_ns, (double)kernel_ns));
}

void device_findings(struct findings *findings)
{
    struct summary ranked = {0};
    int64_t kernel_ns = kernels_rank(findings->query, &ranked);

    matrix_findings(findings);
    small_grid_finding(findings);
    clock_finding(findings);
    stall_findings(findings, &ranked);
    dominant_finding(findings, &ranked, kernel_ns);
    summary_free(&ranked);
}
