/* Saves what a writer has collected into its current segment. */
#include <stdio.h>

#include "store/block.h"
#include "store/draft.h"
#include "store/summary/summary.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/parallel.h"
#include "util/text.h"

#define SEGMENT_BYTES (INT64_C(256) << 20)
#define SEGMENT_NS (SECOND * 60 * 60 * 24)

static int save_strings(struct segment *segment, const struct intern *strings, struct error *error)
{
    struct sql insert;

    sql_prepare(&insert, segment->db, "INSERT INTO string VALUES (?, ?)");
    while (segment->saved.strings < intern_count(strings)) {
        uint32_t id = (uint32_t)++segment->saved.strings;

        sql_bind_int(&insert, id);
        sql_bind_text(&insert, intern_bytes(strings, id));
        sql_run(&insert);
    }
    return sql_finish(&insert, error);
}

static int save_tail(const struct layout *layout, sqlite3 *db, const void *records, size_t count,
                     size_t *saved, struct error *error)
{
    size_t from = *saved;

    *saved = count;
    return layout_save(layout, db, 0, records, from, count, error);
}

static int save_dictionary(struct segment *segment, const struct dictionary *dictionary,
                           struct error *error)
{
#define SAVE(layout, array)                                                                        \
    save_tail(&(layout), segment->db, dictionary->array.items, dictionary->array.count,            \
              &segment->saved.array, error)

    if (SAVE(process_layout, processes) || SAVE(thread_layout, threads) ||
        SAVE(device_layout, devices) || SAVE(frame_layout, frames) || SAVE(shape_layout, shapes))
        return -1;
#undef SAVE
    return save_strings(segment, &dictionary->strings, error);
}

static int save_code(struct writer *writer, struct error *error)
{
    struct sql insert;

    sql_prepare(&insert, writer->segment.db, "INSERT INTO code_object VALUES (?, ?, ?)");
    for (size_t i = 0; i < writer->unsaved_code.count; i++) {
        const struct code_object *code = &writer->unsaved_code.items[i];

        sql_bind_all(&insert, code->id, (int64_t)code->checksum);
        sql_bind_blob(&insert, code->image, code->size);
        sql_run(&insert);
        free(code->image);
    }
    writer->unsaved_code.count = 0;
    return sql_finish(&insert, error);
}

static int save_notes(struct notes *notes, sqlite3 *db, struct error *error)
{
    struct sql insert;

    if (!notes->changed)
        return 0;
    notes->changed = false;
    sql_prepare(&insert, db, "INSERT OR REPLACE INTO caveat VALUES (?, ?, ?, ?)");
    for (uint32_t id = 1; id <= notes->caveat_counts.count; id++) {
        const char *code = intern_bytes(&notes->caveats, id);

        sql_bind_int(&insert, id);
        sql_bind_text(&insert, code);
        sql_bind_text(&insert, code + strlen(code) + 1);
        sql_bind_int(&insert, (int64_t)notes->caveat_counts.items[id - 1]);
        sql_run(&insert);
    }
    if (sql_finish(&insert, error))
        return -1;
    sql_prepare(&insert, db, "INSERT OR REPLACE INTO property VALUES (?, ?)");
    for (uint32_t id = 1; id <= notes->property_values.count; id++) {
        sql_bind_text(&insert, intern_bytes(&notes->property_keys, id));
        sql_bind_text(&insert, notes->property_values.items[id - 1]);
        sql_run(&insert);
    }
    return sql_finish(&insert, error);
}

static int save_state(const struct writer *writer, struct error *error)
{
    int64_t origin_ns = writer->options.origin_ns, wall_origin_ns = writer->options.wall_zero_ns;
    struct sql insert;

    if (!writer->has_wall_zero || !time_shift(&wall_origin_ns, origin_ns))
        wall_origin_ns = 0;
    sql_prepare(&insert, writer->segment.db,
                "INSERT OR REPLACE INTO profile (rowid, origin_ns, wall_origin_ns, trace_wall_ns,"
                " finished) VALUES (1, ?, ?, ?, ?)");
    sql_bind_all(&insert, origin_ns, wall_origin_ns,
                 max_i64(writer->reached.end_ns, origin_ns) - origin_ns, writer->finished);
    sql_run(&insert);
    return sql_finish(&insert, error);
}

/* Two tasks that only read the timeline, and of which only one uses the database. */
struct event_tasks {
    sqlite3 *db;
    int64_t window;
    const struct timeline *timeline;
    struct summary summary;
    struct error errors[2];
};

static void run_event_task(void *context, size_t index)
{
    struct event_tasks *tasks = context;

    if (index == 0)
        summary_of_window(&tasks->summary, tasks->window, tasks->timeline, &tasks->errors[index]);
    else
        block_save_all(tasks->db, tasks->window, tasks->timeline, &tasks->errors[index]);
}

static int save_events(sqlite3 *db, int64_t window, const struct timeline *timeline,
                       struct error *error)
{
    struct event_tasks tasks = {.db = db, .window = window, .timeline = timeline};
    int result = 0;

    parallel_run_if(timeline_is_worth_threads(timeline), COUNT_OF(tasks.errors), run_event_task,
                    &tasks);
    for (size_t i = 0; i < COUNT_OF(tasks.errors); i++) {
        if (tasks.errors[i].kind)
            result = error_set(error, tasks.errors[i].kind, "%s", error_message(&tasks.errors[i]));
        error_clear(&tasks.errors[i]);
    }
    if (result == 0)
        result = summary_store(db, window, &tasks.summary, error);
    summary_free(&tasks.summary);
    return result;
}

static int save_window(struct writer *writer, const struct window_cost *cost, struct error *error)
{
    const struct draft *draft = &writer->draft;
    const struct timeline *timeline = &draft->timeline;
    struct time_range range = draft_range(draft);
    sqlite3 *db = writer->segment.db;
    int64_t id = ++writer->windows;
    struct sql insert;

    if (range.start_ns > range.end_ns)
        range = (struct time_range){0, 0};
    if (!writer->segment.windows++)
        writer->segment.first_window_ns = writer->reached.end_ns;
    sql_prepare(&insert, db, "INSERT INTO time_window VALUES (?, ?, ?, ?, ?, ?, ?)");
    sql_bind_all(&insert, id, range.start_ns, range.end_ns, cost->pause_ns, cost->slowdown_ns,
                 (int64_t)timeline->activities.count, (int64_t)timeline->spans.count);
    sql_run(&insert);

#define SAVE(layout, array) layout_save(&(layout), db, id, (array).items, 0, (array).count, error)
    if (sql_finish(&insert, error) || SAVE(coverage_layout, timeline->coverage) ||
        SAVE(counter_layout, timeline->counters) ||
        SAVE(memory_event_layout, timeline->memory_events) ||
        SAVE(stall_total_layout, draft->stall_totals) ||
        SAVE(stall_sample_layout, draft->stall_samples) ||
        SAVE(kernel_metric_layout, draft->kernel_metrics))
        return -1;
#undef SAVE
    return save_events(db, id, timeline, error);
}

static int save(struct writer *writer, const struct window_cost *cost, struct error *error)
{
    sqlite3 *db = writer->segment.db;
    bool failed;

    if (sql_execute(db, "BEGIN IMMEDIATE", error))
        return -1;
    failed = (cost && save_window(writer, cost, error)) ||
             save_dictionary(&writer->segment, &writer->dictionary, error) ||
             save_code(writer, error) || save_notes(&writer->notes, db, error) ||
             save_state(writer, error);
    return database_end_transaction(db, failed ? -1 : 0, error);
}

static int segment_size(const struct segment *segment, int64_t *bytes, struct error *error)
{
    return sql_query_int(segment->db,
                         "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                         bytes, error);
}

/* Readers of a recording must never meet a half-made segment, so it gets its name when whole. */
static int create(struct writer *writer, const char *path, const char *draft_path,
                  struct error *error)
{
    struct segment *segment = &writer->segment;

    segment->db = database_open(writer->is_import ? path : draft_path, &segment_schema,
                                DATABASE_PRIVATE, error);
    if (!segment->db || save(writer, NULL, error) ||
        segment_size(segment, &segment->empty_bytes, error))
        return -1;
    if (writer->is_import)
        return 0;
    if (database_seal(&segment->db, error))
        return -1;
    if (rename(draft_path, path))
        return error_errno(error, "cannot create %s", path);
    segment->db = database_open(path, &segment_schema, DATABASE_EXISTING, error);
    return segment->db ? path_sync(writer->claim.folder, error) : -1;
}

int segment_start(struct writer *writer, struct error *error)
{
    size_t number = writer->segment.number + 1;
    char *path = segment_path(writer->claim.folder, number);
    char *draft_path = path ? text_format("%s.new", path) : NULL;
    int result;

    writer->segment = (struct segment){.number = number};
    writer->notes.changed = true;
    result = draft_path ? create(writer, path, draft_path, error) : error_no_memory(error);
    free(draft_path);
    free(path);
    return result;
}

int segment_end(struct writer *writer, struct error *error)
{
    if (writer->is_import)
        return database_seal(&writer->segment.db, error);
    /* A reader may keep this from finishing. Nothing is lost then: the log stays. */
    sqlite3_wal_checkpoint_v2(writer->segment.db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    sqlite3_close(writer->segment.db);
    writer->segment.db = NULL;
    return 0;
}

static int roll_over_if_full(struct writer *writer, struct error *error)
{
    const struct segment *segment = &writer->segment;
    int64_t limit = writer->options.segment_bytes ? writer->options.segment_bytes : SEGMENT_BYTES;
    int64_t bytes;

    if (!segment->windows)
        return 0;
    if (segment_size(segment, &bytes, error))
        return -1;
    if (bytes - segment->empty_bytes < limit &&
        writer->reached.end_ns <= segment->first_window_ns + SEGMENT_NS)
        return 0;
    return segment_end(writer, error) ? -1 : segment_start(writer, error);
}

int segment_commit(struct writer *writer, const struct window_cost *cost, struct error *error)
{
    if (cost && roll_over_if_full(writer, error))
        return -1;
    return save(writer, cost, error);
}
