#include "profiler/import/reader/roster.h"

#include <ctype.h>
#include <stdio.h>

#include "profiler/import/reader/attributes.h"
#include "util/demangle.h"
#include "util/hash.h"
#include "util/text.h"

/* Past the year 2100 as an epoch time, and small enough that differences fit. */
#define TIME_LIMIT (INT64_C(1) << 62)

enum entry_kind {
    ENTRY_PROCESS,
    ENTRY_THREAD,
    ENTRY_DEVICE,
};

struct roster_entry {
    enum entry_kind kind;
    int64_t first, second;
    uint32_t id;   /* 0 until it is used */
    uint32_t name; /* in `symbols` */
    union {
        struct process process;
        struct thread thread;
        struct device device;
    };
};

static struct roster_entry *look_up(struct roster *roster, enum entry_kind kind, int64_t first,
                                    int64_t second)
{
    uint64_t key = hash_combine(hash_combine(kind, (uint64_t)first), (uint64_t)second);
    uint64_t place = map_get(&roster->entry_by_key, key);

    if (place)
        return roster->entries.items[place - 1];

    struct roster_entry *entry = arena_alloc(&roster->arena, sizeof(*entry));

    if (!roster_check(roster, entry && array_push(&roster->entries, entry) &&
                                  map_put(&roster->entry_by_key, key, roster->entries.count)))
        return NULL;
    entry->kind = kind;
    entry->first = first;
    entry->second = second;
    if (kind == ENTRY_PROCESS)
        entry->process = (struct process){.pid = first, .rank = RANK_NONE};
    else if (kind == ENTRY_THREAD)
        entry->thread = (struct thread){.tid = second};
    else
        entry->device = (struct device){.number = (int32_t)first, .rank = RANK_NONE};
    return entry;
}

static inline struct roster_entry *find_entry(struct roster *roster, enum entry_kind kind,
                                              int64_t first, int64_t second)
{
    uint64_t number = (uint64_t)(kind == ENTRY_THREAD ? second : first);
    struct roster_entry **recent = &roster->recent[kind][number % COUNT_OF(roster->recent[kind])];

    if (!*recent || (*recent)->first != first || (*recent)->second != second)
        *recent = look_up(roster, kind, first, second);
    return *recent;
}

uint32_t roster_process(struct roster *roster, int64_t pid)
{
    struct roster_entry *entry = find_entry(roster, ENTRY_PROCESS, pid, 0);

    if (entry && !entry->id)
        entry->id = writer_add_process(roster->writer, &entry->process);
    return entry ? entry->id : 0;
}

uint32_t roster_thread(struct roster *roster, int64_t pid, int64_t tid)
{
    struct roster_entry *entry = find_entry(roster, ENTRY_THREAD, pid, tid);

    if (entry && !entry->id) {
        entry->thread.process = roster_process(roster, pid);
        entry->id = writer_add_thread(roster->writer, &entry->thread);
    }
    return entry ? entry->id : 0;
}

uint32_t roster_device(struct roster *roster, int64_t number)
{
    struct roster_entry *entry = find_entry(roster, ENTRY_DEVICE, number, 0);

    if (entry && !entry->id)
        entry->id = writer_add_device(roster->writer, &entry->device);
    return entry ? entry->id : 0;
}

struct process *roster_describe_process(struct roster *roster, int64_t pid)
{
    struct roster_entry *entry = find_entry(roster, ENTRY_PROCESS, pid, 0);

    return entry ? &entry->process : &roster->spare_process;
}

static void name_entry(struct roster *roster, struct roster_entry *entry, const char *name)
{
    if (entry && *name) {
        entry->name = intern_add(&roster->symbols, name, strlen(name));
        roster_check(roster, entry->name);
    }
}

void roster_name_process(struct roster *roster, int64_t pid, const char *name)
{
    name_entry(roster, find_entry(roster, ENTRY_PROCESS, pid, 0), name);
}

void roster_name_thread(struct roster *roster, int64_t pid, int64_t tid, const char *name)
{
    name_entry(roster, find_entry(roster, ENTRY_THREAD, pid, tid), name);
}

struct device *roster_describe_device(struct roster *roster, int64_t number)
{
    struct roster_entry *entry = find_entry(roster, ENTRY_DEVICE, number, 0);

    return entry ? &entry->device : &roster->spare_device;
}

static string_id clean_symbol(struct roster *roster, const char *symbol)
{
    static const char *const suffixes[] = {".kd", " [clone .kd]"};
    size_t size = strlen(symbol);

    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (text_ends_with(symbol, suffixes[i]))
            size -= strlen(suffixes[i]);

    char *bare = strndup(symbol, size), *name = bare ? demangle(bare) : NULL;
    string_id id = writer_cstring(roster->writer, name);

    roster_check(roster, name != NULL);
    free(name);
    free(bare);
    return id;
}

string_id roster_kernel_name(struct roster *roster, const char *symbol, size_t size)
{
    if (!size)
        return writer_cstring(roster->writer, "(unnamed)");

    uint32_t key = intern_add(&roster->symbols, symbol, size);
    uint64_t *name = key ? map_slot(&roster->kernel_names, key) : NULL;

    if (!name) {
        roster->out_of_memory = true;
        return 0;
    }
    if (!*name)
        *name = clean_symbol(roster, intern_bytes(&roster->symbols, key));
    return (string_id)*name;
}

static bool accept_times(struct roster *roster, int64_t start_ns, int64_t end_ns)
{
    if (end_ns < start_ns || start_ns <= -TIME_LIMIT || end_ns >= TIME_LIMIT) {
        roster->invalid_times++;
        return false;
    }
    if (end_ns > roster->latest_ns)
        roster->latest_ns = end_ns;
    return true;
}

/* Profilers leave a start of 0 in a record whose time they did not get. */
static bool lacks_start(int64_t start_ns, int64_t end_ns)
{
    return start_ns == 0 && (end_ns == 0 || end_ns > 60 * INT64_C(1000000000));
}

void roster_add_activity(struct roster *roster, const struct activity *activity)
{
    if (lacks_start(activity->start_ns, activity->end_ns))
        roster->invalid_times++;
    else if (accept_times(roster, activity->start_ns, activity->end_ns))
        writer_add_activity(roster->writer, activity);
}

void roster_add_copy(struct roster *roster, struct activity copy)
{
    static const char *const directions[] = {
        [COPY_UNKNOWN] = "",
        [COPY_HOST_TO_DEVICE] = " HtoD",
        [COPY_DEVICE_TO_HOST] = " DtoH",
        [COPY_DEVICE_TO_DEVICE] = " DtoD",
        [COPY_PEER] = " PtoP",
        [COPY_HOST_TO_HOST] = " HtoH",
    };
    static const char *const memories[] = {
        [MEMORY_UNKNOWN] = "", [MEMORY_PAGEABLE] = " (Pageable)", [MEMORY_PINNED] = " (Pinned)",
        [MEMORY_DEVICE] = "",  [MEMORY_MANAGED] = " (Managed)",
    };
    char name[sizeof("Memcpy HtoD (Pageable)")];

    if (!copy.memory && (copy.direction == COPY_DEVICE_TO_DEVICE || copy.direction == COPY_PEER))
        copy.memory = MEMORY_DEVICE;
    snprintf(name, sizeof(name), "Memcpy%s%s", directions[copy.direction], memories[copy.memory]);
    copy.kind = ACTIVITY_COPY;
    copy.name = writer_cstring(roster->writer, name);
    roster_add_activity(roster, &copy);
}

void roster_add_span(struct roster *roster, const struct span *span)
{
    if (accept_times(roster, span->start_ns, span->end_ns))
        writer_add_span(roster->writer, span);
}

void roster_add_counter(struct roster *roster, const struct counter_sample *sample)
{
    if (accept_times(roster, sample->time_ns, sample->time_ns))
        writer_add_counter(roster->writer, sample);
}

void roster_add_memory_event(struct roster *roster, const struct memory_event *event)
{
    if (accept_times(roster, event->time_ns, event->time_ns))
        writer_add_memory_event(roster->writer, event);
}

void roster_extend(struct roster *roster, int64_t time_ns)
{
    if (accept_times(roster, time_ns, time_ns))
        writer_extend(roster->writer, time_ns);
}

/* PyTorch marks operators and record_function ranges alike; only their names differ. */
static bool names_an_operator(const char *name, size_t size)
{
    if (!islower((unsigned char)name[0]) && name[0] != '_')
        return false;
    for (size_t i = 1; i < size; i++)
        if (name[i] == ':' && name[i - 1] == ':')
            return true;
    return false;
}

/* What follows the label if the text starts with it, else `otherwise`. */
static inline const char *after(const char *text, const char *end, const char *label,
                                const char *otherwise)
{
    size_t size = strlen(label);

    return (size_t)(end - text) >= size && memcmp(text, label, size) == 0 ? text + size : otherwise;
}

void roster_add_range(struct roster *roster, struct span span, const char *text)
{
    const char *name_end = NULL, *sequence = NULL, *shapes = NULL, *end = text + strlen(text);

    for (const char *comma = text; !shapes && (comma = strchr(comma, ',')); comma++) {
        sequence = after(comma, end, ", seq = ", after(comma, end, ", stashed seq = ", sequence));
        shapes = after(comma, end, ", sizes = ", NULL);
        if (!name_end && (sequence || shapes || after(comma, end, ", op_id = ", NULL)))
            name_end = comma;
    }

    size_t size = (size_t)((name_end ? name_end : end) - text);

    span.name = writer_string(roster->writer, text, size);
    span.kind = SPAN_ANNOTATION;
    if (after(text, end, "ProfilerStep#", NULL)) {
        span.kind = SPAN_STEP;
    } else if (sequence || span.correlation || names_an_operator(text, size)) {
        span.kind = SPAN_OPERATOR;
        if (sequence)
            span.correlation = strtoull(sequence, NULL, 10) + 1;
        if (shapes)
            span.attributes = attributes_of_shapes(roster->writer, shapes);
    }
    roster_add_span(roster, &span);
}

void roster_report_skipped(struct roster *roster, uint64_t count, const char *what)
{
    if (count)
        writer_add_caveat(roster->writer, "events_ignored", count, "Left out: %s.", what);
}

void roster_report_unclosed(struct roster *roster, uint64_t count)
{
    if (count)
        writer_add_caveat(roster->writer, "unclosed_ranges", count,
                          "Host ranges that never ended were closed at the end of the trace.");
}

void roster_report_frames(struct roster *roster, uint64_t count)
{
    if (count)
        writer_add_caveat(roster->writer, "frame_containers", count,
                          "GPU slices that only bracket a frame were kept as frames and not "
                          "counted as busy, because they would hide the idle time inside them.");
}

void roster_report_ratios_only(struct roster *roster, const char *why)
{
    writer_set_property(roster->writer, "stall_ratios_only", "1");
    writer_add_caveat(roster->writer, "stall_ratios_only", 1, "%s, so only shares mean something.",
                      why);
}

void roster_report_limits(struct roster *roster, const char *message)
{
    writer_add_caveat(roster->writer, "format_limits", 1, "%s", message);
}

static void write_entry(struct roster *roster, struct roster_entry *entry)
{
    string_id name = writer_cstring(roster->writer, intern_bytes(&roster->symbols, entry->name));

    if (entry->kind == ENTRY_PROCESS) {
        entry->process.name = name;
        entry->process.host = entry->process.host ? entry->process.host : roster->host;
        writer_set_process(roster->writer, entry->id, &entry->process);
    } else if (entry->kind == ENTRY_THREAD) {
        entry->thread.name = name;
        writer_set_thread(roster->writer, entry->id, &entry->thread);
    } else {
        entry->device.host = entry->device.host ? entry->device.host : roster->host;
        entry->device.vendor = entry->device.vendor ? entry->device.vendor : roster->vendor;
        writer_set_device(roster->writer, entry->id, &entry->device);
    }
}

int roster_finish(struct roster *roster, int result, struct error *error)
{
    for (size_t i = 0; i < roster->entries.count; i++)
        if (roster->entries.items[i]->id)
            write_entry(roster, roster->entries.items[i]);
    if (roster->invalid_times)
        writer_add_caveat(roster->writer, "invalid_times", roster->invalid_times,
                          "Records whose times are missing, reversed or out of range were left "
                          "out. Their time may look idle.");
    map_free(&roster->entry_by_key);
    map_free(&roster->kernel_names);
    array_free(&roster->entries);
    intern_free(&roster->symbols);
    arena_free(&roster->arena);
    return !result && roster->out_of_memory ? error_no_memory(error) : result;
}
