/* What the writer stores comes back: whole, by range, and through SQL. */
#include "tests/support/unit.h"

#include "store/profile.h"
#include "store/writer.h"
#include "util/random.h"
#include "util/text.h"

#define WINDOWS 3
#define WINDOW_NS 4000000
#define CALLS 1500 /* a window; several blocks */
#define DEVICES 3
#define ORIGIN_NS INT64_C(1790000000000000000)

static struct error error;

struct fixture {
    void *folder;
    struct store *store;
    struct profile *profile;
    struct timeline whole;
    ARRAY_OF(struct activity) written; /* by correlation - 1 */
};

/* Every span and activity has a correlation of its own kind's numbering, which identifies it. */
static void write_window(struct fixture *fixture, struct writer *writer, struct random *random,
                         int64_t start_ns)
{
    for (int64_t i = 0; i < CALLS; i++) {
        int64_t at = start_ns + i * 2000 + random_below(random, 100);
        uint64_t id = fixture->written.count + 1;
        struct activity activity = {
            .start_ns = at + 500 + random_below(random, 300000),
            .correlation = id,
            .bytes = random_next(random),
            .stream = (int64_t)random_next(random),
            .process = 1,
            .device = i % 700 == 3 ? DEVICES : 1 + (uint32_t)random_below(random, 2),
            .name = writer_cstring(writer, i % 2 ? "odd" : "even"),
            .in_graph = i % 3 == 0,
        };

        activity.end_ns = activity.start_ns + 1 + random_below(random, 3000);
        assert_true(array_push(&fixture->written, activity));
        writer_add_activity(writer, &activity);
        writer_add_span(writer, &(struct span){at, at + 400, id, 1, .kind = SPAN_API});
        if (i % 400 == 0)
            writer_add_span(writer, &(struct span){at - 10, at + 700000, id + 1000000, 1,
                                                   .kind = SPAN_OPERATOR});
    }
    for (int repeat = 0; repeat < 2; repeat++) {
        struct stall_total total = {1, writer_cstring(writer, "odd"),
                                    writer_cstring(writer, "wait"), 10, 4};

        writer_add_stall_total(writer, &total);
        writer_add_stall_sample(writer, &(struct stall_sample){total, 16, .weight = 2.5});
    }
    writer_add_counter(writer, &(struct counter_sample){start_ns + 5, 1, .value = 0.25});
    writer_add_memory_event(writer, &(struct memory_event){start_ns + 6, 1, -8, 16, 32});
    writer_add_coverage(writer, &(struct coverage){start_ns, start_ns + WINDOW_NS - 1, 1, 1, 0});
    writer_add_caveat(writer, "drops", 2, "lost %s", "some");
    assert_ok(writer_commit_window(writer, &(struct window_cost){11, 22}, &error), &error);
}

static int record(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof(*fixture));
    struct writer_options options = {
        .name = "p", .mode = PROFILE_DUTY_CYCLED, .origin_ns = ORIGIN_NS, .segment_bytes = 1};
    struct random random = {1};
    struct writer *writer;

    if (!fixture || scratch_setup(&fixture->folder))
        return -1;
    fixture->store = store_open(fixture->folder, &error);
    writer = writer_open(fixture->store, &options, &error);
    writer_add_process(writer, &(struct process){.pid = 5, .rank = RANK_NONE});
    writer_add_thread(writer, &(struct thread){.process = 1});
    for (int i = 0; i < DEVICES; i++)
        writer_add_device(writer, &(struct device){.number = i, .rank = RANK_NONE});
    assert_int_equal(writer_code(writer, 77, "ELF", 3), 1);
    for (int64_t i = 0; i < WINDOWS; i++)
        write_window(fixture, writer, &random, ORIGIN_NS + 100 + i * WINDOW_NS);
    assert_int_equal(writer_code(writer, 77, "ELF", 3), 1);
    writer_set_process(writer, 1,
                       &(struct process){.name = writer_string(writer, "a\0\xff", 3),
                                         .pid = 6,
                                         .rank = RANK_NONE});
    writer_add_activity(writer, &(struct activity){ORIGIN_NS + 9, ORIGIN_NS, .device = 1});
    writer_add_activity(writer, &(struct activity){ORIGIN_NS, ORIGIN_NS, .device = DEVICES + 1});
    writer_set_property(writer, "key", "old");
    writer_set_property(writer, "key", "%d", 42);
    assert_ok(writer_finish(writer, &error), &error);
    writer_close(writer);
    fixture->profile = profile_open(fixture->store, "p", &error);
    assert_ok(!fixture->profile, &error);
    return profile_load_timeline(fixture->profile, WINDOW_ALL, INT64_MIN, INT64_MAX,
                                 &fixture->whole, &error);
}

static int discard(void **state)
{
    struct fixture *fixture = *state;

    profile_free_timeline(&fixture->whole);
    profile_close(fixture->profile);
    store_close(fixture->store);
    array_free(&fixture->written);
    scratch_teardown(&fixture->folder);
    free(fixture);
    return 0;
}

static void everything_comes_back(void **state)
{
    struct fixture *fixture = *state;
    const struct timeline *whole = &fixture->whole;
    const struct profile_info *info = profile_info(fixture->profile);
    const struct process *process = &whole->dictionary->processes.items[0];

    assert_int_equal(profile_segment_count(fixture->profile), WINDOWS);
    assert_int_equal(whole->activities.count, WINDOWS * CALLS);
    for (size_t i = 0; i < whole->activities.count; i++) {
        const struct activity *read = &whole->activities.items[i];
        const struct activity *written = &fixture->written.items[read->correlation - 1];

        assert_int_equal(read->start_ns, written->start_ns - ORIGIN_NS);
        assert_int_equal(read->end_ns, written->end_ns - ORIGIN_NS);
        assert_true(read->bytes == written->bytes && read->stream == written->stream &&
                    read->device == written->device && read->name == written->name &&
                    read->in_graph == written->in_graph);
        assert_int_equal(whole->spans.items[read->launch - 1].correlation, read->correlation);
    }
    assert_true(whole->counters.count == WINDOWS && whole->counters.items[2].value == 0.25);
    assert_int_equal(whole->memory_events.items[1].time_ns, 106 + WINDOW_NS);
    assert_int_equal(whole->memory_events.items[1].bytes, -8);
    assert_int_equal(info->windows.count, WINDOWS);
    assert_int_equal(info->windows.items[2].coverage[0].start_ns, 100 + 2 * WINDOW_NS);
    assert_int_equal(info->windows.items[2].cost.slowdown_ns, 22);
    assert_true(process->pid == 6 && process->rank == RANK_NONE);
    assert_string_equal(intern_bytes(&whole->dictionary->strings, process->name),
                        "a\xef\xbf\xbd\xef\xbf\xbd");
    assert_string_equal(profile_property(fixture->profile, "key"), "42");
    assert_int_equal(info->caveats.count, 3);
    assert_int_equal(info->caveats.items[0].count, 2 * WINDOWS);
    assert_string_equal(info->caveats.items[1].code, "invalid_times");
    assert_string_equal(info->caveats.items[2].code, "invalid_records");
}

static uint64_t span_identity(const struct timeline *timeline, uint32_t link)
{
    return link ? timeline->spans.items[link - 1].correlation : 0;
}

/* The contract in profile.h, by brute force. The seed gives no ties between neighbours. */
static void mark_wanted(const struct timeline *whole, int64_t start_ns, int64_t end_ns,
                        bool *activities, bool *spans)
{
    int64_t before[DEVICES + 1], after[DEVICES + 1];

    for (size_t i = 0; i <= DEVICES; i++)
        before[i] = INT64_MIN, after[i] = INT64_MAX;
    for (size_t i = 0; i < whole->activities.count; i++) {
        const struct activity *each = &whole->activities.items[i];

        if (each->end_ns < start_ns && each->end_ns > before[each->device])
            before[each->device] = each->end_ns;
        if (each->start_ns > end_ns && each->start_ns < after[each->device])
            after[each->device] = each->start_ns;
    }
    for (size_t i = 0; i < whole->activities.count; i++) {
        const struct activity *each = &whole->activities.items[i];

        activities[i] = (each->start_ns <= end_ns && each->end_ns >= start_ns) ||
                        each->end_ns == before[each->device] ||
                        each->start_ns == after[each->device];
        spans[each->launch - 1] |= activities[i];
    }
    for (size_t i = whole->spans.count; i-- > 0;) {
        const struct span *each = &whole->spans.items[i];

        spans[i] |= each->start_ns <= end_ns && each->end_ns >= start_ns;
        if (spans[i] && each->parent)
            spans[each->parent - 1] = true;
    }
}

static void expect_range(const struct timeline *whole, const struct timeline *part,
                         int64_t start_ns, int64_t end_ns)
{
    bool activities[CALLS] = {0}, spans[2 * CALLS] = {0};
    size_t next = 0;

    mark_wanted(whole, start_ns, end_ns, activities, spans);
    for (size_t i = 0; i < whole->activities.count; i++) {
        if (!activities[i])
            continue;
        assert_true(next < part->activities.count);
        assert_int_equal(part->activities.items[next].correlation,
                         whole->activities.items[i].correlation);
        assert_int_equal(span_identity(part, part->activities.items[next++].launch),
                         whole->activities.items[i].correlation);
    }
    assert_int_equal(part->activities.count, next);
    next = 0;
    for (size_t i = 0; i < whole->spans.count; i++) {
        if (!spans[i])
            continue;
        assert_true(next < part->spans.count);
        assert_int_equal(part->spans.items[next].correlation, whole->spans.items[i].correlation);
        assert_int_equal(span_identity(part, part->spans.items[next++].parent),
                         span_identity(whole, whole->spans.items[i].parent));
    }
    assert_int_equal(part->spans.count, next);
}

static void a_range_brings_its_launches_and_neighbours(void **state)
{
    struct fixture *fixture = *state;
    struct timeline whole = {0};
    struct random random = {2};

    assert_ok(profile_load_timeline(fixture->profile, 2, INT64_MIN, INT64_MAX, &whole, &error),
              &error);
    assert_int_equal(whole.activities.count, CALLS);
    for (int round = 0; round < 150; round++) {
        int64_t start_ns = WINDOW_NS + 200 + random_below(&random, WINDOW_NS / 8 * 7);
        int64_t end_ns = start_ns + random_below(&random, round % 2 ? 1000 : WINDOW_NS / 9);
        struct timeline part = {0};

        assert_ok(profile_load_timeline(fixture->profile, round % 3 ? 2 : WINDOW_ALL, start_ns,
                                        end_ns, &part, &error),
                  &error);
        expect_range(&whole, &part, start_ns, end_ns);
        profile_free_timeline(&part);
    }
    profile_free_timeline(&whole);
}

static int64_t ask(sqlite3 *db, const char *query)
{
    int64_t value;

    assert_ok(sql_query_int(db, query, &value, &error), &error);
    return value;
}

static void sql_sees_every_segment_once(void **state)
{
    sqlite3 *db = profile_connect(((struct fixture *)*state)->profile, &error);

    assert_ok(!db, &error);
    assert_int_equal(ask(db, "SELECT count(*) FROM device"), DEVICES);
    assert_int_equal(ask(db, "SELECT count(*) FROM stall_total"), WINDOWS);
    assert_int_equal(ask(db, "SELECT sum(samples) FROM stall_total"), 20 * WINDOWS);
    assert_int_equal(ask(db, "SELECT sum(not_issued * weight) FROM stall_sample"), 20 * WINDOWS);
    assert_int_equal(ask(db, "SELECT sum(length(image)) FROM code_object"), 3);
    assert_int_equal(ask(db, "SELECT sum(id) FROM time_window WHERE id = 1 OR id = 3"), 4);
    assert_int_equal(ask(db,
                         "SELECT count(*) FROM activity JOIN string ON string.id = activity.name"
                         " JOIN span ON span.id = launch AND span.window_id = activity.window_id"
                         " WHERE text = 'odd' AND span.correlation = activity.correlation"),
                     WINDOWS * CALLS / 2);
    assert_int_equal(sql_execute(db, "DELETE FROM activity", NULL), -1);
    assert_int_equal(sql_execute(db, "DELETE FROM string", NULL), -1);
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
}

/* Each plan of the virtual tables must give what SQLite gives on plain copies of them. */
static void sql_plans_lose_no_rows(void **state)
{
    static const char *const queries[] = {
        "%1$sactivity a WHERE id = 513",
        "%1$sactivity a WHERE id IN (0, 1, 4500, 4501, -5, '7', 8.0, 9.5, NULL, 1e30)",
        "%1$sactivity a WHERE window_id = 2 AND start_ns >= 5000000.5",
        "%1$sactivity a WHERE window_id IN (0, 3, '1') AND end_ns < 9000000",
        "%1$sactivity a WHERE start_ns > 1e6 AND start_ns < 'text'",
        "%1$sactivity a WHERE start_ns < 1000 OR end_ns > 11000000 OR correlation = 77",
        "%1$sactivity a WHERE correlation = 2000 AND id > 3",
        "%1$sspan a WHERE parent = 0",
        "%1$sspan a WHERE start_ns <= 4500000 AND end_ns >= 4500000",
        "%1$sspan s JOIN %1$sactivity a ON a.launch = s.id WHERE s.start_ns > 6000000",
        "%1$sspan s CROSS JOIN %1$sspan a ON a.parent = s.id AND a.window_id = 3",
        "%1$sspan s CROSS JOIN %1$sactivity a USING (correlation)",
        "%1$sspan s, %1$sactivity a ON s.kind AND a.start_ns BETWEEN s.start_ns AND s.end_ns",
    };
    sqlite3 *db = profile_connect(((struct fixture *)*state)->profile, &error);

    assert_ok(sql_execute(db,
                          "CREATE TABLE plain_activity AS SELECT * FROM activity;"
                          "CREATE TABLE plain_span AS SELECT * FROM span",
                          &error),
              &error);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        int64_t sums[2];

        for (int plain = 0; plain < 2; plain++) {
            struct text query = {0};

            text_printf(&query, "SELECT sum(a.id + a.end_ns) FROM ");
            text_printf(&query, queries[i], plain ? "plain_" : "");
            sums[plain] = ask(db, text_string(&query));
            text_free(&query);
        }
        assert_true(sums[1] > 0);
        assert_int_equal(sums[0], sums[1]);
    }
    sqlite3_close(db);
}

static void damage_is_an_error(void **state)
{
    struct fixture *fixture = *state;
    struct timeline timeline = {0};

    assert_ok(sql_execute(profile_segment(fixture->profile, 0),
                          "UPDATE block SET records = substr(records, 2) WHERE number = 1", &error),
              &error);
    assert_int_equal(profile_load_timeline(fixture->profile, 1, 0, INT64_MAX, &timeline, &error),
                     -1);
    assert_non_null(strstr(error_message(&error), "damaged in window 1"));
    error_clear(&error);
    profile_free_timeline(&timeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_comes_back),
        cmocka_unit_test(a_range_brings_its_launches_and_neighbours),
        cmocka_unit_test(sql_sees_every_segment_once),
        cmocka_unit_test(sql_plans_lose_no_rows),
        cmocka_unit_test(damage_is_an_error), /* last: it spoils the profile */
    };

    return cmocka_run_group_tests(tests, record, discard);
}
