#include "queries/stalls.h"

#include <math.h>

#include "queries/kernels.h"
#include "store/profile.h"
#include "util/map.h"
#include "util/number.h"

/* Both give: device, kernel, reason, samples, not_issued, thinned, and then the place. */
static const char totals_sql[] =
    "SELECT device, kernel, reason, total(samples), total(not_issued), 0, 0, 0, 0, 0, 0 "
    "FROM stall_total WHERE window_id BETWEEN ? AND ? GROUP BY 1, 2, 3";
static const char samples_sql[] =
    "SELECT device, kernel, reason, samples * weight, not_issued * weight, weight <> 1, "
    "file, line, code, offset, instruction FROM stall_sample WHERE window_id BETWEEN ? AND ?";

struct loader {
    struct stalls *stalls;
    enum stall_grouping grouping;
    struct intern groups, parts;
};

static bool sample_add(struct loader *loader, const struct sql *row)
{
    struct stalls *stalls = loader->stalls;
    bool instruction = loader->grouping == STALLS_BY_INSTRUCTION;
    struct stall_place place = {sql_int(row, 1),
                                sql_int(row, 2),
                                sql_int(row, 6),
                                sql_int(row, 7),
                                instruction ? sql_int(row, 8) : 0,
                                instruction ? sql_int(row, 9) : 0,
                                instruction ? sql_int(row, 10) : 0};
    struct stall_place shared = place;
    double samples = sql_double(row, 3), not_issued = sql_double(row, 4);
    uint32_t group, part;

    if (!(samples > 0 && isfinite(samples)))
        return true;
    *(loader->grouping == STALLS_BY_REASON ? &shared.kernel : &shared.reason) = 0;
    group = intern_add(&loader->groups, &shared, sizeof(shared));
    part = intern_add(&loader->parts, &place, sizeof(place));
    if (!group || !part ||
        (group > stalls->groups.count && !array_push(&stalls->groups, (struct stall_group){0})) ||
        (part > stalls->parts.count &&
         !array_push(&stalls->parts, (struct stall_part){.place = place, .group = group - 1})))
        return false;
    stalls->samples += samples;
    stalls->groups.items[group - 1].samples += samples;
    stalls->groups.items[group - 1].not_issued += not_issued;
    stalls->groups.items[group - 1].thinned |= sql_int(row, 5) != 0;
    stalls->parts.items[part - 1].samples += samples;
    stalls->parts.items[part - 1].not_issued += not_issued;
    return true;
}

static int place_compare(const struct query *query, const struct stall_place *a,
                         const struct stall_place *b)
{
    int order = strcmp(query_string(query, a->kernel), query_string(query, b->kernel));

    order = order ? order : strcmp(query_string(query, a->reason), query_string(query, b->reason));
    order = order ? order : COMPARE(a->line, b->line);
    return order ? order : COMPARE(a->offset, b->offset);
}

static int part_compare(const void *left, const void *right, void *query)
{
    const struct stall_part *a = left, *b = right;

    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->samples != b->samples ? COMPARE(b->samples, a->samples)
                                    : place_compare(query, &a->place, &b->place);
}

static int group_compare(const void *left, const void *right, void *query)
{
    const struct stall_group *a = left, *b = right;

    return a->samples != b->samples ? COMPARE(b->samples, a->samples)
                                    : place_compare(query, &a->parts->place, &b->parts->place);
}

/* The first and last window that the scope touches. */
static void windows_in_scope(const struct query *query, int64_t *first, int64_t *last)
{
    const struct profile_info *info = profile_info(query->profile);

    *first = INT64_MAX;
    *last = 0;
    for (size_t i = 0; i < info->windows.count; i++) {
        if (query_has_window(query, &info->windows.items[i])) {
            *first = min_i64(*first, info->windows.items[i].id);
            *last = info->windows.items[i].id;
        }
    }
}

void stalls_load(struct query *query, enum stall_grouping grouping, struct stalls *stalls)
{
    struct loader loader = {.stalls = stalls, .grouping = grouping};
    int64_t first, last;

    windows_in_scope(query, &first, &last);
    for (size_t i = 0; i < profile_segment_count(query->profile) && !query->failed; i++) {
        struct sql rows;

        sql_prepare(&rows, profile_segment(query->profile, i),
                    grouping <= STALLS_BY_KERNEL ? totals_sql : samples_sql);
        sql_bind_all(&rows, first, last);
        while (!query->failed && sql_step(&rows)) {
            int64_t device = sql_int(&rows, 0);

            if (device && !query_has_device(query, device))
                continue;
            if (query_has_kernel(query, sql_int(&rows, 1)))
                query_allocated(query, sample_add(&loader, &rows));
            else
                stalls->filtered = true;
        }
        query_ok(query, sql_finish(&rows, query->error));
    }
    intern_free(&loader.groups);
    intern_free(&loader.parts);
    if (query->failed || !stalls->parts.count || !stalls->groups.count) {
        stalls->groups.count = 0;
        return;
    }
    qsort_r(stalls->parts.items, stalls->parts.count, sizeof(struct stall_part), part_compare,
            query);
    for (size_t i = stalls->parts.count; i--;) {
        struct stall_group *group = &stalls->groups.items[stalls->parts.items[i].group];

        group->parts = &stalls->parts.items[i];
        group->part_count++;
    }
    qsort_r(stalls->groups.items, stalls->groups.count, sizeof(struct stall_group), group_compare,
            query);
}

void stalls_free(struct stalls *stalls)
{
    array_free(&stalls->groups);
    array_free(&stalls->parts);
}

const struct stall_part *stall_leader(const struct query *query, const struct stall_group *group)
{
    for (size_t i = 0; i < group->part_count; i++) {
        const struct stall_reason *reason =
            stall_reason_find(query_string(query, group->parts[i].place.reason));

        if (!reason || !(reason->is_progress || strcmp(reason->name, "unlisted") == 0))
            return &group->parts[i];
    }
    return group->parts;
}

bool stalls_are_ratios(const struct query *query)
{
    const char *value = profile_property(query->profile, "stall_ratios_only");

    return value && strcmp(value, "1") == 0;
}

struct listing {
    struct stalls stalls;
    enum stall_grouping grouping;
    double total;
    struct map explained; /* reasons that an earlier row explains */
};

static void reason_set(struct query *query, struct listing *listing, json_t *row, int64_t name)
{
    const struct stall_reason *reason = stall_reason_find(query_string(query, name));

    query_set(query, row, "is_stall", json_boolean(!reason || !reason->is_progress));
    if (map_get(&listing->explained, (uint64_t)name))
        return;
    query_allocated(query, map_put(&listing->explained, (uint64_t)name, 1));
    if (reason)
        query_pack(query, row, "{ss ss ss}", "meaning", reason->meaning, "remedy", reason->remedy,
                   "docs", reason->docs);
    else
        query_set(
            query, row, "meaning",
            json_string("A reason that stallscope does not know; see the vendor's documentation."));
}

static void place_set(struct query *query, const struct listing *listing, json_t *row,
                      const struct stall_place *place)
{
    if (listing->grouping < STALLS_BY_LINE)
        return;
    query_pack(query, row, "{so so}", "file",
               place->file ? shortened(query_string(query, place->file), 160) : json_null(), "line",
               place->line ? json_integer(place->line) : json_null());
    if (listing->grouping != STALLS_BY_INSTRUCTION)
        return;
    query_printf(query, row, "offset", "0x%llx", (unsigned long long)place->offset);
    if (place->instruction)
        query_set(query, row, "instruction",
                  shortened(query_string(query, place->instruction), 80));
}

static json_int_t whole(double samples)
{
    return llround(fmin(fmax(samples, 0), 0x1p62));
}

static void stall_row_make(struct query *query, json_t *row, size_t index, void *context)
{
    struct listing *listing = context;
    const struct stall_group *group = &listing->stalls.groups.items[index];
    const struct stall_part *leader = stall_leader(query, group);
    json_t *reason = shortened(query_string(query, leader->place.reason), 60);

    if (listing->grouping != STALLS_BY_REASON)
        query_set_kernel(query, row, leader->place.kernel);
    place_set(query, listing, row, &leader->place);
    query_set(query, row, "reason", reason);
    if (!stalls_are_ratios(query))
        query_set_int(query, row, "samples", whole(group->samples));
    query_set(query, row, "share_pct",
              json_real(fmin(percent(group->samples, listing->total), 100)));
    if (group->not_issued > 0 && !stalls_are_ratios(query))
        query_set_int(query, row, "not_issued", whole(group->not_issued));
    if (group->thinned)
        query_set(query, row, "estimated", json_true());
    if (listing->grouping == STALLS_BY_REASON) {
        query_set_kernel(query, row, leader->place.kernel);
        query_set(query, row, "kernel_pct_of_reason",
                  json_real(percent(leader->samples, group->samples)));
    } else {
        json_t *reasons = query_child(query, row, "reasons_pct_of_row", json_object());

        for (size_t i = 0; i < group->part_count && i < 4; i++) {
            json_t *name = shortened(query_string(query, group->parts[i].place.reason), 60);

            if (!i || group->parts[i].samples >= group->samples / 50)
                query_set(query, reasons, json_string_value(name),
                          json_real(percent(group->parts[i].samples, group->samples)));
            json_decref(name);
        }
    }
    reason_set(query, listing, row, leader->place.reason);
}

static void stalls_missing(struct query *query, bool has_totals)
{
    const char *why =
        "This profile has no stall samples. Capture them with `stallscope record -- COMMAND`; "
        "`stallscope doctor` says whether this host allows PC sampling.";

    if (has_totals)
        why = "This profile has stall totals for each kernel, but none for lines or instructions. "
              "Use "
              "group_by reason or kernel, or capture them with `stallscope record -- COMMAND`.";
    else if (query_table_has_rows(query, "stall_total"))
        why = "No stall samples lie in this scope: only some windows take them. Widen the scope.";
    else if (query_table_has_rows(query, "kernel_metric"))
        why = "This profile has kernel metrics but no stall reasons. Profile with `ncu --set full "
              "--page raw "
              "--csv`, or with `stallscope record -- COMMAND`.";
    query_set(query, query->result, "missing", json_string(why));
}

static void listing_caveats(struct query *query, const struct listing *listing)
{
    double without_line = 0;
    bool thinned = false;

    for (size_t i = 0; i < listing->stalls.groups.count; i++) {
        const struct stall_group *group = &listing->stalls.groups.items[i];

        thinned |= group->thinned;
        without_line += group->parts->place.line ? 0 : group->samples;
    }
    if (thinned)
        query_caveat(query, "thinned",
                     "Rows marked estimated come from a weighted subset of the samples, so they "
                     "need not add up to total_samples. Totals by reason and kernel are exact.");
    if (listing->grouping >= STALLS_BY_LINE && without_line > 0)
        query_caveat(query, "no_line_info",
                     "%.1f%% of these samples have no source line. Build kernels with -lineinfo; "
                     "library kernels have none.",
                     percent(without_line, listing->stalls.samples));
    if (query_is_narrow(query) && listing->stalls.groups.count)
        query_caveat(query, "whole_windows",
                     "Samples have no times of their own: these are of every window that the range "
                     "touches.");
}

json_t *top_stalls(struct profile *profile, const struct scope *scope, enum stall_grouping grouping,
                   struct error *error)
{
    struct listing listing = {.grouping = grouping};
    struct stalls totals = {0};
    struct query query;

    if (query_begin(&query, profile, scope, 0, error) < 0)
        return query_finish(&query);
    stalls_load(&query, STALLS_BY_REASON, &totals);
    stalls_load(&query, grouping, &listing.stalls);
    listing.total = totals.samples > 0 ? totals.samples : listing.stalls.samples;
    if (!totals.groups.count && totals.filtered) {
        /* A kernel that ran but was never sampled is no mistake of the caller's. */
        bool ran = false;

        for (size_t i = 0; i < query.summary.kernels.count; i++)
            ran |= query_has_kernel(&query, query.summary.kernels.items[i].name);
        if (ran)
            query_set(&query, query.result, "missing",
                      json_string("No stall samples fell in that kernel. Record for longer."));
        else
            kernel_refuse(&query);
    } else if (!listing.stalls.groups.count) {
        stalls_missing(&query, totals.groups.count);
    }
    if (!stalls_are_ratios(&query))
        query_set_int(&query, query.result, "total_samples", whole(listing.total));
    if (listing.stalls.groups.count)
        query_printf(&query, query.result, "share_of", "%s%s, stalled or not",
                     stalls_are_ratios(&query) ? "the warp time" : "total_samples: all samples",
                     scope->kernel ? " of the matching kernels" : " of all kernels");
    if (profile_property(profile, "sampling_factor"))
        query_set_int(&query, query.result, "sampling_factor",
                      strtol(profile_property(profile, "sampling_factor"), NULL, 10));
    listing_caveats(&query, &listing);
    query_page(&query, "rows", listing.stalls.groups.count, stall_row_make, &listing);
    stalls_free(&totals);
    stalls_free(&listing.stalls);
    map_free(&listing.explained);
    return query_finish(&query);
}
