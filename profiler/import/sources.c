#include "profiler/import/sources.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/import/scanner.h"
#include "store/name.h"
#include "util/hash.h"
#include "util/intern.h"

#define FOLDER_DEPTH 4 /* TensorBoard keeps traces in RUN/plugins/profile/DATE/ */
#define FOLDER_ENTRY_LIMIT 100000

extern const struct import_format chrome_format;

enum origin {
    ORIGIN_NAMED,
    ORIGIN_PATTERN,
    ORIGIN_FOLDER,
};

struct search {
    struct sources *sources;
    const struct import_request *request;
    struct intern seen; /* real paths */
    size_t entries;
};

static const char *advice_for(const char *head, size_t size)
{
#define SIGN(offset, bytes, advice)                                                                \
    {                                                                                              \
        offset, bytes, sizeof(bytes) - 1, advice                                                   \
    }
    static const struct {
        size_t offset;
        const char *bytes;
        size_t size;
        const char *advice;
    } signs[] = {
        SIGN(0, "\xff\xfe", "it is UTF-16 text: save it as UTF-8"),
        SIGN(0, "\xfe\xff", "it is UTF-16 text: save it as UTF-8"),
        SIGN(0, "PK\x03\x04", "it is a zip archive: unpack it first"),
        SIGN(257, "ustar", "it is a tar archive: unpack it first"),
        SIGN(0, "BZh", "it is compressed with bzip2: decompress it first"),
        SIGN(0,
             "\xfd"
             "7zXZ",
             "it is compressed with xz: decompress it first"),
        SIGN(0, "\x1f\x8b\x08", "it is compressed twice: decompress it once first"),
        SIGN(0, "\x28\xb5\x2f\xfd", "it is compressed twice: decompress it once first"),
        SIGN(0, "NVR\0",
             "it is an Nsight Compute report: export it with `ncu --import FILE --csv --page raw`"),
        SIGN(0, "\"Kernel Name\",\"",
             "it is Nsight Compute's source page: export `--page raw` or `--page details`"),
        SIGN(0, "tr\xfdP", "it is a Tracy capture: export it with `tracy-csvexport -g FILE`"),
        SIGN(0, "tlZ\x04", "it is a Tracy capture: export it with `tracy-csvexport -g FILE`"),
        SIGN(0, "tZst", "it is a Tracy capture: export it with `tracy-csvexport -g FILE`"),
        SIGN(0, "```", "it begins with a Markdown fence: remove the lines around the trace"),
        SIGN(0, "//", "it begins with a comment, which JSON does not allow: remove it"),
        SIGN(0, "/*", "it begins with a comment, which JSON does not allow: remove it"),
        SIGN(0, "version https://git-lfs", "it is a Git LFS pointer: run `git lfs pull`"),
    };
#undef SIGN

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (size >= signs[i].offset + signs[i].size &&
            memcmp(head + signs[i].offset, signs[i].bytes, signs[i].size) == 0)
            return signs[i].advice;
    return size ? NULL : "it is empty";
}

const struct import_format *source_identify(const struct input *input, struct error *error)
{
    const struct import_format *format = import_detect(input);
    size_t size;
    const char *head = input_head(input, &size), *advice = advice_for(head, size);
    struct text known = {0};

    if (format)
        return format;
    if (looks_like_json(head))
        return &chrome_format; /* its events may come after the head */
    for (size_t i = 0; import_formats[i]; i++)
        text_printf(&known, "%s%s", i ? "; " : "", import_formats[i]->description);
    if (input_truncated(input))
        error_set(error, ERROR_INVALID, "it is truncated before its format shows");
    else if (advice)
        error_set(error, ERROR_INVALID, "%s", advice);
    else
        error_set(error, ERROR_INVALID, "it is in no known trace format. These are known: %s",
                  text_string(&known));
    text_free(&known);
    return NULL;
}

static int skip(struct sources *sources, const char *path, struct error *error)
{
    char *copy = strdup(path);

    if (copy && array_push(&sources->skipped, copy))
        return 0;
    free(copy);
    return error_no_memory(error);
}

/* The head is in it for file systems whose times are too coarse to show a quick rewrite. */
static uint64_t fingerprint_of(const struct stat *status, const struct input *input)
{
    const int64_t facts[] = {status->st_size,        (int64_t)status->st_ino,
                             status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    size_t size;
    const char *head = input_head(input, &size);

    return hash_combine(hash_bytes(facts, sizeof(facts)), hash_bytes(head, size));
}

static int add_file(struct search *search, const char *path, const char *real_path,
                    const struct stat *status, enum origin origin, struct error *error)
{
    struct source source = {.size = (uint64_t)status->st_size,
                            .in_folder = origin == ORIGIN_FOLDER};
    struct input *input;

    if (origin != ORIGIN_NAMED && !S_ISREG(status->st_mode))
        return skip(search->sources, path, error);
    input = input_open_file(real_path, NULL, error);
    if (!input)
        return error_wrap(error, "%s", path);
    source.format = origin == ORIGIN_NAMED ? source_identify(input, error) : import_detect(input);
    source.fingerprint = fingerprint_of(status, input);
    input_close(input);
    if (!source.format)
        return origin == ORIGIN_NAMED ? error_wrap(error, "%s", path)
                                      : skip(search->sources, path, error);
    /* Once a path has been allowed, changing a link on it must not lead elsewhere. */
    source.path = strdup(search->request->allows ? real_path : path);
    source.real_path = strdup(real_path);
    if (source.path && source.real_path && array_push(&search->sources->files, source))
        return 0;
    free(source.path);
    free(source.real_path);
    return error_no_memory(error);
}

static int add_path(struct search *search, const char *path, enum origin origin, int depth,
                    struct error *error);

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int add_entries(struct search *search, const char *folder, struct dirent **entries,
                       int count, bool subfolders, int depth, struct error *error)
{
    int result = 0;

    for (int i = 0; i < count && result == 0; i++) {
        char *path = text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/",
                                 entries[i]->d_name);
        struct stat status;

        if (!path)
            return error_no_memory(error);
        if ((stat(path, &status) == 0 && S_ISDIR(status.st_mode)) == subfolders)
            result = add_path(search, path, ORIGIN_FOLDER, depth, error);
        free(path);
    }
    return result;
}

/* Takes the traces in a folder. Only if it has none, it looks into the subfolders. */
static int add_folder(struct search *search, const char *folder, int depth, struct error *error)
{
    size_t before = search->sources->files.count;
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort), result;

    if (count < 0)
        return error_set(error, ERROR_INVALID, "%s: cannot list it: %m", folder);
    result = add_entries(search, folder, entries, count, false, depth, error);
    if (result == 0 && search->sources->files.count == before && depth < FOLDER_DEPTH)
        result = add_entries(search, folder, entries, count, true, depth + 1, error);
    while (count)
        free(entries[--count]);
    free(entries);
    return result;
}

static int add_real_path(struct search *search, const char *path, const char *real_path,
                         enum origin origin, int depth, struct error *error)
{
    const struct import_request *request = search->request;
    struct stat status;

    if (request->allows && !request->allows(request->allows_context, real_path))
        return error_set(error, ERROR_INVALID,
                         "%s: it is outside the folders that may be imported from", path);
    if (intern_find(&search->seen, real_path, strlen(real_path)))
        return 0;
    if (!intern_add(&search->seen, real_path, strlen(real_path)))
        return error_no_memory(error);
    if (stat(real_path, &status))
        return error_errno(error, "%s", path);
    if (S_ISDIR(status.st_mode))
        return add_folder(search, path, depth, error);
    return add_file(search, path, real_path, &status, origin, error);
}

static int add_path(struct search *search, const char *path, enum origin origin, int depth,
                    struct error *error)
{
    char *real_path;
    int result;

    if (!progress_report(search->request->progress, 0, 0))
        return error_set(error, ERROR_CANCELLED, "the import was cancelled");
    if (++search->entries > FOLDER_ENTRY_LIMIT)
        return error_set(error, ERROR_INVALID, "more than %d files to look at: name fewer",
                         FOLDER_ENTRY_LIMIT);
    real_path = realpath(path, NULL);
    if (real_path)
        result = add_real_path(search, path, real_path, origin, depth, error);
    else if (origin != ORIGIN_NAMED)
        result = skip(search->sources, path, error);
    else if (access(path, F_OK) == 0)
        result = error_set(error, ERROR_INVALID,
                           "%s: it is not a regular file; save the trace to one first", path);
    else
        result =
            error_set(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID, "%s: %m", path);
    free(real_path);
    return result;
}

static int add_pattern(struct search *search, const char *pattern, struct error *error)
{
    glob_t matches = {0};
    int result = 0;

    if (glob(pattern, GLOB_BRACE, NULL, &matches))
        result = error_set(error, ERROR_NOT_FOUND, "%s: no file matches", pattern);
    for (size_t i = 0; result == 0 && i < matches.gl_pathc; i++)
        result = add_path(search, matches.gl_pathv[i], ORIGIN_PATTERN, 0, error);
    globfree(&matches);
    return result;
}

/* Adds to the identity the path's absolute form, which a pattern also has. */
static void identify_path(struct text *identity, const char *path, bool is_pattern)
{
    char *real_path = realpath(is_pattern ? "." : path, NULL);

    if (!is_pattern || *path != '/')
        text_printf(identity, "%s%s", real_path ? real_path : "", is_pattern ? "/" : "");
    text_printf(identity, "%s\n", is_pattern ? path : "");
    free(real_path);
}

static int add_requested(struct search *search, const char *path, struct error *error)
{
    struct sources *sources = search->sources;
    bool is_pattern = strpbrk(path, "*?[{") && access(path, F_OK) != 0;
    size_t seen = intern_count(&search->seen), files = sources->files.count;

    identify_path(&sources->identity, path, is_pattern);
    if (is_pattern ? add_pattern(search, path, error)
                   : add_path(search, path, ORIGIN_NAMED, 0, error))
        return -1;
    if (sources->files.count == files && (!files || intern_count(&search->seen) > seen + 1))
        return error_set(error, ERROR_INVALID, "%s: no trace in a known format is there", path);
    return 0;
}

static size_t format_order(const struct import_format *format)
{
    size_t order = 0;

    while (import_formats[order] && import_formats[order] != format)
        order++;
    return format == &chrome_format ? SIZE_MAX : order; /* a JSON twin is an export, with less */
}

static int compare_sources(const void *a, const void *b)
{
    return strverscmp(((const struct source *)a)->path, ((const struct source *)b)->path);
}

static int compare_preference(const void *a, const void *b)
{
    size_t left = format_order(((const struct source *)a)->format);
    size_t right = format_order(((const struct source *)b)->format);

    return left != right ? (left < right ? -1 : 1) : compare_sources(a, b);
}

/* In a folder, x.json and x.json.gz, or x.xplane.pb and x.trace.json.gz, are one trace. */
static int drop_twins(struct sources *sources, struct error *error)
{
    struct intern stems = {0};
    size_t kept = 0;
    int result = 0;

    array_sort(&sources->files, compare_preference);
    for (size_t i = 0; i < sources->files.count; i++) {
        struct source source = sources->files.items[i];
        uint32_t known = intern_count(&stems);
        uint32_t stem = intern_add(&stems, source.path, trace_stem_size(source.path));

        if (!source.in_folder || !stem || stem > known) {
            sources->files.items[kept++] = source;
            continue;
        }
        result |= skip(sources, source.path, error);
        free(source.path);
        free(source.real_path);
    }
    sources->files.count = kept;
    intern_free(&stems);
    array_sort(&sources->files, compare_sources);
    return result;
}

/* One file goes by its own name, and several by the folder that was named or that holds them. */
static char *choose_label(const struct sources *sources, const struct import_request *request)
{
    const struct source *first = &sources->files.items[0];
    char *folder, *label;

    if (sources->files.count == 1 && !first->in_folder)
        return strdup(basename(first->path));
    folder =
        request->path_count == 1 && first->in_folder ? realpath(request->paths[0], NULL) : NULL;
    if (!folder && (folder = strdup(first->real_path)))
        folder[strlen(folder) - strlen(basename(folder)) - 1] = '\0';
    label = folder ? strdup(basename(folder)) : NULL;
    free(folder);
    return label;
}

static int settle(struct sources *sources, const struct import_request *request,
                  struct error *error)
{
    if (!sources->files.count)
        return error_set(error, ERROR_INVALID, "name a trace file, or a folder of them");
    if (drop_twins(sources, error))
        return -1;
    for (size_t i = 0; i < sources->files.count; i++) {
        const struct source *first = &sources->files.items[0], *each = &sources->files.items[i];

        if (each->format != first->format)
            return error_set(error, ERROR_INVALID,
                             "one profile takes one format, but %s is %s and %s is %s. Import "
                             "them apart, or choose with a pattern",
                             first->path, first->format->description, each->path,
                             each->format->description);
        sources->fingerprint = hash_combine(sources->fingerprint, each->fingerprint);
    }
    sources->label = choose_label(sources, request);
    return sources->label && !sources->identity.failed ? 0 : error_no_memory(error);
}

int sources_find(struct sources *sources, const struct import_request *request, struct error *error)
{
    struct search search = {.sources = sources, .request = request};
    int result = 0;

    for (size_t i = 0; i < request->path_count && result == 0; i++)
        result = add_requested(&search, request->paths[i], error);
    intern_free(&search.seen);
    return result ? -1 : settle(sources, request, error);
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->files.count; i++) {
        free(sources->files.items[i].path);
        free(sources->files.items[i].real_path);
    }
    for (size_t i = 0; i < sources->skipped.count; i++)
        free(sources->skipped.items[i]);
    array_free(&sources->files);
    array_free(&sources->skipped);
    text_free(&sources->identity);
    free(sources->label);
}
