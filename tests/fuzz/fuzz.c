/*
 * The libFuzzer targets. $STALLSCOPE_FUZZ_TARGET picks one: a format's name, which imports the
 * input as that format, or one of `others` below. Without it, they are
 * listed.
 */
#include <stdio.h>

#include <jansson.h>

#include "profiler/import/format.h"
#include "profiler/import/reader/numeral.h"
#include "profiler/import/scanner.h"
#include "util/hash.h"

#define SEED_RUNS 16
#define ONE_PROFILE_IN 32
#define RUNS_A_WRITER 256

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* libFuzzer's entry points have no context. */
static struct {
    struct store *store;
    struct writer *writer;
    uint64_t runs;
    const struct import_format *format;
    void (*run)(const uint8_t *bytes, size_t size);
} target;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "broken promise: %s\n", what);
        abort();
    }
}

/* Only parses, into a writer that several inputs share and that never commits. */
static int parse(const uint8_t *bytes, size_t size, struct error *error)
{
    if (!target.writer || writer_failed(target.writer) || target.runs % RUNS_A_WRITER == 0) {
        writer_close(target.writer);
        target.writer = writer_open(target.store, &(struct writer_options){0}, NULL);
        require(target.writer != NULL, "a writer opens");
    }

    struct input_options options = {.scratch = writer_scratch(target.writer, NULL)};
    struct input *input = input_open_memory(bytes, size, &options, error);
    const struct import_format *format = target.format;
    int result = input ? 0 : -1;

    if (input && (format || (format = import_detect(input))))
        result = format->read ? format->read(input, target.writer, error)
                              : format->read_together(&input, 1, target.writer, error);
    input_close(input);
    return result;
}

/*
 * With no format this is the detection target, which also goes through gzip and zstd. Making a
 * profile costs far more than parsing, so after the seeds only some inputs get one.
 */
static void run_import(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    bool whole = target.runs++ < SEED_RUNS || hash_bytes(bytes, size) % ONE_PROFILE_IN == 0;

    if (whole ? import_dry_run(target.store, target.format, bytes, size, &error)
              : parse(bytes, size, &error))
        require(error.kind == ERROR_INVALID && *error_message(&error), error_message(&error));
    error_clear(&error);
}

/* Whatever jansson reads, the scanner must read as the same value. */
static void run_scanner(const uint8_t *bytes, size_t size)
{
    struct input *input = input_open_memory(bytes, size, NULL, NULL);
    struct scanner *scanner = input ? scanner_open(input, NULL) : NULL;
    json_t *expected = json_loadb((const char *)bytes, size, 0, NULL);
    struct error error = {0};
    struct text copy = {0};

    if (scanner) {
        scanner_copy(scanner, &copy);
        if (scanner_finish(scanner, NULL, &error) < 0) {
            require(!expected || strstr(error_message(&error), "nest"), error_message(&error));
        } else if (expected) {
            json_t *found = json_loads(text_string(&copy), 0, NULL);

            require(json_equal(expected, found), "the copy of valid JSON equals it");
            json_decref(found);
        }
    }
    json_decref(expected);
    error_clear(&error);
    text_free(&copy);
    scanner_close(scanner);
    input_close(input);
}

static void run_numeral(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    struct numeral_style style = {0};
    int64_t whole;
    double real;

    if (!text)
        return;
    numeral_learn(&style, text);
    if (numeral_integer(text, &style, &whole) == NUMERAL_OK)
        require(numeral_double(text, &style, &real) == NUMERAL_OK && real == (double)whole,
                "a whole number reads the same as a double");
    free(text);
}

static const struct {
    const char *name;
    void (*run)(const uint8_t *bytes, size_t size);
} others[] = {{"detect", run_import}, {"scanner", run_scanner}, {"numeral", run_numeral}};

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *name = getenv("STALLSCOPE_FUZZ_TARGET");

    (void)count;
    (void)arguments;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (!name)
            puts(others[i].name);
        else if (strcmp(name, others[i].name) == 0)
            target.run = others[i].run;
    }
    for (const struct import_format *const *format = import_formats; *format; format++) {
        if (!name) {
            puts((*format)->name);
        } else if (!target.run && strcmp(name, (*format)->name) == 0) {
            target.run = run_import;
            target.format = *format;
        }
    }
    if (!name)
        exit(0);
    require(target.run != NULL, "the target exists");
    require(getenv("STALLSCOPE_STORE") != NULL, "STALLSCOPE_STORE names a scratch folder");
    target.store = store_open(NULL, NULL);
    require(target.store != NULL, "the store opens");
    /* An input that looks like a .nsys-rep must not start the real nsys. */
    setenv("PATH", "/nonexistent", 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    target.run(bytes, size);
    return 0;
}
