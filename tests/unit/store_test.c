/* The store's life cycle: versions, names, publication, and the death of a writer. */
#include "tests/support/unit.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/database.h"
#include "store/profile.h"
#include "store/writer.h"
#include "util/hash.h"
#include "util/text.h"

#define PATH_BYTES 512

static struct error error;

static const char *path_in(const char *folder, const char *name, char *path)
{
    assert_true(snprintf(path, PATH_BYTES, "%s/%s", folder, name) < PATH_BYTES);
    return path;
}

static size_t count_matches(const char *folder, const char *pattern)
{
    char path[PATH_BYTES];
    glob_t found = {0};
    size_t count;

    glob(path_in(folder, pattern, path), 0, NULL, &found);
    count = found.gl_pathc;
    globfree(&found);
    return count;
}

static struct store *open_store(const char *folder)
{
    struct store *store = store_open(folder, &error);

    assert_ok(!store, &error);
    return store;
}

static struct writer *open_writer(struct store *store, struct writer_options options)
{
    struct writer *writer = writer_open(store, &options, &error);

    assert_ok(!writer, &error);
    return writer;
}

static struct profile *open_profile(struct store *store, const char *name)
{
    struct profile *profile = profile_open(store, name, &error);

    assert_ok(!profile, &error);
    return profile;
}

static void expect_error(bool failed, enum error_kind kind, const char *words)
{
    assert_true(failed);
    assert_int_equal(error.kind, kind);
    if (!strstr(error_message(&error), words))
        fail_msg("\"%s\" lacks \"%s\"", error_message(&error), words);
    error_clear(&error);
}

/* Window n holds one kernel, with a long name that ends in n, from n microseconds on. */
static void add_kernel(struct writer *writer, int64_t number)
{
    char *name = text_format("kernel %500d", (int)number);

    if (number == 1)
        writer_add_device(writer, &(struct device){.rank = RANK_NONE});
    writer_add_activity(writer, &(struct activity){.start_ns = number * 1000,
                                                   .end_ns = number * 1000 + 500,
                                                   .device = 1,
                                                   .name = writer_cstring(writer, name)});
    free(name);
}

static void expect_kernels(struct profile *profile, size_t count)
{
    struct timeline timeline = {0};

    assert_int_equal(profile_info(profile)->windows.count, count);
    assert_ok(profile_load_timeline(profile, WINDOW_ALL, INT64_MIN, INT64_MAX, &timeline, &error),
              &error);
    assert_int_equal(timeline.activities.count, count);
    for (size_t i = 0; i < count; i++) {
        char *name = text_format("kernel %500zu", i + 1);

        assert_int_equal(profile_info(profile)->windows.items[i].id, i + 1);
        assert_string_equal(
            intern_bytes(&timeline.dictionary->strings, timeline.activities.items[i].name), name);
        free(name);
    }
    profile_free_timeline(&timeline);
}

static void import_one(struct store *store, struct writer_options options, const char *expected)
{
    struct writer *writer = open_writer(store, options);

    add_kernel(writer, 1);
    assert_ok(writer_finish(writer, &error), &error);
    assert_string_equal(writer_name(writer), expected);
    writer_close(writer);
}

static size_t count_profiles(struct store *store)
{
    struct profile_list list = {0};
    size_t count;

    assert_ok(store_list(store, &list, &error), &error);
    count = list.entries.count;
    profile_list_free(&list);
    return count;
}

static int create_items(sqlite3 *db, struct error *failure)
{
    return sql_execute(db, "CREATE TABLE item (size); INSERT INTO item VALUES (7)", failure);
}

static int double_items(sqlite3 *db, struct error *failure)
{
    return sql_execute(db, "UPDATE item SET size = size * 2", failure);
}

static int break_halfway(sqlite3 *db, struct error *failure)
{
    return sql_execute(db, "DELETE FROM item; SELECT * FROM missing", failure);
}

static int64_t item_size(const char *path, const struct schema *schema)
{
    sqlite3 *db = database_open(path, schema, DATABASE_CREATE, &error);
    int64_t size;

    assert_ok(!db, &error);
    assert_ok(sql_query_int(db, "SELECT size FROM item", &size, &error), &error);
    sqlite3_close(db);
    return size;
}

static void migrations_run_once_and_all_or_nothing(void **state)
{
    int (*const steps[])(sqlite3 *, struct error *) = {create_items, double_items, double_items,
                                                       break_halfway};
    char path[PATH_BYTES];

    path_in(*state, "items.db", path);
    assert_int_equal(item_size(path, &(struct schema){steps, 1}), 7);
    expect_error(!database_open(path, &(struct schema){steps, 4}, DATABASE_EXISTING, &error),
                 ERROR_SYSTEM, "migrating to version 4");
    assert_int_equal(item_size(path, &(struct schema){steps, 1}), 7);
    assert_int_equal(item_size(path, &(struct schema){steps, 3}), 28);
    assert_int_equal(item_size(path, &(struct schema){steps, 3}), 28);
}

static uint64_t hash_file(const char *folder, const char *name)
{
    char path[PATH_BYTES];
    FILE *file = fopen(path_in(folder, name, path), "rb");
    uint64_t hash = 0;

    for (int byte; file && (byte = getc(file)) != EOF;)
        hash = hash_combine(hash, (uint64_t)byte);
    if (file)
        (void)fclose(file);
    return hash;
}

static void a_newer_store_is_refused_untouched(void **state)
{
    char path[PATH_BYTES];

    store_close(open_store(*state));
    /* First the new version lies only in the log, as after a crash; then in the file itself. */
    for (int in_log = 1; in_log >= 0; in_log--) {
        uint64_t file, log;
        size_t files;
        sqlite3 *db;

        assert_int_equal(sqlite3_open(path_in(*state, "catalogue.db", path), &db), SQLITE_OK);
        sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, in_log, NULL);
        assert_ok(sql_execute(db, "PRAGMA user_version = 99", &error), &error);
        sqlite3_close(db);
        file = hash_file(*state, "catalogue.db");
        log = hash_file(*state, "catalogue.db-wal");
        files = count_matches(*state, "*");
        assert_int_equal(log != 0, in_log);
        expect_error(!store_open(*state, &error), ERROR_INVALID, "newer stallscope");
        assert_int_equal(hash_file(*state, "catalogue.db"), file);
        assert_int_equal(hash_file(*state, "catalogue.db-wal"), log);
        assert_int_equal(count_matches(*state, "*"), files);
    }
}

static void only_the_owner_can_read_it(void **state)
{
    char path[PATH_BYTES], pattern[PATH_BYTES];
    mode_t mask = umask(0);
    struct store *store = open_store(path_in(*state, "a/b", path));
    struct writer *writer = open_writer(store, (struct writer_options){.mode = PROFILE_CONTINUOUS});
    glob_t found = {0};

    umask(mask);
    glob(path_in(*state, "a/b{,/*,/*/*,/*/*/*}", pattern), GLOB_BRACE, NULL, &found);
    assert_true(found.gl_pathc >= 9);
    assert_int_equal(count_matches(path, "profiles/*/*.db-wal"), 1);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;

        assert_int_equal(stat(found.gl_pathv[i], &status), 0);
        assert_int_equal(status.st_mode & 077, 0);
    }
    globfree(&found);
    writer_close(writer);
    store_close(store);
}

static void names_are_checked_and_never_collide(void **state)
{
    static const char *const bad[] = {"",   "a/b",  "..",   "-x",      " x",
                                      "x ", "a\nb", "\xff", "\xc2\x9b"};
    struct store *store = open_store(*state);

    expect_error(!profile_open(store, "x", &error), ERROR_NOT_FOUND, "The store is empty");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect_error(!writer_open(store, &(struct writer_options){.name = bad[i]}, &error),
                     ERROR_INVALID, "a profile's name is");
    import_one(store, (struct writer_options){.source = "x/run.pt.trace.json.gz"}, "run");
    import_one(store, (struct writer_options){.source = "run.json"}, "run-2");
    import_one(store, (struct writer_options){.source = "run.py"}, "run-3");
    import_one(store, (struct writer_options){.source = "-a b\033.json"}, "a_b_");
    import_one(store, (struct writer_options){.source = "..."}, "profile");
    import_one(store, (struct writer_options){.name = "it's \xc3\xa9"}, "it's \xc3\xa9");
    expect_error(!writer_open(store, &(struct writer_options){.name = "run"}, &error),
                 ERROR_INVALID, "'run' is taken");
    expect_error(!profile_open(store, "x", &error), ERROR_NOT_FOUND, "run-3, run-2, run");
    assert_int_equal(count_matches(*state, "profiles/*"), 6);
    store_close(store);
}

static void changed_files_keep_one_earlier_import(void **state)
{
    struct store *store = open_store(*state);
    struct writer_options options = {.source = "t.json", .identity = "/t.json"};
    static const char *const versions[] = {"1", "2", "2", "3"};
    static const size_t profiles[] = {1, 2, 2, 2};

    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        options.fingerprint = versions[i];
        import_one(store, options, "t");
        assert_int_equal(count_profiles(store), profiles[i]);
        assert_int_equal(count_matches(*state, "profiles/*"), profiles[i]);
    }
    profile_close(open_profile(store, "t.previous"));
    store_close(store);
}

static void an_import_appears_only_when_finished(void **state)
{
    struct store *store = open_store(*state);
    struct writer *writer = open_writer(store, (struct writer_options){.name = "stream"});
    struct profile *profile;

    writer_set_mode(writer, PROFILE_DUTY_CYCLED, 400, 1000000);
    for (int number = 1; number <= 3; number++) {
        add_kernel(writer, number);
        assert_ok(writer_commit_window(writer, NULL, &error), &error);
    }
    import_one(store, (struct writer_options){.name = "other"}, "other"); /* sweeps meanwhile */
    assert_int_equal(count_profiles(store), 1);
    assert_ok(writer_finish(writer, &error), &error);
    profile = open_profile(store, "stream");
    expect_kernels(profile, 3);
    assert_int_equal(profile_info(profile)->entry.mode, PROFILE_DUTY_CYCLED);
    assert_false(profile_info(profile)->entry.recording);
    assert_int_equal(profile_info(profile)->trace_wall_ns, 3100);
    assert_int_equal(profile_info(profile)->wall_origin_ns, 1000400);
    profile_close(profile);
    writer_close(writer);

    writer = open_writer(store, (struct writer_options){.name = "abandoned"});
    add_kernel(writer, 1);
    assert_ok(writer_commit_window(writer, NULL, &error), &error);
    writer_close(writer);
    assert_int_equal(count_matches(*state, "profiles/*"), 2);
    assert_int_equal(count_matches(*state, "claims/*"), 0);
    store_close(store);
}

/* Commits windows for ever, and writes a byte to the pipe after each. */
static pid_t start_writer(const char *folder, struct writer_options options, int *from_writer)
{
    int ends[2];
    pid_t child;

    assert_int_equal(pipe(ends), 0);
    child = fork();
    if (child == 0) {
        struct store *store = store_open(folder, NULL);
        struct writer *writer = store ? writer_open(store, &options, NULL) : NULL;

        close(ends[0]);
        for (int64_t number = 1; writer; number++) {
            add_kernel(writer, number);
            if (writer_commit_window(writer, NULL, NULL) || write(ends[1], "", 1) != 1)
                break;
        }
        _exit(1);
    }
    close(ends[1]);
    *from_writer = ends[0];
    return child;
}

static size_t await_windows(int from_writer, size_t count)
{
    size_t seen = 0;
    char byte;

    while (seen < count && read(from_writer, &byte, 1) == 1)
        seen++;
    return seen;
}

static size_t kill_writer(pid_t child, int from_writer)
{
    size_t more;
    int status;

    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    more = await_windows(from_writer, SIZE_MAX);
    close(from_writer);
    return more;
}

static void a_killed_recorder_keeps_every_committed_window(void **state)
{
    for (size_t round = 0; round < 8; round++) {
        char name[] = {(char)('a' + round), '\0'};
        struct writer_options options = {
            .name = name, .mode = PROFILE_DUTY_CYCLED, .segment_bytes = round % 2 ? 4096 : 0};
        int from_writer;
        pid_t child = start_writer(*state, options, &from_writer);
        size_t committed = await_windows(from_writer, 1 + 9 * round), windows;
        struct store *store = open_store(*state);
        struct profile *live = open_profile(store, name), *dead;

        windows = profile_info(live)->windows.count;
        assert_true(profile_info(live)->entry.recording);
        assert_int_equal(profile_info(live)->caveats.count, 0);
        assert_true(windows >= committed);
        name[0] = (char)('A' + round);
        import_one(store, (struct writer_options){.name = name}, name);
        name[0] = (char)('a' + round);
        committed += await_windows(from_writer, windows - committed + 3);
        expect_kernels(live, windows); /* its snapshot has not moved */
        profile_close(live);

        committed += kill_writer(child, from_writer);
        writer_close(open_writer(store, (struct writer_options){0})); /* sweeps */
        dead = open_profile(store, name);
        windows = profile_info(dead)->windows.count;
        assert_in_range(windows, committed, committed + 1);
        expect_kernels(dead, windows);
        assert_false(profile_info(dead)->entry.recording);
        assert_string_equal(profile_info(dead)->caveats.items[0].code, "recording_interrupted");
        if (round == 7)
            assert_true(profile_segment_count(dead) > 1);
        profile_close(dead);
        store_close(store);
    }
}

static void a_killed_import_leaves_nothing(void **state)
{
    int from_writer;
    pid_t child = start_writer(*state, (struct writer_options){.name = "x"}, &from_writer);
    struct store *store;

    assert_int_equal(await_windows(from_writer, 3), 3);
    kill_writer(child, from_writer);
    store = open_store(*state);
    assert_int_equal(count_profiles(store), 0);
    assert_int_equal(count_matches(*state, "profiles/*"), 1);
    import_one(store, (struct writer_options){.name = "x"}, "x");
    assert_int_equal(count_matches(*state, "profiles/*"), 1);
    assert_int_equal(count_matches(*state, "claims/*"), 0);
    store_close(store);
}

static void a_finished_recording_is_neither_live_nor_interrupted(void **state)
{
    struct store *store = open_store(*state);
    struct writer *writer = open_writer(
        store, (struct writer_options){.name = "r", .mode = PROFILE_CONTINUOUS, .origin_ns = 100});
    const int64_t two_days_ns = INT64_C(48) * 3600 * 1000000000;
    struct profile *profile;

    add_kernel(writer, 1);
    assert_ok(writer_commit_window(writer, NULL, &error), &error);
    writer_extend(writer, two_days_ns + 100);
    add_kernel(writer, 2);
    assert_ok(writer_finish(writer, &error), &error);
    profile = open_profile(store, "r");
    assert_false(profile_info(profile)->entry.recording);
    assert_int_equal(profile_info(profile)->caveats.count, 0);
    assert_int_equal(profile_info(profile)->trace_wall_ns, two_days_ns);
    assert_int_equal(profile_segment_count(profile), 2);
    expect_kernels(profile, 2);
    profile_close(profile);
    writer_close(writer);
    store_close(store);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_setup, scratch_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(migrations_run_once_and_all_or_nothing),
        TEST(a_newer_store_is_refused_untouched),
        TEST(only_the_owner_can_read_it),
        TEST(names_are_checked_and_never_collide),
        TEST(changed_files_keep_one_earlier_import),
        TEST(an_import_appears_only_when_finished),
        TEST(a_killed_recorder_keeps_every_committed_window),
        TEST(a_killed_import_leaves_nothing),
        TEST(a_finished_recording_is_neither_live_nor_interrupted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
