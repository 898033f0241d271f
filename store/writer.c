#include "store/writer.h"

#include <sys/stat.h>

#include "store/draft.h"
#include "store/summary/summary.h"
#include "util/clock.h"
#include "util/utf8.h"

#define DAY (SECOND * 60 * 60 * 24)
#define LONGEST_IMPORT_DAYS 3650

/* Hands a stuck failure to the caller. */
static int outcome(const struct writer *writer, struct error *error)
{
    if (!writer_failed(writer))
        return 0;
    return error_set(error, writer->failure.kind, "%s", error_message(&writer->failure));
}

static void refuse_times(struct writer *writer)
{
    if (!writer_failed(writer))
        error_set(&writer->failure, ERROR_INVALID,
                  "its times are out of range: they span more than %d days, or mix clocks",
                  LONGEST_IMPORT_DAYS);
}

static const char *keep_option(struct writer *writer, const char *value, const char *otherwise)
{
    if (!value)
        return otherwise;
    value = arena_copy(&writer->arena, value, strlen(value));
    if (!value)
        error_no_memory(&writer->failure);
    return value;
}

/* The catalogue's text is shown to people and sent as JSON, so it must be valid UTF-8. */
static const char *keep_repaired(struct writer *writer, const char *value)
{
    struct text repaired = {0};

    utf8_append_repaired(&repaired, value ? value : "", value ? strlen(value) : 0);
    value = keep_option(writer, text_string(&repaired), "");
    text_free(&repaired);
    return value;
}

static int publish(struct writer *writer, struct error *error)
{
    char *profiles = text_format("%s/profiles", store_folder(writer->store));
    bool failed = !profiles ? error_no_memory(error)
                            : path_sync(writer->claim.folder, error) || path_sync(profiles, error);

    free(profiles);
    if (failed || catalogue_publish(writer->store, &writer->options, writer->claim.id,
                                    &writer->publication, error))
        return -1;
    writer->published = !writer->publication.duplicate;
    return 0;
}

struct writer *writer_open(struct store *store, const struct writer_options *options,
                           struct error *error)
{
    struct writer *writer = calloc(1, sizeof(*writer));

    if (!writer) {
        error_no_memory(error);
        return NULL;
    }
    writer->store = store;
    writer->options = *options;
    writer->options.name = keep_option(writer, options->name, NULL);
    writer->options.format = keep_option(writer, options->format, "");
    writer->options.source = keep_repaired(writer, options->source);
    writer->options.identity = keep_option(writer, options->identity, NULL);
    writer->options.fingerprint = keep_option(writer, options->fingerprint, NULL);
    writer->is_import = options->mode == PROFILE_IMPORTED;
    writer->reached = writer->file.reached = TIME_RANGE_EMPTY;
    writer->draft.timeline.dictionary = &writer->dictionary;
    writer_set_mode(writer, options->mode, options->origin_ns, options->wall_zero_ns);

    catalogue_sweep(store);
    if (outcome(writer, error) || catalogue_check(store, options, error) ||
        claim_new(&writer->claim, store_folder(store), error) || segment_start(writer, error) ||
        (!writer->is_import && publish(writer, error))) {
        writer_close(writer);
        return NULL;
    }
    return writer;
}

const char *writer_name(const struct writer *writer)
{
    if (writer->publication.name)
        return writer->publication.name;
    return writer->options.name ? writer->options.name : writer->options.source;
}

const char *writer_previous_name(const struct writer *writer)
{
    return writer->publication.previous;
}

const char *writer_scratch(struct writer *writer, struct error *error)
{
    char *path;

    if (writer->scratch)
        return writer->scratch;
    path = text_format("%s/scratch", writer->claim.folder);
    if (path && mkdir(path, 0700) == 0)
        return writer->scratch = path;
    error_errno(error, "cannot create a folder in %s", writer->claim.folder);
    free(path);
    return NULL;
}

void writer_set_mode(struct writer *writer, enum profile_mode mode, int64_t origin_ns,
                     int64_t wall_zero_ns)
{
    if (writer->windows && !writer_failed(writer))
        error_set(&writer->failure, ERROR_INVALID, "a profile can hold only one recording");
    if (!time_shift(&origin_ns, 0)) {
        refuse_times(writer);
        return;
    }
    writer->options.mode = writer->draft.timeline.mode = mode;
    writer->options.origin_ns = origin_ns;
    writer->options.wall_zero_ns = wall_zero_ns;
    writer->has_origin = mode != PROFILE_IMPORTED;
    writer->has_wall_zero = wall_zero_ns != 0;
}

void writer_set_wall_zero(struct writer *writer, int64_t wall_zero_ns)
{
    writer->file.wall_zero_ns = wall_zero_ns;
    writer->file.has_wall_zero = true;
}

/* The first file that states its clock's base gives the profile its clock. */
static void align_file(struct writer *writer)
{
    struct source_file *file = &writer->file;
    int64_t change_ns;

    if (!writer->has_wall_zero) {
        writer->has_wall_zero = true;
        writer->options.wall_zero_ns = file->wall_zero_ns;
    }
    if (file->wall_zero_ns == writer->options.wall_zero_ns)
        return;
    if (__builtin_sub_overflow(file->wall_zero_ns, writer->options.wall_zero_ns, &change_ns) ||
        !draft_shift(&writer->draft, file, change_ns) ||
        (file->reached.start_ns <= file->reached.end_ns &&
         !(time_shift(&file->reached.start_ns, change_ns) &&
           time_shift(&file->reached.end_ns, change_ns))))
        refuse_times(writer);
}

static void settle_file(struct writer *writer)
{
    const struct timeline *timeline = &writer->draft.timeline;

    if (writer->file.has_wall_zero)
        align_file(writer);
    time_range_cover(&writer->reached, writer->file.reached.start_ns, writer->file.reached.end_ns);
    writer->file.reached = TIME_RANGE_EMPTY;
    writer->file.first_activity = timeline->activities.count;
    writer->file.first_span = timeline->spans.count;
    writer->file.first_coverage = timeline->coverage.count;
    writer->file.first_counter = timeline->counters.count;
    writer->file.first_memory_event = timeline->memory_events.count;
}

void writer_end_file(struct writer *writer)
{
    settle_file(writer);
    ++*(writer->file.has_wall_zero ? &writer->files_with_wall_zero : &writer->files_without);
    writer->file.has_wall_zero = false;
    writer->file.first_process = writer->dictionary.processes.count;
    writer->file.first_device = writer->dictionary.devices.count;
}

int32_t writer_file_rank(const struct writer *writer)
{
    const struct dictionary *dictionary = &writer->dictionary;
    int32_t rank = RANK_NONE;

    for (size_t i = writer->file.first_device; i < dictionary->devices.count && rank < 0; i++)
        rank = dictionary->devices.items[i].rank;
    for (size_t i = writer->file.first_process; i < dictionary->processes.count && rank < 0; i++)
        rank = dictionary->processes.items[i].rank;
    return rank;
}

void writer_set_file_rank(struct writer *writer, int32_t rank)
{
    for (size_t i = writer->file.first_device; i < writer->dictionary.devices.count; i++) {
        struct device device = writer->dictionary.devices.items[i];

        device.rank = rank;
        writer_set_device(writer, (uint32_t)i + 1, &device);
    }
    for (size_t i = writer->file.first_process; i < writer->dictionary.processes.count; i++) {
        struct process process = writer->dictionary.processes.items[i];

        process.rank = rank;
        writer_set_process(writer, (uint32_t)i + 1, &process);
    }
}

/* Puts the draft on the profile's clock, which an import learns only now. */
static void rebase(struct writer *writer)
{
    struct time_range range = draft_range(&writer->draft), *reached = &writer->reached;

    time_range_cover(reached, range.start_ns, range.end_ns);
    if (!writer->has_origin && reached->start_ns <= reached->end_ns) {
        writer->options.origin_ns = reached->start_ns;
        writer->has_origin = true;
    }
    if (writer->is_import && reached->start_ns <= reached->end_ns &&
        reached->end_ns - reached->start_ns > LONGEST_IMPORT_DAYS * DAY)
        refuse_times(writer);
    if (!draft_durations_fit(&writer->draft) ||
        !draft_shift(&writer->draft, &(struct source_file){0}, -writer->options.origin_ns))
        refuse_times(writer);
}

/* Makes a window of the draft, unless `cost` is NULL. */
static int commit(struct writer *writer, const struct window_cost *cost, struct error *error)
{
    struct error *failure = &writer->failure;

    if (!writer->segment.db && !writer_failed(writer))
        return error_set(error, ERROR_INVALID, "the profile is already finished");
    settle_file(writer);
    if (cost && !writer_failed(writer))
        rebase(writer);
    if (cost && !writer_failed(writer) && timeline_join(&writer->draft.timeline, failure) == 0 &&
        writer->options.mode == PROFILE_IMPORTED)
        audit_import(writer);
    if (!writer_failed(writer) && segment_commit(writer, cost, failure))
        error_wrap(failure, "cannot write to the store %s", store_folder(writer->store));
    if (cost || writer_failed(writer)) {
        draft_clear(&writer->draft);
        settle_file(writer);
    }
    return outcome(writer, error);
}

int writer_commit_window(struct writer *writer, const struct window_cost *cost, struct error *error)
{
    return commit(writer, cost ? cost : &(struct window_cost){0}, error);
}

int writer_sync(struct writer *writer, struct error *error)
{
    return commit(writer, NULL, error);
}

int writer_rehearse(struct writer *writer, struct error *error)
{
    bool needs_window = !draft_is_empty(&writer->draft) ||
                        (writer->options.mode == PROFILE_IMPORTED && !writer->windows);

    if (writer->files_with_wall_zero && writer->files_without)
        writer_add_caveat(writer, "clocks_unaligned", writer->files_without,
                          "Some files do not say where their clock starts, so their times could "
                          "not be aligned with the others'.");
    if (needs_window && writer_commit_window(writer, NULL, error))
        return -1;
    writer->finished = true;
    return writer_sync(writer, error);
}

int writer_finish(struct writer *writer, struct error *error)
{
    if (writer_rehearse(writer, error) || segment_end(writer, error))
        return -1;
    if (writer->scratch)
        folder_remove(writer->scratch);
    if (writer->is_import && publish(writer, error))
        return -1;
    claim_release(&writer->claim, !writer->published);
    return 0;
}

void writer_close(struct writer *writer)
{
    if (!writer)
        return;
    sqlite3_close(writer->segment.db);
    claim_release(&writer->claim, !writer->published);
    for (size_t i = 0; i < writer->unsaved_code.count; i++)
        free(writer->unsaved_code.items[i].image);
    array_free(&writer->unsaved_code);
    map_free(&writer->code_ids);
    intern_free(&writer->frame_keys);
    intern_free(&writer->shape_keys);
    draft_clear(&writer->draft);
    notes_free(&writer->notes);
    dictionary_free(&writer->dictionary);
    arena_free(&writer->arena);
    error_clear(&writer->failure);
    free(writer->publication.name);
    free(writer->publication.previous);
    free(writer->scratch);
    free(writer);
}
