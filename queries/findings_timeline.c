#include "queries/findings.h"
#include "queries/steps.h"
#include "util/number.h"

/* The longest gap that is mostly of this cause, or NULL. */
static const struct gap_row *longest_gap(const struct query *query, enum idle_cause cause)
{
    const struct gap_row *longest = NULL;

    for (size_t i = 0; i < query->summary.gaps.count; i++) {
        const struct gap_row *gap = &query->summary.gaps.items[i];

        if (gap->cause == cause && (!longest || gap->cause_ns > longest->cause_ns))
            longest = gap;
    }
    return longest;
}

/* Names the host code, and returns whether that is finer than a step's marker. */
static bool culprit_describe(struct places *places, struct text *text,
                             const struct cause_total *total)
{
    struct place place = {0};
    struct culprit culprit;
    const struct place_frame *operator;
    uint32_t source = 0;
    bool fine = false;

    if (culprits_rank(places, total->cause, &culprit, 1))
        source = culprit_load(places, culprit.row->path, culprit.row->stack, &place);
    if (place.count) {
        const struct place_frame *last = &place.items[place.count - 1];

        fine = last->role != PLACE_STEP;
        text_printf(text, " Of the total, %s %s %s", duration_text(culprit.idle_ns).text,
                    total->cause == CAUSE_HOST_SYNC ? "is in or after"
                    : fine ? total->cause == CAUSE_HOST_COMPUTE ? "is in gaps spent mostly inside"
                                                                : "is inside"
                           : "is not mostly inside any span finer than",
                    place_label(places, last));
        operator= place_innermost(&place, 1U << PLACE_OPERATOR | 1U << PLACE_RANGE);
        if (operator&& operator!= last)
            text_printf(text, ", in %s", place_label(places, operator));
        if (source && source != last->label)
            text_printf(text, ", from %s", intern_bytes(&places->labels, source));
        text_printf(text, ".");
    }
    array_free(&place);
    return fine;
}

static void warm_up_describe(const struct findings *findings, struct text *text,
                             const struct cause_total *total, const struct gap_row *longest)
{
    const struct summary *summary = &findings->query->summary;
    int64_t ns = 0;

    for (size_t i = 0; i < summary->steps.count; i++)
        ns += findings->step_states[i] == STEP_WARM_UP
                  ? summary->steps.items[i].idle_ns[total->cause]
                  : 0;
    if (ns > total->idle_ns / 2)
        text_printf(text, " Most of it falls in warm-up steps, so it may not recur.");
    else if (longest && longest->cause_ns > total->idle_ns / 2 &&
             (total->cause == CAUSE_COMPILATION || total->cause == CAUSE_MEMORY_ALLOCATION))
        text_printf(text, " Most of it is one gap, which may be a library starting up.");
}

static void dependency_describe(const struct query *query, struct finding *finding,
                                const struct gap_row *gap)
{
    if (!gap || gap->cause_ns < SHORT_GAP_NS) {
        finding->fix =
            "These are the short pauses between queued kernels. Only fewer, larger kernels "
            "remove them: fuse kernels, or raise the batch size.";
        return;
    }
    if (gap->wait)
        text_printf(&finding->summary, " That one is behind %.60s.",
                    query_string(query, gap->wait));
    if (gap->victim)
        text_printf(&finding->summary,
                    " %.60s was blocked for %s meanwhile: a victim, not the cause.",
                    query_string(query, gap->victim), duration_text(gap->victim_ns).text);
}

static void idle_finding(struct findings *findings, struct places *places,
                         const struct cause_total *total)
{
    const struct device_row *device = &findings->total;
    const struct gap_row *gap = longest_gap(findings->query, total->cause);
    struct finding *finding = finding_add(findings, idle_cause_name(total->cause), total->idle_ns,
                                          cause_remedy(total->cause), "idle_gaps");
    struct text *text = &finding->summary;

    text_printf(&finding->next, " cause=%s", finding->cause);
    text_printf(text, "The GPU was idle for %s, in %lld gap%s, while %s.",
                duration_text(total->idle_ns).text, (long long)total->gaps,
                total->gaps == 1 ? "" : "s", cause_meaning(total->cause));
    if (gap && gap->cause_ns >= SHORT_GAP_NS && total->gaps > 1)
        text_printf(text, " The longest is %s, at %.3f ms.",
                    duration_text(gap->end_ns - gap->start_ns).text, (double)gap->start_ns / 1e6);
    if (total->cause == CAUSE_LAUNCH_OVERHEAD) {
        text_printf(text, " Its %lld activities keep it busy for %s each, on average.",
                    (long long)device->activities,
                    duration_text(busy_total(&device->busy) / max_i64(device->activities, 1)).text);
    } else if (total->cause == CAUSE_DEPENDENCY_WAIT) {
        dependency_describe(findings->query, finding, gap);
    } else if (!culprit_describe(places, text, total) && total->cause == CAUSE_HOST_COMPUTE) {
        bool brief = total->idle_ns / max_i64(total->gaps, 1) < 3 * SHORT_GAP_NS;

        text_printf(
            text,
            brief ? " These gaps are short: most likely the program's own code between launches."
                  : " The host may be computing or asleep there.");
        finding->fix = cause_remedy(brief ? CAUSE_LAUNCH_OVERHEAD : CAUSE_UNKNOWN);
    }
    warm_up_describe(findings, text, total, gap);
}

static void copy_findings(struct findings *findings, int64_t staging_ns)
{
    const struct summary *summary = &findings->query->summary;
    struct transfer_row sums[2] = {0}, largest = {0}; /* other, and pageable */
    static const char *const directions[] = {"of unknown direction", "host to device",
                                             "device to host",       "within a device",
                                             "between devices",      "host to host"};
    int64_t by_direction[COUNT_OF(directions)] = {0};

    for (size_t i = 0; i < summary->transfers.count; i++) {
        const struct transfer_row *row = &summary->transfers.items[i];
        struct transfer_row *sum = &sums[row->memory == MEMORY_PAGEABLE];
        size_t direction = (size_t)row->direction % COUNT_OF(directions);

        sum->count += row->count;
        sum->exposed_ns += row->exposed_ns;
        by_direction[direction] += row->memory == MEMORY_PAGEABLE ? 0 : row->exposed_ns;
        if (by_direction[direction] > largest.exposed_ns)
            largest = (struct transfer_row){.direction = (int64_t)direction,
                                            .exposed_ns = by_direction[direction]};
    }
    if (is_significant(findings, sums[1].exposed_ns + staging_ns, SIGNIFICANT_SHARE))
        text_printf(&finding_add(findings, idle_cause_name(CAUSE_PAGEABLE_COPY),
                                 sums[1].exposed_ns + staging_ns, cause_remedy(CAUSE_PAGEABLE_COPY),
                                 "memory_transfers")
                         ->summary,
                    "%lld copies from or to pageable host memory ran for %s with no compute beside "
                    "them, and "
                    "left the GPU idle for another %s while the host staged them.",
                    (long long)sums[1].count, duration_text(sums[1].exposed_ns).text,
                    duration_text(staging_ns).text);
    if (is_significant(findings, sums[0].exposed_ns, SIGNIFICANT_SHARE))
        text_printf(&finding_add(findings, "exposed_copy", sums[0].exposed_ns,
                                 "Overlap copies with compute, from pinned memory on a separate "
                                 "stream, copy less, or "
                                 "keep the data where it is used.",
                                 "memory_transfers")
                         ->summary,
                    "%lld copies ran for %s with no compute beside them; %s of that is copies %s.",
                    (long long)sums[0].count, duration_text(sums[0].exposed_ns).text,
                    duration_text(largest.exposed_ns).text, directions[largest.direction]);
}

static void communication_finding(struct findings *findings)
{
    const struct device_row *total = &findings->total;
    int64_t exposed_ns = total->busy.exposed_communication_ns;

    if (is_significant(findings, exposed_ns, SIGNIFICANT_SHARE))
        text_printf(&finding_add(findings, "exposed_communication", exposed_ns,
                                 "First check for a slow rank that the others wait for. Then "
                                 "overlap collectives with compute "
                                 "(bucket size, async collectives, prefetch), or send less (bf16, "
                                 "gradient accumulation).",
                                 "communication")
                         ->summary,
                    "Communication ran for %s, %s of it with no compute beside it. That includes "
                    "waiting for other ranks.",
                    duration_text(total->communication_ns).text, duration_text(exposed_ns).text);
}

void timeline_findings(struct findings *findings)
{
    struct places places = {.query = findings->query};
    struct cause_total totals[CAUSE_COUNT];
    int64_t staging_ns = 0;

    causes_rank(findings->query, totals);
    for (size_t i = 0; i < CAUSE_COUNT; i++) {
        if (totals[i].cause == CAUSE_PAGEABLE_COPY)
            staging_ns = totals[i].idle_ns;
        else if (is_significant(findings, totals[i].idle_ns, SIGNIFICANT_SHARE))
            idle_finding(findings, &places, &totals[i]);
    }
    copy_findings(findings, staging_ns);
    communication_finding(findings);
    places_free(&places);
}
