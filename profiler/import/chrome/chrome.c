/* The document around the events. */
#include "profiler/import/chrome/chrome.h"

#include "profiler/import/format.h"
#include "util/clock.h"

#define YEAR_2001_NS (INT64_C(978307200) * SECOND) /* no other clock reads this much */
#define XLA_EVENT_LIMIT 1000000
#define WARNING_BYTES 400

static void read_events(struct chrome *chrome)
{
    if (scanner_peek(chrome->scanner) != SCANNER_ARRAY)
        scanner_fail(chrome->scanner, "traceEvents is not an array");
    if (!scanner_enter_array(chrome->scanner))
        return;
    chrome->has_events = true;
    chrome_read_events(chrome);
}

static void read_property(struct chrome *chrome, const char *key)
{
    struct slice value;
    bool flag;

    if (scanner_peek(chrome->scanner) == SCANNER_BOOLEAN) {
        if (scanner_boolean(chrome->scanner, &flag))
            writer_set_property(chrome->writer, key, "%d", flag);
    } else if (scanner_text(chrome->scanner, &value)) {
        writer_set_property(chrome->writer, key, "%.*s", (int)value.size, value.bytes);
    }
}

static void read_distributed_info(struct chrome *chrome)
{
    struct slice key;
    int64_t rank;

    if (!scanner_enter_object(chrome->scanner))
        return;
    while (scanner_next_key(chrome->scanner, &key)) {
        if (slice_is(key, "world_size"))
            read_property(chrome, "world_size");
        else if (slice_is(key, "backend"))
            read_property(chrome, "backend");
        else if (!slice_is(key, "rank"))
            scanner_skip(chrome->scanner);
        else if (scanner_integer(chrome->scanner, &rank) && rank >= 0 && rank <= INT32_MAX)
            chrome->rank = (int32_t)rank;
    }
}

/* Kineto's own log, where it says that it ran out of buffers and dropped records. */
static void read_warnings(struct chrome *chrome)
{
    struct slice line;

    if (!scanner_enter_array(chrome->scanner))
        return;
    while (scanner_next_item(chrome->scanner))
        if (scanner_string(chrome->scanner, &line))
            writer_add_caveat(chrome->writer, "tracer_warning", 1, "The tracer logged: %.*s",
                              line.size < WARNING_BYTES ? (int)line.size : WARNING_BYTES,
                              line.bytes);
}

static const char *kept_property(struct slice key)
{
    static const char *const keys[] = {
        "with_stack",          "record_shapes",       "with_flops",    "with_modules",
        "profile_memory",      "cuda_driver_version", "cupti_version", "cuda_runtime_version",
        "hip_runtime_version", "hip_driver_version",
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strlen(keys[i]) == key.size && memcmp(keys[i], key.bytes, key.size) == 0)
            return keys[i];
    return NULL;
}

static void read_document(struct chrome *chrome)
{
    struct scanner *scanner = chrome->scanner;
    struct slice key;

    if (scanner_peek(scanner) == SCANNER_ARRAY) {
        read_events(chrome);
        /* Any JSON array parses as a list of unreadable events. */
        chrome->has_events = chrome->events || !chrome->omitted[OMITTED_UNREADABLE];
        return;
    }
    if (!scanner_enter_object(scanner))
        return;
    while (scanner_next_key(scanner, &key)) {
        if (slice_is(key, "traceEvents"))
            read_events(chrome);
        else if (slice_is(key, "deviceProperties") || slice_is(key, "computeProperties"))
            tracks_read_devices(chrome);
        else if (slice_is(key, "distributedInfo"))
            read_distributed_info(chrome);
        else if (slice_is(key, "baseTimeNanoseconds"))
            scanner_integer(scanner, &chrome->base_ns);
        else if (slice_is(key, "host_name"))
            chrome->host = chrome_read_string(chrome);
        else if (slice_is(key, "WARNING") || slice_is(key, "ERROR"))
            read_warnings(chrome);
        else if (kept_property(key))
            read_property(chrome, kept_property(key));
        else
            scanner_skip(scanner);
    }
}

static void report_omissions(const struct chrome *chrome)
{
    static const struct {
        const char *code, *what;
    } omissions[OMISSION_COUNT] = {
        [OMITTED_UNREADABLE] = {"unreadable_events", "Events without a readable ph, ts or dur"},
        [OMITTED_ZERO_TIME] = {"invalid_times",
                               "Events with a zero time stamp, hours before all others,"},
        [OMITTED_UNMATCHED_END] = {"unmatched_events", "End events without a begin"},
        [OMITTED_UNFINISHED_WORK] = {"unmatched_events", "GPU events that never ended"},
        [OMITTED_UNKNOWN_GPU_EVENT] = {"events_ignored",
                                       "Events of an unknown category on GPU tracks"},
        [OMITTED_DERIVED_ROW] =
            {"events_ignored",
             "Events on GPU rows that are not streams, such as modules and ranges,"},
        [OMITTED_INSTANT] = {"events_ignored", "Instant events"},
        [OMITTED_COUNTER] = {"events_ignored", "Counter events"},
        [OMITTED_ASYNC] = {"events_ignored", "Async events"},
        [OMITTED_OTHER_PHASE] = {"events_ignored", "Sample, object and other events"},
    };

    for (size_t i = 0; i < OMISSION_COUNT; i++)
        if (chrome->omitted[i])
            writer_add_caveat(chrome->writer, omissions[i].code, chrome->omitted[i],
                              "%s were left out.", omissions[i].what);
    if (chrome->complete_events == XLA_EVENT_LIMIT && chrome->base_ns == NUMBER_NONE)
        writer_add_caveat(chrome->writer, "event_limit", 1,
                          "The file has exactly %d events, the most that XLA writes as JSON. "
                          "Import the .xplane.pb beside it for the whole trace.",
                          XLA_EVENT_LIMIT);
}

static int read_trace(struct chrome *chrome, struct error *error)
{
    read_document(chrome);
    if (scanner_finish(chrome->scanner, NULL, error))
        return -1;
    if (scanner_stopped(chrome->scanner) && !chrome->events)
        return error_set(error, ERROR_INVALID, "it is truncated before its first whole event");
    if (!chrome->has_events)
        return error_set(error, ERROR_INVALID,
                         "it is JSON, but not a trace: it has no traceEvents");
    chrome_settle_events(chrome);
    tracks_finish(chrome);
    report_omissions(chrome);
    if (chrome->first_positive_ns != INT64_MAX && chrome->first_positive_ns > YEAR_2001_NS)
        writer_set_wall_zero(chrome->writer, 0);
    else if (chrome->base_ns != NUMBER_NONE)
        writer_set_wall_zero(chrome->writer, chrome->base_ns);
    if (chrome->out_of_memory)
        return error_no_memory(error);
    return scanner_finish(chrome->scanner, chrome->writer, error);
}

static int chrome_read(struct input *input, struct writer *writer, struct error *error)
{
    struct chrome chrome = {
        .scanner = scanner_open(input, error),
        .writer = writer,
        .first_positive_ns = INT64_MAX,
        .last_ns = INT64_MIN,
        .base_ns = NUMBER_NONE,
        .rank = RANK_NONE,
    };
    int result = chrome.scanner ? read_trace(&chrome, error) : -1;

    scanner_close(chrome.scanner);
    map_free(&chrome.stacks);
    tracks_free(&chrome.tracks);
    array_free(&chrome.held);
    array_free(&chrome.calls);
    array_free(&chrome.hints);
    map_free(&chrome.hint_ids);
    return result;
}

static bool chrome_detect(const char *head, size_t size)
{
    static const char *const keys[] = {"\"traceEvents\"", "\"ph\"", "\"deviceProperties\"",
                                       "\"distributedInfo\""};

    for (size_t i = 0; i < COUNT_OF(keys) && looks_like_json(head); i++)
        if (memmem(head, size, keys[i], strlen(keys[i])))
            return true;
    return false;
}

const struct import_format chrome_format = {
    .name = "kineto",
    .description = "PyTorch and Chrome JSON",
    .detect = chrome_detect,
    .read = chrome_read,
};
