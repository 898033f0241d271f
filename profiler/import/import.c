#include "profiler/import/import.h"

#include <ctype.h>
#include <inttypes.h>

#include "profiler/import/sources.h"
#include "util/map.h"

struct job;

/* One file's share of the progress. */
struct share {
    struct job *job;
    struct progress progress;
    uint64_t size, done;
};

struct job {
    const struct sources *sources;
    const struct progress *progress;
    struct writer *writer;
    const char *scratch;
    struct share *shares;  /* by file */
    struct input **inputs; /* by file */
    uint64_t done, total;
    struct map ranks; /* those that files have so far */
};

/* A back end may count in any unit, and start again for a second pass: the whole only rises. */
static bool report_share(void *context, uint64_t done, uint64_t total)
{
    struct share *share = context;
    uint64_t bytes = done >= total ? share->size
                                   : (uint64_t)((double)done / (double)total * (double)share->size);

    if (total && bytes > share->done) {
        share->job->done += bytes - share->done;
        share->done = bytes;
    }
    return progress_report(share->job->progress, share->job->done, share->job->total);
}

static int open_input(struct job *job, size_t index, struct error *error)
{
    const struct source *source = &job->sources->files.items[index];
    struct share *share = &job->shares[index];

    *share = (struct share){job, {report_share, share}, source->size, 0};
    job->inputs[index] = input_open_file(
        source->path, &(struct input_options){job->scratch, &share->progress}, error);
    return job->inputs[index] ? 0 : error_wrap(error, "%s", source->path);
}

static int end_input(struct input *input, struct writer *writer, struct error *error)
{
    if (input_truncated(input))
        input_report_cut(input, writer);
    return input_progress(input, 1, 1, error);
}

/* The last number that follows "rank" in a path, or RANK_NONE. */
static int32_t rank_in_path(const char *path)
{
    int32_t rank = RANK_NONE;

    while ((path = strcasestr(path, "rank"))) {
        long number;

        path += strlen("rank");
        path += strspn(path, "-_=");
        number = isdigit((unsigned char)*path) ? strtol(path, NULL, 10) : -1;
        if (number >= 0 && number <= INT32_MAX)
            rank = (int32_t)number;
    }
    return rank;
}

/* In a set, only a rank tells one file's device 0 from another's. */
static int settle_rank(struct job *job, size_t index, struct error *error)
{
    const struct sources *sources = job->sources;
    int32_t rank = writer_file_rank(job->writer);

    if (sources->files.count == 1)
        return 0;
    if (rank == RANK_NONE) {
        rank = rank_in_path(sources->files.items[index].path);
        if (rank == RANK_NONE || map_get(&job->ranks, (uint64_t)rank))
            for (rank = (int32_t)index; map_get(&job->ranks, (uint64_t)rank);)
                rank++;
        writer_set_file_rank(job->writer, rank);
        writer_add_caveat(job->writer, "ranks_assumed", 1,
                          "Files that do not state their rank were numbered by their names.");
    } else if (map_get(&job->ranks, (uint64_t)rank)) {
        writer_add_caveat(job->writer, "duplicate_ranks", 1,
                          "Several files state the same rank, so they are probably separate "
                          "captures. Each file's devices are kept apart.");
    }
    return map_put(&job->ranks, (uint64_t)rank, 1) ? 0 : error_no_memory(error);
}

static int read_input(const struct import_format *format, struct input *input,
                      struct writer *writer, struct error *error)
{
    if (format->read ? format->read(input, writer, error)
                     : format->read_together(&input, 1, writer, error))
        return -1;
    return end_input(input, writer, error);
}

static int read_in_turn(struct job *job, const struct import_format *format, struct error *error)
{
    for (size_t i = 0; i < job->sources->files.count; i++) {
        if (open_input(job, i, error))
            return -1;
        if (read_input(format, job->inputs[i], job->writer, error) || settle_rank(job, i, error))
            return error_wrap(error, "%s", job->sources->files.items[i].path);
        writer_end_file(job->writer);
        input_close(job->inputs[i]);
        job->inputs[i] = NULL;
    }
    return 0;
}

static int read_together(struct job *job, const struct import_format *format, struct error *error)
{
    size_t count = job->sources->files.count;

    for (size_t i = 0; i < count; i++)
        if (open_input(job, i, error))
            return -1;
    if (format->read_together(job->inputs, count, job->writer, error))
        return error_wrap(error, "%s", job->sources->label);
    for (size_t i = 0; i < count; i++)
        if (end_input(job->inputs[i], job->writer, error))
            return -1;
    return 0;
}

static int read_files(struct job *job, struct error *error)
{
    const struct sources *sources = job->sources;
    const struct import_format *format = sources->files.items[0].format;
    int result;

    for (size_t i = 0; i < sources->files.count; i++)
        job->total += sources->files.items[i].size;
    for (size_t i = 0; i < sources->skipped.count; i++)
        writer_add_caveat(job->writer, "files_skipped", 1,
                          "%s was not imported: it is not a trace, or repeats one that was.",
                          basename(sources->skipped.items[i]));
    job->shares = calloc(sources->files.count, sizeof(*job->shares));
    job->inputs = calloc(sources->files.count, sizeof(struct input *));
    if (!job->shares || !job->inputs)
        result = error_no_memory(error);
    else
        result = (format->read_together ? read_together : read_in_turn)(job, format, error);
    for (size_t i = 0; job->inputs && i < sources->files.count; i++)
        input_close(job->inputs[i]);
    free(job->inputs);
    free(job->shares);
    map_free(&job->ranks);
    return result;
}

static int import_files(struct store *store, const struct writer_options *options, struct job *job,
                        struct import_result *result, struct error *error)
{
    const char *previous;
    int status = -1;

    job->writer = writer_open(store, options, error);
    job->scratch = job->writer ? writer_scratch(job->writer, error) : NULL;
    if (!job->scratch || read_files(job, error))
        goto done;
    if (writer_finish(job->writer, error)) {
        error_wrap(error, "%s", options->source);
        goto done;
    }
    previous = writer_previous_name(job->writer);
    result->name = strdup(writer_name(job->writer));
    result->previous = previous ? strdup(previous) : NULL;
    status = result->name ? 0 : error_no_memory(error);
done:
    writer_close(job->writer);
    return status;
}

static int import_sources(struct store *store, const struct import_request *request,
                          const struct sources *sources, struct import_result *result,
                          struct error *error)
{
    /* Another release may read the same file better. */
    char *fingerprint = text_format(STALLSCOPE_VERSION " %016" PRIx64, sources->fingerprint);
    struct job job = {.sources = sources, .progress = request->progress};
    struct writer_options options = {
        .name = request->name,
        .format = sources->files.items[0].format->name,
        .source = sources->label,
        .mode = PROFILE_IMPORTED,
        .identity = text_string(&sources->identity),
        .fingerprint = fingerprint,
    };
    int status;

    if (!fingerprint)
        return error_no_memory(error);
    result->format = options.format;
    result->files = sources->files.count;
    status = store_find_import(store, options.identity, fingerprint, request->name, &result->name,
                               error);
    result->already_imported = result->name != NULL;
    if (status == 0 && !result->already_imported)
        status = import_files(store, &options, &job, result, error);
    free(fingerprint);
    return status;
}

int import_trace(struct store *store, const struct import_request *request,
                 struct import_result *result, struct error *error)
{
    struct sources sources = {0};
    int status = sources_find(&sources, request, error);

    if (status == 0)
        status = import_sources(store, request, &sources, result, error);
    sources_free(&sources);
    return status;
}

void import_result_free(struct import_result *result)
{
    free(result->name);
    free(result->previous);
    *result = (struct import_result){0};
}

int import_dry_run(struct store *store, const struct import_format *format, const void *bytes,
                   size_t size, struct error *error)
{
    struct writer *writer = writer_open(store, &(struct writer_options){0}, error);
    struct input_options options = {.scratch = writer ? writer_scratch(writer, error) : NULL};
    struct input *input = options.scratch ? input_open_memory(bytes, size, &options, error) : NULL;
    int result = -1;

    if (input && (format || (format = source_identify(input, error))) &&
        read_input(format, input, writer, error) == 0)
        result = writer_rehearse(writer, error);
    input_close(input);
    writer_close(writer);
    return result;
}
