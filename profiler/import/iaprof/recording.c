/*
 * iaprof's three recordings: tab-separated lines, keyword first, with no version mark. Each line
 * shows by its own shape which it belongs to:
 *
 *     v0.5.0       eustall COMM PID USTACK KSTACK DEBUG SYSTEM FILE SYMBOL INSN REASON OFFSET COUNT
 *     to Feb 2026  state lines, then: e FOLDED REASON OFFSET COUNT
 *     later        kernel ADDRESS COMM PID STACK FILE SYMBOL, then: eustall 0xOFFSET INSN COUNTS...
 */
#include <inttypes.h>
#include <math.h>

#include "profiler/import/format.h"
#include "profiler/import/iaprof/stalls.h"
#include "profiler/import/reader/last_line.h"
#include "profiler/import/reader/numeral.h"
#include "util/hash.h"

#define FIELD_LIMIT 16

/* Where the next samples belong. All but `pid` and `shader_type` are the file's string ids. */
enum state {
    COMM,
    PID,
    USER_STACK,
    KERNEL_STACK,
    SHADER_TYPE,
    FILE_NAME,
    SYMBOL,
    INSTRUCTION,
    STATE_COUNT
};

static const char *const state_keywords[STATE_COUNT] = {
    "proc_name", "pid", "ustack", "kstack", "shader_type", "gpu_file", "gpu_symbol", "insn_text"};

static const char *const counter_order[] = {"active", "control", "pipestall",  "send",  "dist_acc",
                                            "sbid",   "sync",    "inst_fetch", "other", "tdr"};

enum {
    SHADER_SYSTEM_ROUTINE = 2,
    SHADER_DEBUG_AREA = 3
};

struct recording {
    struct writer *writer;
    struct roster roster;
    struct intern texts;
    struct map text_by_id, stacks;
    uint64_t state[STATE_COUNT];
    uint64_t address; /* the current kernel's, in the latest format */
    int64_t time_ns;
    uint64_t frames, unknown_lines, undefined;
    bool subsampled;
    const char *problem; /* with the current line */
    char *fields[FIELD_LIMIT];
    int field_count;
};

static uint64_t number_in(struct recording *recording, int field, int base)
{
    uint64_t value = 0;

    if (field >= recording->field_count)
        recording->problem = "a field is missing";
    else if (!stalls_parse_number(recording->fields[field], base, &value))
        recording->problem = "a field that must be a whole number is not one";
    return value;
}

static const char *text_of(struct recording *recording, uint64_t id)
{
    const uint64_t *place = map_find(&recording->text_by_id, id);

    recording->undefined += id && !place;
    return intern_bytes(&recording->texts, place ? (uint32_t)*place : 0);
}

static uint32_t current_stack(struct recording *recording)
{
    static const enum state parts[] = {COMM, USER_STACK, KERNEL_STACK};
    const uint64_t *state = recording->state;
    uint64_t key =
        hash_combine(hash_combine(hash_u64(state[COMM]), state[USER_STACK]), state[KERNEL_STACK]);
    uint32_t stack = (uint32_t)map_get(&recording->stacks, key);

    if (stack)
        return stack;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *frames = text_of(recording, state[parts[i]]);

        if (!stalls_push_frames(recording->writer, &stack, frames, strlen(frames)))
            recording->problem = "a stack is deeper than the limit of 4096 frames";
    }
    roster_check(&recording->roster, map_put(&recording->stacks, key, stack));
    return stack;
}

static string_id current_kernel(struct recording *recording)
{
    const char *symbol = text_of(recording, recording->state[SYMBOL]);

    if (*symbol)
        return roster_kernel_name(&recording->roster, symbol, strlen(symbol));
    if (recording->state[SHADER_TYPE] == SHADER_SYSTEM_ROUTINE)
        return writer_cstring(recording->writer, "System Routine (Exceptions)");
    if (recording->state[SHADER_TYPE] == SHADER_DEBUG_AREA)
        return writer_cstring(recording->writer, "[debug area]");

    char *address = recording->address ? text_format("0x%" PRIx64, recording->address) : NULL;
    string_id name = writer_cstring(recording->writer, address);

    free(address);
    return name;
}

static void add_sample(struct recording *recording, const char *reason, uint64_t offset,
                       uint64_t count)
{
    struct writer *writer = recording->writer;
    const char *file = text_of(recording, recording->state[FILE_NAME]);
    int64_t pid = (int64_t)recording->state[PID];

    if (count > COUNT_LIMIT)
        recording->problem = "a count is larger than the limit of 2^48";
    if (!count || recording->problem)
        return;
    if (pid && roster_process(&recording->roster, pid))
        roster_name_process(&recording->roster, pid, text_of(recording, recording->state[COMM]));
    stalls_add(writer,
               (struct stall_sample){
                   .at = {.device = roster_device(&recording->roster, 0),
                          .kernel = current_kernel(recording),
                          /* The first two formats have no name for the tdr counter. */
                          .reason = writer_cstring(writer,
                                                   strcmp(reason, "unknown") == 0 ? "tdr" : reason),
                          .samples = count},
                   .offset = offset,
                   .stack = current_stack(recording),
                   .instruction =
                       writer_cstring(writer, text_of(recording, recording->state[INSTRUCTION])),
                   .file = strcmp(file, "[unknown file]") == 0 ? 0 : writer_cstring(writer, file),
               });
}

/* Reads `first` and the fields after it into the state. */
static void read_state(struct recording *recording, int first, const enum state *targets,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        recording->state[targets[i]] = number_in(recording, first + (int)i, 10);
}

/* REASON OFFSET COUNT */
static void read_sample(struct recording *recording, int first)
{
    const char *reason = text_of(recording, number_in(recording, first, 10));
    uint64_t offset = number_in(recording, first + 1, 16);

    add_sample(recording, reason, offset, number_in(recording, first + 2, 10));
}

static void read_eustall(struct recording *recording)
{
    if (recording->field_count > 1 && text_starts_with(recording->fields[1], "0x")) {
        uint64_t offset = number_in(recording, 1, 16);

        recording->state[INSTRUCTION] = number_in(recording, 2, 10);
        for (size_t i = 0; i < COUNT_OF(counter_order); i++)
            add_sample(recording, counter_order[i], offset, number_in(recording, 3 + (int)i, 10));
        recording->subsampled = true;
        return;
    }
    read_state(recording, 1, (enum state[]){COMM, PID, USER_STACK, KERNEL_STACK}, 4);
    recording->state[SHADER_TYPE] = number_in(recording, 5, 10)   ? SHADER_DEBUG_AREA
                                    : number_in(recording, 6, 10) ? SHADER_SYSTEM_ROUTINE
                                                                  : 0;
    read_state(recording, 7, (enum state[]){FILE_NAME, SYMBOL, INSTRUCTION}, 3);
    read_sample(recording, 10);
}

static void add_counter(struct recording *recording, const char *name, const char *unit,
                        double value)
{
    struct counter_sample sample = {recording->time_ns, roster_device(&recording->roster, 0),
                                    writer_cstring(recording->writer, name),
                                    writer_cstring(recording->writer, unit), value};

    if (recording->time_ns)
        roster_add_counter(&recording->roster, &sample);
    else
        recording->unknown_lines++;
}

static double real_in(struct recording *recording, int field)
{
    double value = 0;

    if (field >= recording->field_count ||
        numeral_double(recording->fields[field], &(struct numeral_style){.point_votes = 1},
                       &value) != NUMERAL_OK)
        recording->problem = "a field that must be a number is not one";
    return value;
}

static void read_metric(struct recording *recording)
{
    double value = real_in(recording, 2);

    if (recording->problem)
        return;
    if (strcmp(recording->fields[1], "frequency-MHz") == 0)
        add_counter(recording, "sm_clock", "MHz", value);
    else
        add_counter(recording, recording->fields[1],
                    strstr(recording->fields[1], "percent") ? "%" : "", value);
}

static void end_interval(struct recording *recording)
{
    if (recording->frames)
        add_counter(recording, "frames", "", (double)recording->frames);
    recording->frames = 0;
}

static void read_interval(struct recording *recording)
{
    double seconds = real_in(recording, 2);

    end_interval(recording);
    if (seconds < 0 || seconds > 4e9)
        recording->problem = "a time is out of range";
    if (recording->problem)
        return;
    recording->time_ns = llround(seconds * 1e6) * 1000;
    roster_extend(&recording->roster, recording->time_ns);
}

static void define_string(struct recording *recording)
{
    uint64_t id = number_in(recording, 1, 10);
    const char *text = recording->field_count > 2 ? recording->fields[2] : "";
    uint32_t place = intern_add(&recording->texts, text, strlen(text));

    roster_check(&recording->roster, place && map_put(&recording->text_by_id, id, place));
}

static void read_line(struct recording *recording, char *line)
{
    /* A string's text is the rest of its line, tabs included. */
    int limit = text_starts_with(line, "string\t") ? 3 : FIELD_LIMIT;
    const char *keyword = line;

    for (recording->field_count = 0; line;) {
        recording->fields[recording->field_count++] = line;
        if (recording->field_count == limit)
            break;
        strsep(&line, "\t");
    }
    for (int i = 0; i < STATE_COUNT; i++) {
        if (strcmp(keyword, state_keywords[i]) == 0) {
            recording->state[i] = number_in(recording, 1, 10);
            return;
        }
    }
    if (strcmp(keyword, "string") == 0) {
        define_string(recording);
    } else if (strcmp(keyword, "eustall") == 0) {
        read_eustall(recording);
    } else if (strcmp(keyword, "e") == 0) {
        read_sample(recording, 2);
        recording->subsampled = true;
    } else if (strcmp(keyword, "kernel") == 0) {
        recording->address = number_in(recording, 1, 16);
        read_state(recording, 2, (enum state[]){COMM, PID, USER_STACK, FILE_NAME, SYMBOL}, 5);
    } else if (strcmp(keyword, "interval") == 0 || strcmp(keyword, "interval_start") == 0) {
        read_interval(recording);
    } else if (strcmp(keyword, "metric") == 0) {
        read_metric(recording);
    } else if (strcmp(keyword, "frame") == 0) {
        recording->frames++;
    } else if (*keyword && strcmp(keyword, "interval_end") != 0) {
        recording->unknown_lines++;
    }
}

static void report(struct recording *recording)
{
    if (recording->subsampled)
        roster_report_ratios_only(&recording->roster, IAPROF_SUBSAMPLES);
    if (recording->undefined)
        writer_add_caveat(recording->writer, "undefined_name", recording->undefined,
                          "Some samples refer to strings that the file never defines.");
    roster_report_skipped(&recording->roster, recording->unknown_lines,
                          "lines with an unknown keyword, and metrics outside an interval");
    roster_report_limits(&recording->roster,
                         "iaprof has stall samples but no kernel times, so nothing can be said "
                         "about busy or idle time. "
                         "Samples are summed over the whole recording. Use top_stalls.");
}

static int read_recording(struct input *input, struct writer *writer, struct error *error)
{
    struct recording recording = {
        .writer = writer, .roster = {.writer = writer, .vendor = writer_cstring(writer, "Intel")}};
    struct text line = {0};
    int status;

    for (uint64_t number = 1; (status = input_read_line(input, &line, error)) > 0; number++) {
        while (line.size && line.bytes[line.size - 1] == ' ')
            text_truncate(&line, line.size - 1);
        if (line.size)
            read_line(&recording, line.bytes);
        if (!input_line_ended(input))
            report_last_line(input, writer, !recording.problem);
        else if (recording.problem) {
            status =
                error_set(error, ERROR_INVALID, "line %" PRIu64 ": %s", number, recording.problem);
            break;
        }
    }
    end_interval(&recording);
    report(&recording);
    text_free(&line);
    intern_free(&recording.texts);
    map_free(&recording.text_by_id);
    map_free(&recording.stacks);
    return roster_finish(&recording.roster, status, error);
}

/* Log lines may come first. */
static bool detect(const char *head, size_t size)
{
    static const char *const starts[] = {"string\t", "interval_start\t", "interval\t"};
    const char *line = head + strspn(head, "\xef\xbb\xbf");

    for (int count = 0; line && count < 128 && line < head + size; count++) {
        for (size_t i = 0; i < COUNT_OF(starts); i++) {
            const char *id = text_starts_with(line, starts[i]) ? line + strlen(starts[i]) : "";
            size_t digits = strspn(id, "0123456789");

            if (digits && id[digits] == '\t')
                return true;
        }
        line = strpbrk(line, "\r\n");
        line = line ? line + 1 : NULL;
    }
    return false;
}

const struct import_format iaprof_format = {
    .name = "iaprof",
    .description = "iaprof",
    .detect = detect,
    .read = read_recording,
};
