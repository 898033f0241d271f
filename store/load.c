/* profile_load_timeline(): unpacks only the blocks that a range needs. */
#include <inttypes.h>

#include "store/block.h"
#include "util/number.h"

struct picked_activity {
    struct activity activity;
    size_t number; /* 1 + its index in the window; 0 if there is none */
};

struct span_block {
    struct span spans[BLOCK_RECORDS];
    uint32_t link[BLOCK_RECORDS]; /* nonzero once picked; in the end, 1 + its loaded index */
};

/* The work on one window. */
struct load {
    struct timeline *timeline;
    int64_t start_ns, end_ns;
    struct block_reader activities, spans;
    ARRAY_OF(struct picked_activity) picked;
    struct picked_activity *before, *after; /* the nearest to the range, by device */
    struct activity *unpacked;              /* one block */
    struct span_block **span_blocks;        /* by number; NULL until needed */
};

static int load_whole(struct load *load, struct error *error)
{
    struct timeline *timeline = load->timeline;
    size_t first_activity = timeline->activities.count, first_span = timeline->spans.count;

    if (!array_reserve(&timeline->activities, first_activity + load->activities.records) ||
        !array_reserve(&timeline->spans, first_span + load->spans.records))
        return error_no_memory(error);
    for (size_t i = 0; i < load->activities.extents.count; i++) {
        if (block_read(&load->activities, i,
                       timeline->activities.items + timeline->activities.count, error))
            return -1;
        timeline->activities.count += block_size(&load->activities, i);
    }
    for (size_t i = 0; i < load->spans.extents.count; i++) {
        if (block_read(&load->spans, i, timeline->spans.items + timeline->spans.count, error))
            return -1;
        timeline->spans.count += block_size(&load->spans, i);
    }
    if (!first_span)
        return 0;
    for (size_t i = first_activity; i < timeline->activities.count; i++)
        if (timeline->activities.items[i].launch)
            timeline->activities.items[i].launch += (uint32_t)first_span;
    for (size_t i = first_span; i < timeline->spans.count; i++)
        if (timeline->spans.items[i].parent)
            timeline->spans.items[i].parent += (uint32_t)first_span;
    return 0;
}

static bool improves_before(const struct picked_activity *nearest, int64_t end_ns)
{
    return !nearest->number || end_ns > nearest->activity.end_ns;
}

static bool improves_after(const struct picked_activity *nearest, int64_t start_ns)
{
    return !nearest->number || start_ns < nearest->activity.start_ns;
}

static int scan_activities(struct load *load, size_t number, struct error *error)
{
    if (block_read(&load->activities, number, load->unpacked, error))
        return -1;
    for (size_t i = 0; i < block_size(&load->activities, number); i++) {
        struct picked_activity pick = {load->unpacked[i], number * BLOCK_RECORDS + i + 1};
        const struct activity *activity = &pick.activity;
        bool is_work = activity->end_ns > activity->start_ns;

        if (activity->end_ns < load->start_ns) {
            if (is_work && improves_before(&load->before[activity->device], activity->end_ns))
                load->before[activity->device] = pick;
        } else if (activity->start_ns > load->end_ns) {
            if (is_work && improves_after(&load->after[activity->device], activity->start_ns))
                load->after[activity->device] = pick;
        } else if (!array_push(&load->picked, pick)) {
            return error_no_memory(error);
        }
    }
    return 0;
}

/* For a block outside the range. */
static bool may_hold_nearest(const struct load *load, const struct block_extent *extent)
{
    for (uint32_t device = 1; device <= load->timeline->dictionary->devices.count; device++)
        if ((extent->devices & block_device_bit(device)) &&
            (extent->end_ns < load->start_ns
                 ? improves_before(&load->before[device], extent->end_ns)
                 : improves_after(&load->after[device], extent->start_ns)))
            return true;
    return false;
}

static int compare_picks(const void *a, const void *b)
{
    const struct picked_activity *left = a, *right = b;

    return COMPARE(left->number, right->number);
}

static int pick_activities(struct load *load, struct error *error)
{
    const struct block_extent *extents = load->activities.extents.items;
    size_t count = load->activities.extents.count;

    /* Working outwards from the range lets the first blocks rule out the rest. */
    for (size_t i = 0; i < count; i++)
        if (extents[i].end_ns >= load->start_ns &&
            (extents[i].start_ns <= load->end_ns || may_hold_nearest(load, &extents[i])) &&
            scan_activities(load, i, error))
            return -1;
    for (size_t i = count; i-- > 0;)
        if (extents[i].end_ns < load->start_ns && may_hold_nearest(load, &extents[i]) &&
            scan_activities(load, i, error))
            return -1;
    for (size_t device = 1; device <= load->timeline->dictionary->devices.count; device++)
        if ((load->before[device].number && !array_push(&load->picked, load->before[device])) ||
            (load->after[device].number && !array_push(&load->picked, load->after[device])))
            return error_no_memory(error);
    array_sort(&load->picked, compare_picks);
    return 0;
}

static struct span_block *need_spans(struct load *load, size_t number, struct error *error)
{
    struct span_block **block = &load->span_blocks[number];

    if (*block)
        return *block;
    *block = calloc(1, sizeof(**block));
    if (!*block) {
        error_no_memory(error);
        return NULL;
    }
    return block_read(&load->spans, number, (*block)->spans, error) ? NULL : *block;
}

/* Picks the span that a link names, and those that enclose it. */
static int pick_span(struct load *load, uint32_t link, struct error *error)
{
    while (link) {
        struct span_block *block = need_spans(load, (link - 1) / BLOCK_RECORDS, error);
        size_t at = (link - 1) % BLOCK_RECORDS;

        if (!block)
            return -1;
        if (block->link[at])
            break;
        block->link[at] = link;
        link = block->spans[at].parent;
    }
    return 0;
}

static int pick_spans(struct load *load, struct error *error)
{
    for (size_t number = 0; number < load->spans.extents.count; number++) {
        const struct span_block *block;

        if (!block_touches(&load->spans.extents.items[number], load->start_ns, load->end_ns))
            continue;
        block = need_spans(load, number, error);
        if (!block)
            return -1;
        for (size_t i = 0; i < block_size(&load->spans, number); i++)
            if (block->spans[i].start_ns <= load->end_ns &&
                block->spans[i].end_ns >= load->start_ns &&
                pick_span(load, (uint32_t)(number * BLOCK_RECORDS + i + 1), error))
                return -1;
    }
    for (size_t i = 0; i < load->picked.count; i++)
        if (pick_span(load, load->picked.items[i].activity.launch, error))
            return -1;
    return 0;
}

static uint32_t loaded_link(const struct load *load, uint32_t link)
{
    const struct span_block *block = link ? load->span_blocks[(link - 1) / BLOCK_RECORDS] : NULL;

    return block ? block->link[(link - 1) % BLOCK_RECORDS] : 0;
}

static int append_picked(struct load *load, struct error *error)
{
    struct timeline *timeline = load->timeline;
    size_t first_span = timeline->spans.count;

    for (size_t number = 0; number < load->spans.extents.count; number++) {
        struct span_block *block = load->span_blocks[number];

        for (size_t i = 0; block && i < BLOCK_RECORDS; i++) {
            if (!block->link[i])
                continue;
            if (!array_push(&timeline->spans, block->spans[i]))
                return error_no_memory(error);
            block->link[i] = (uint32_t)timeline->spans.count;
        }
    }
    for (size_t i = first_span; i < timeline->spans.count; i++)
        timeline->spans.items[i].parent = loaded_link(load, timeline->spans.items[i].parent);
    for (size_t i = 0; i < load->picked.count; i++) {
        struct activity *activity = &load->picked.items[i].activity;

        activity->launch = loaded_link(load, activity->launch);
        if (!array_push(&timeline->activities, *activity))
            return error_no_memory(error);
    }
    return 0;
}

static int load_part(struct load *load, struct error *error)
{
    size_t devices = load->timeline->dictionary->devices.count + 1;
    int result = -1;

    load->before = calloc(devices, sizeof(*load->before));
    load->after = calloc(devices, sizeof(*load->after));
    load->unpacked = calloc(BLOCK_RECORDS, sizeof(*load->unpacked));
    load->span_blocks = calloc(load->spans.extents.count + 1, sizeof(struct span_block *));
    if (!load->before || !load->after || !load->unpacked || !load->span_blocks)
        error_no_memory(error);
    else if (pick_activities(load, error) == 0 && pick_spans(load, error) == 0)
        result = append_picked(load, error);
    for (size_t i = 0; load->span_blocks && i < load->spans.extents.count; i++)
        free(load->span_blocks[i]);
    free(load->span_blocks);
    free(load->unpacked);
    free(load->after);
    free(load->before);
    array_free(&load->picked);
    return result;
}

#define IN_RANGE " WHERE window_id = ? AND time_ns BETWEEN ? AND ? ORDER BY rowid"

static int load_samples(struct load *load, sqlite3 *db, int64_t window, struct error *error)
{
    struct sql rows;

    sql_prepare(&rows, db, "SELECT * FROM counter_sample" IN_RANGE);
    sql_bind_all(&rows, window, load->start_ns, load->end_ns);
    layout_read_all(&counter_layout, &rows, &load->timeline->counters);
    if (sql_finish(&rows, error))
        return -1;
    sql_prepare(&rows, db, "SELECT * FROM memory_event" IN_RANGE);
    sql_bind_all(&rows, window, load->start_ns, load->end_ns);
    layout_read_all(&memory_event_layout, &rows, &load->timeline->memory_events);
    return sql_finish(&rows, error);
}

static int load_window(struct load *load, const struct profile *profile,
                       const struct profile_window *window, struct error *error)
{
    bool whole = load->start_ns <= window->start_ns && load->end_ns >= window->end_ns;
    int result = -1;

    for (size_t i = 0; i < window->coverage_count; i++)
        if (!array_push(&load->timeline->coverage, window->coverage[i]))
            return error_no_memory(error);
    if (block_reader_open(&load->activities, profile, window, BLOCK_ACTIVITIES, error) == 0 &&
        block_reader_open(&load->spans, profile, window, BLOCK_SPANS, error) == 0 &&
        (whole ? load_whole : load_part)(load, error) == 0)
        result = load_samples(load, profile_segment(profile, window->segment), window->id, error);
    block_reader_close(&load->activities);
    block_reader_close(&load->spans);
    return result;
}

int profile_load_timeline(struct profile *profile, int64_t window, int64_t start_ns, int64_t end_ns,
                          struct timeline *timeline, struct error *error)
{
    const struct profile_info *info = profile_info(profile);
    bool found = window == WINDOW_ALL;

    timeline->dictionary = profile_dictionary(profile);
    timeline->mode = info->entry.mode;
    for (size_t i = 0; i < info->windows.count; i++) {
        const struct profile_window *each = &info->windows.items[i];
        struct load load = {.timeline = timeline, .start_ns = start_ns, .end_ns = end_ns};

        if (window == WINDOW_ALL ? each->start_ns > end_ns || each->end_ns < start_ns
                                 : each->id != window)
            continue;
        found = true;
        if (load_window(&load, profile, each, error))
            return -1;
    }
    return found ? 0 : error_set(error, ERROR_NOT_FOUND, "there is no window %" PRId64, window);
}

void profile_free_timeline(struct timeline *timeline)
{
    array_free(&timeline->activities);
    array_free(&timeline->spans);
    array_free(&timeline->coverage);
    array_free(&timeline->counters);
    array_free(&timeline->memory_events);
}
