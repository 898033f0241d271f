/* The first question: the verdict, and what a fix could recover, most first. */
#include "queries/findings.h"
#include "queries/steps.h"
#include "store/profile.h"
#include "util/number.h"
#include "util/utf8.h"

struct finding *finding_add(struct findings *findings, const char *cause, int64_t recoverable_ns,
                            const char *fix, const char *next)
{
    struct finding *finding = &findings->discarded;

    if (query_allocated(
            findings->query,
            array_push(&findings->all, (struct finding){cause, recoverable_ns, .fix = fix})))
        finding = &findings->all.items[findings->all.count - 1];
    text_printf(&finding->next, "%s", next);
    return finding;
}

bool is_significant(const struct findings *findings, int64_t ns, double share)
{
    return ns > 0 && (double)ns >= share * (double)findings->total.observed_ns;
}

static void finding_free(struct finding *finding)
{
    text_free(&finding->summary);
    text_free(&finding->next);
}

/* Equal findings keep the order in which they were found. */
static void findings_rank(struct findings *findings)
{
    struct finding *all = findings->all.items;

    for (size_t i = 1; i < findings->all.count; i++) {
        for (size_t at = i; at && all[at].recoverable_ns > all[at - 1].recoverable_ns; at--) {
            struct finding moved = all[at];

            all[at] = all[at - 1];
            all[at - 1] = moved;
        }
    }
}

/* A name that was cut to fit may end in part of a character. */
static json_t *text_value(const struct text *text)
{
    struct text repaired = {0};
    json_t *value;

    utf8_append_repaired(&repaired, text_string(text), text->size);
    value = text->failed || repaired.failed ? NULL : json_string(text_string(&repaired));
    text_free(&repaired);
    return value;
}

static void scope_append(const struct query *query, struct text *call)
{
    const struct scope *scope = &query->scope;

    text_printf(call, " profile=%s", profile_info(query->profile)->entry.name);
    if (scope->device != SCOPE_ANY)
        text_printf(call, " device=%lld", (long long)scope->device);
    if (scope->rank != SCOPE_ANY)
        text_printf(call, " rank=%lld", (long long)scope->rank);
    if (scope->start_ns != INT64_MIN)
        text_printf(call, " start_ms=%.15g", (double)scope->start_ns / 1e6);
    if (scope->end_ns != INT64_MAX)
        text_printf(call, " end_ms=%.15g", (double)scope->end_ns / 1e6);
    if (scope->step != SCOPE_ANY)
        text_printf(call, " step=%lld", (long long)scope->step);
}

static void finding_row_make(struct query *query, json_t *row, size_t index, void *context)
{
    struct findings *findings = context;
    struct finding *finding = &findings->all.items[index];

    scope_append(query, &finding->next);
    query_set(query, row, "cause", json_string(finding->cause));
    query_set_int(query, row, "recoverable_ns", finding->recoverable_ns);
    if (findings->total.observed_ns)
        query_set_percent(query, row, "recoverable_pct_of_active", finding->recoverable_ns,
                          findings->total.observed_ns);
    if (finding->kernel)
        query_set_kernel(query, row, finding->kernel);
    query_pack(query, row, "{so ss so}", "summary", text_value(&finding->summary), "fix",
               finding->fix, "next", text_value(&finding->next));
}

static void first_step_caveat(struct query *query)
{
    const struct summary *summary = &query->summary;
    bool one = summary->steps.count && query->mode == PROFILE_IMPORTED && !query_is_narrow(query);

    for (size_t i = 0; i < summary->steps.count; i++)
        one &= summary->steps.items[i].number == summary->steps.items[0].number;
    if (one)
        query_caveat(query, "one_step",
                     "The profile holds one step. If it is the first, its pauses may be warm-up "
                     "that does not recur.");
}

static void conclusion_set(struct query *query, const struct findings *findings)
{
    const char *summary = json_string_value(json_object_get(query->result, "summary"));

    if (findings->all.count && findings->all.items[0].recoverable_ns)
        query_set(
            query, query->result, "note",
            json_string(
                "recoverable_ns is an upper bound. Findings may overlap, so do not add them up."));
    else if (findings->all.count)
        query_caveat(query, "no_timeline",
                     "Without a timeline recoverable_ns is unknown, and shown as 0. Findings are "
                     "in order of samples.");
    else if (summary)
        query_printf(
            query, query->result, "summary",
            "%s Nothing significant: no cause that triage knows is worth %.0f%% of that time.",
            summary, 100 * SIGNIFICANT_SHARE);
}

json_t *triage(struct profile *profile, const struct scope *scope, struct error *error)
{
    const unsigned parts = IDLE_PARTS | SUMMARY_PART(KERNELS) | SUMMARY_PART(STEPS) |
                           SUMMARY_PART(TRANSFERS) | SUMMARY_PART(CLOCKS);
    struct query query;
    struct findings findings = {.query = &query};
    uint8_t *states;

    if (query_begin(&query, profile, scope, parts, error) < 0)
        return query_finish(&query);
    verdict_report(&query);
    devices_drop_unused(&query);
    findings.total = device_total(&query, 0);
    findings.step_states = states = steps_classify(&query, false);
    if (states) {
        if (findings.total.observed_ns)
            query_set_int(&query, query.result, "active_span_ns", findings.total.observed_ns);
        steps_summarise(&query, states, "steps");
        timeline_findings(&findings);
        device_findings(&findings);
        findings_rank(&findings);
        conclusion_set(&query, &findings);
        idle_caveats(&query);
        if (findings.all.count)
            first_step_caveat(&query);
        query_page(&query, "findings", findings.all.count, finding_row_make, &findings);
    }
    for (size_t i = 0; i < findings.all.count; i++)
        finding_free(&findings.all.items[i]);
    finding_free(&findings.discarded);
    array_free(&findings.all);
    free(states);
    return query_finish(&query);
}
