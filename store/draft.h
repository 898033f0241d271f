/*
 * Inside the writer, and private to store/: records.c collects records in memory, segment.c saves
 * them, and writer.c runs the life cycle.
 */
#pragma once

#include "store/catalogue.h"
#include "store/claim.h"
#include "store/timeline.h"
#include "util/map.h"

/* The difference of any two times in this range fits in 64 bits. Epoch times fit until 2116. */
#define TIME_LOWEST (-(INT64_C(1) << 60))
#define TIME_HIGHEST (INT64_C(1) << 62)

struct time_range {
    int64_t start_ns, end_ns;
};

#define TIME_RANGE_EMPTY ((struct time_range){INT64_MAX, INT64_MIN})

struct code_object {
    uint32_t id;
    uint64_t checksum;
    void *image;
    size_t size;
};

/* The open window. */
struct draft {
    struct timeline timeline;
    ARRAY_OF(struct stall_total) stall_totals;
    ARRAY_OF(struct stall_sample) stall_samples;
    ARRAY_OF(struct kernel_metric) kernel_metrics;
    struct intern total_keys, sample_keys;
};

struct notes {
    struct intern caveats; /* code, NUL, message */
    ARRAY_OF(uint64_t) caveat_counts;
    struct map messages_by_code;
    struct intern property_keys;
    ARRAY_OF(char *) property_values;
    bool changed;
};

/* The file that is being imported. */
struct source_file {
    size_t first_activity, first_span, first_coverage, first_counter, first_memory_event;
    size_t first_process, first_device;
    struct time_range reached; /* by writer_extend() */
    int64_t wall_zero_ns;
    bool has_wall_zero;
};

struct segment {
    sqlite3 *db;
    size_t number;
    int64_t windows, first_window_ns, empty_bytes;
    struct {
        size_t strings, processes, threads, devices, frames, shapes;
    } saved;
};

struct writer {
    struct store *store;
    struct writer_options options; /* its strings are in `arena` */
    struct arena arena;
    struct claim claim;
    struct publication publication;
    char *scratch;
    bool is_import, published, finished;
    struct error failure;

    struct dictionary dictionary;
    struct intern frame_keys, shape_keys;
    struct map code_ids;
    ARRAY_OF(struct code_object) unsaved_code;
    struct notes notes;
    struct draft draft;
    struct segment segment;

    struct source_file file;
    size_t files_with_wall_zero, files_without;
    bool has_origin, has_wall_zero;
    struct time_range reached; /* on the records' clock */
    int64_t windows;
};

static inline void time_range_cover(struct time_range *range, int64_t start_ns, int64_t end_ns)
{
    if (start_ns < range->start_ns)
        range->start_ns = start_ns;
    if (end_ns > range->end_ns)
        range->end_ns = end_ns;
}

/* False if the result is out of the range of times. */
bool time_shift(int64_t *time_ns, int64_t change_ns);

bool draft_is_empty(const struct draft *draft);
/* Of everything but carried spans. */
struct time_range draft_range(const struct draft *draft);
/* Adds `change_ns` to the times from `from` on. False if one then leaves the range of times. */
bool draft_shift(struct draft *draft, const struct source_file *from, int64_t change_ns);
/* Whether any sum of its durations fits in 64 bits. */
bool draft_durations_fit(const struct draft *draft);
/* Empties it and returns its memory. */
void draft_clear(struct draft *draft);
void notes_free(struct notes *notes);

/* Adds caveats for signs that the joined draft lost records or mixes clocks. */
void audit_import(struct writer *writer);

/* Starts the next segment, with all that is known so far. */
int segment_start(struct writer *writer, struct error *error);
/* Saves, in one transaction, the draft as a window unless `cost` is NULL, and all else that is new.
 */
int segment_commit(struct writer *writer, const struct window_cost *cost, struct error *error);
/* Closes it and waits for the disk. */
int segment_end(struct writer *writer, struct error *error);
