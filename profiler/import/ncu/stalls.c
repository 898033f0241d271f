/*
 * Stall totals from Nsight Compute. A report has, from best to worst: counts of PC samples; each
 * reason's average cycles for an instruction; or only the text of the rule that names the worst.
 */
#include <ctype.h>
#include <math.h>

#include "profiler/import/ncu/ncu.h"
#include "util/text.h"

#define SAMPLES_PREFIX "pcsamp_warps_issue_stalled_"
#define REASON_LIMIT 64
/* Every architecture has more reasons than this; fewer means that only some were collected. */
#define REASONS_IN_A_FULL_SET 14
/* Shares become whole numbers: this many for each nanosecond, or for a launch of unknown length. */
#define PARTS_PER_NS 1000
#define PARTS_PER_LAUNCH 1e9
#define PARTS_LIMIT 1e15

enum source {
    SOURCE_RULE,
    SOURCE_PERCENT,
    SOURCE_CYCLES,
    SOURCE_SAMPLES,
    SOURCE_COUNT
};

struct reasons {
    struct {
        string_id name;
        double amount, not_issued;
    } items[REASON_LIMIT];
    int count;
};

struct launch_stalls {
    struct reasons by_source[SOURCE_COUNT];
    double total_cycles, duration_ns;
};

/* The rule describes a reason without naming it. */
static const struct {
    const char *phrase, *reason;
} rule_phrases[] = {
    {"scoreboard dependency on a L1TEX", "long_scoreboard"},
    {"scoreboard dependency on a MIO", "short_scoreboard"},
    {"scoreboard dependency on an MIO", "short_scoreboard"},
    {"CTA barrier", "barrier"},
    {"branch target", "branch_resolving"},
    {"dispatch stall", "dispatch_stall"},
    {"after EXIT", "drain"},
    {"after an EXIT", "drain"},
    {"immediate constant cache", "imc_miss"},
    {"local and global (LG)", "lg_throttle"},
    {"local/global instruction queue", "lg_throttle"},
    {"execution pipe", "math_pipe_throttle"},
    {"math execution pipeline", "math_pipe_throttle"},
    {"memory barrier", "membar"},
    {"MIO (memory input/output) instruction queue", "mio_throttle"},
    {"MIO instruction queue", "mio_throttle"},
    {"miscellaneous", "misc"},
    {"fetch an instruction", "no_instruction"},
    {"next instruction fetched", "no_instruction"},
    {"micro scheduler", "not_selected"},
    {"not being selected", "not_selected"},
    {"blocked, yielded", "sleeping"},
    {"texture operations", "tex_throttle"},
    {"fixed latency", "wait"},
    {"WARPGROUP", "gmma"},
};

/* A launch may list a metric in several sections: the last stands. */
static void note(struct writer *writer, struct reasons *reasons, const char *name, size_t size,
                 double amount, bool not_issued)
{
    struct text reason = {0};
    int place = 0;

    for (size_t i = 0; i < size; i++)
        text_printf(&reason, "%c", name[i] == ' ' ? '_' : tolower((unsigned char)name[i]));
    if (strcmp(text_string(&reason), "no_instruction") == 0)
        text_append(&reason, "s", 1);

    string_id id = writer_cstring(writer, text_string(&reason));

    text_free(&reason);
    while (place < reasons->count && reasons->items[place].name != id)
        place++;
    if (place == REASON_LIMIT || amount < 0 || amount > PARTS_LIMIT)
        return;
    reasons->count += place == reasons->count;
    reasons->items[place].name = id;
    *(not_issued ? &reasons->items[place].not_issued : &reasons->items[place].amount) = amount;
}

/* "... being stalled waiting for X. ... This stall type represents about 99.4% of the total ..." */
static void note_rule(struct writer *writer, struct reasons *reasons, const char *text)
{
    const char *cause = strstr(text, "being stalled"), *share = strstr(text, "represents about ");
    const char *earliest = NULL, *reason = NULL;

    for (size_t i = 0; cause && share && i < COUNT_OF(rule_phrases); i++) {
        const char *at = strstr(cause, rule_phrases[i].phrase);

        /* Later sentences give advice, which mentions other reasons. */
        if (at && at < cause + strcspn(cause, ".") && (!earliest || at < earliest)) {
            earliest = at;
            reason = rule_phrases[i].reason;
        }
    }
    if (!reason)
        return;

    char *end;
    double percent = (double)strtol(share + strlen("represents about "), &end, 10);

    if ((*end == '.' || *end == ',') && isdigit((unsigned char)end[1]))
        percent += (end[1] - '0') / 10.0;
    note(writer, reasons, reason, strlen(reason), percent, false);
}

/* Notes the metric if its name is PREFIX REASON SUFFIX. */
static bool note_between(struct writer *writer, struct reasons *reasons, const char *name,
                         const char *prefix, const char *suffix, double amount)
{
    const char *start = strstr(name, prefix),
               *end = start ? strstr(start + strlen(prefix), suffix) : NULL;

    if (end)
        note(writer, reasons, start + strlen(prefix), (size_t)(end - start) - strlen(prefix),
             amount, false);
    return end != NULL;
}

static double nanoseconds_in(const char *unit)
{
    return unit[0] == 'n'   ? 1
           : unit[0] == 'u' ? 1e3
           : unit[0] == 'm' ? 1e6
           : unit[0] == 's' ? 1e9
                            : 0;
}

static void note_metric(const struct ncu_report *report, const struct ncu_metric *metric,
                        struct launch_stalls *stalls)
{
    struct writer *writer = report->writer;
    struct reasons *sources = stalls->by_source;
    const char *name = intern_bytes(&report->texts, metric->name),
               *sampled = strstr(name, SAMPLES_PREFIX);

    if (!metric->is_number) {
        note_rule(writer, &sources[SOURCE_RULE], intern_bytes(&report->texts, metric->text));
    } else if (sampled) {
        const char *reason = sampled + strlen(SAMPLES_PREFIX),
                   *subset = strstr(reason, "_not_issued");

        note(writer, &sources[SOURCE_SAMPLES], reason,
             subset ? (size_t)(subset - reason) : strcspn(reason, ".)"), metric->value, subset);
    } else if (ncu_metric_is(report, metric, "Duration", "gpu__time_duration.sum")) {
        stalls->duration_ns =
            metric->value * nanoseconds_in(intern_bytes(&report->texts, metric->unit));
    } else if (ncu_metric_is(report, metric, "Warp Cycles Per Issued Instruction",
                             "smsp__average_warp_latency_per_inst_issued.ratio")) {
        stalls->total_cycles = metric->value;
    } else if (!note_between(writer, &sources[SOURCE_CYCLES], name, "average_warps_issue_stalled_",
                             "_per_issue_active.ratio", metric->value) &&
               !note_between(writer, &sources[SOURCE_PERCENT], name, "warp_issue_stalled_",
                             "_per_warp_active.pct", metric->value)) {
        if (text_starts_with(name, "Stall "))
            note(writer, &sources[SOURCE_CYCLES], name + strlen("Stall "),
                 strlen(name) - strlen("Stall "), metric->value, false);
        else if (strcmp(name, "Selected") == 0)
            note(writer, &sources[SOURCE_CYCLES], name, strlen(name), metric->value, false);
    }
}

static double sum_of(const struct reasons *reasons)
{
    double sum = 0;

    for (int i = 0; i < reasons->count; i++)
        sum += reasons->items[i].amount;
    return sum;
}

/* What all of a launch's reasons would add up to in this source; 0 if that is unknown. */
static double whole_of(const struct launch_stalls *stalls, enum source source)
{
    const struct reasons *reasons = &stalls->by_source[source];
    double sum = sum_of(reasons);

    if (sum <= 0)
        return 0;
    if (source == SOURCE_RULE || source == SOURCE_PERCENT)
        return fmax(sum, 100);
    /* The total is measured in another pass, so a full set need not match it. */
    if (reasons->count >= REASONS_IN_A_FULL_SET)
        return sum;
    return source == SOURCE_CYCLES && stalls->total_cycles > 0 ? fmax(sum, stalls->total_cycles)
                                                               : 0;
}

static int best_source(const struct launch_stalls *stalls)
{
    int source = SOURCE_COUNT - 1;

    while (source >= 0 && whole_of(stalls, source) <= 0)
        source--;
    return source;
}

/* Gathers one launch's metrics, from `*next` on. */
static void gather(const struct ncu_report *report, size_t *next, struct launch_stalls *stalls)
{
    const struct ncu_metric *metrics = report->metrics.items;
    size_t launch = metrics[*next].launch;

    memset(stalls, 0, sizeof(*stalls));
    for (; *next < report->metrics.count && metrics[*next].launch == launch; ++*next)
        note_metric(report, &metrics[*next], stalls);

    /* The details page leaves out the one cycle in which the instruction issues. */
    if (stalls->by_source[SOURCE_CYCLES].count >= REASONS_IN_A_FULL_SET)
        note(report->writer, &stalls->by_source[SOURCE_CYCLES], "selected", strlen("selected"), 1,
             false);
}

/* Scales the launch's reasons so that their whole is `parts`. True if some of it has no reason. */
static bool write_launch(struct ncu_report *report, const struct ncu_launch *launch,
                         const struct reasons *reasons, double whole, double parts)
{
    struct stall_total total = {.device = roster_device(&report->roster, launch->device),
                                .kernel = launch->kernel};
    double rest = 1 - sum_of(reasons) / whole;

    parts = fmin(parts, PARTS_LIMIT);
    for (int i = 0; i < reasons->count; i++) {
        total.reason = reasons->items[i].name;
        total.samples = (uint64_t)llround(reasons->items[i].amount / whole * parts);
        total.not_issued = (uint64_t)llround(
            fmin(reasons->items[i].not_issued, reasons->items[i].amount) / whole * parts);
        if (total.samples)
            writer_add_stall_total(report->writer, &total);
    }
    total.reason = writer_cstring(report->writer, "unlisted");
    total.samples = rest > 1e-9 ? (uint64_t)llround(rest * parts) : 0;
    total.not_issued = 0;
    if (total.samples)
        writer_add_stall_total(report->writer, &total);
    return total.samples > 0;
}

void ncu_write_stalls(struct ncu_report *report)
{
    struct launch_stalls stalls;
    bool all_sampled = true, all_timed = true;
    uint64_t without = 0, with = 0, partial = 0;

    for (size_t next = 0; next < report->metrics.count;) {
        gather(report, &next, &stalls);
        if (best_source(&stalls) < 0)
            continue;
        all_sampled &= best_source(&stalls) == SOURCE_SAMPLES;
        all_timed &= stalls.duration_ns > 0;
    }
    for (size_t next = 0; next < report->metrics.count;) {
        const struct ncu_launch *launch =
            &report->launches.items[report->metrics.items[next].launch];

        gather(report, &next, &stalls);

        int source = best_source(&stalls);

        if (source < 0) {
            without++;
            continue;
        }

        double whole = whole_of(&stalls, source);
        double parts = all_sampled ? whole
                       : all_timed ? stalls.duration_ns * PARTS_PER_NS
                                   : PARTS_PER_LAUNCH;

        with++;
        partial += write_launch(report, launch, &stalls.by_source[source], whole,
                                parts * launch->invocations);
    }
    if (with && !all_sampled)
        roster_report_ratios_only(&report->roster,
                                  all_timed ? "This report has each launch's stall ratios, which "
                                              "are weighed by its duration, but no sample counts"
                                            : "This report has each launch's stall ratios, which "
                                              "weigh the same, but no sample counts");
    if (partial)
        writer_add_caveat(report->writer, "stall_reasons_partial", partial,
                          "For these launches the page names only the largest stall reasons; the "
                          "rest is shown as `unlisted`. "
                          "Export with `ncu --import FILE --csv --page raw` for all.");
    if (without)
        writer_add_caveat(report->writer, "launches_without_stalls", without,
                          "The page has no stall breakdown for these launches. Capture with `ncu "
                          "--set full`, and export with `--csv --page raw`.");
}
