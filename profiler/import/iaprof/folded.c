/*
 * Folded stacks: "root;...;leaf COUNT". iaprof's have the GPU's side after a "-":
 *
 *     comm;pid;HOST...;-;file_[G];symbol_[G];mnemonic_[g];reason_[g];0xOFFSET_[g]
 *
 * In any other, the leaf stands for the kernel.
 */
#include <inttypes.h>

#include "profiler/import/format.h"
#include "profiler/import/iaprof/stalls.h"
#include "profiler/import/reader/last_line.h"

#define MARK_SIZE 4

struct line {
    const char *frames;
    size_t size;
    uint64_t count;
    bool exact; /* only v0.5.0, which does not thin its samples, writes "; 12" */
};

struct piece {
    const char *bytes;
    size_t size;
};

/* The count follows "; ", ";" or " ". */
static bool split_line(const char *text, size_t size, struct line *line)
{
    size_t digits = 0;

    while (size && (text[size - 1] == ' ' || text[size - 1] == '\t' || text[size - 1] == '\r'))
        size--;
    while (digits < size && text[size - 1 - digits] >= '0' && text[size - 1 - digits] <= '9')
        digits++;
    if (!digits || digits > 15 || digits + 1 >= size || !strchr("; \t", text[size - 1 - digits]))
        return false;
    *line = (struct line){.frames = text};
    for (size_t i = size - digits; i < size; i++)
        line->count = line->count * 10 + (uint64_t)(text[i] - '0');
    size -= digits;
    line->exact = text[size - 1] == ' ' && text[size - 2] == ';';

    bool spaced = text[size - 1] != ';';

    while (size && strchr("; \t", text[size - 1]))
        size--;
    line->size = size;
    /* Without a space only iaprof's marks tell a folded stack from a row of a table. */
    return size && line->count <= COUNT_LIMIT &&
           (spaced || (size > MARK_SIZE && !memcmp(text + size - MARK_SIZE, "_[g]", MARK_SIZE)));
}

/* Takes the last frame off the line if it ends in `mark`, and returns it without the mark. */
static struct piece take_frame(struct line *line, const char *mark)
{
    const char *separator = memrchr(line->frames, ';', line->size);
    const char *start = separator ? separator + 1 : line->frames;
    size_t size = line->size - (size_t)(start - line->frames), mark_size = strlen(mark);

    if (size < mark_size || memcmp(start + size - mark_size, mark, mark_size) != 0)
        return (struct piece){NULL, 0};
    line->size = separator ? (size_t)(separator - line->frames) : 0;
    return (struct piece){start, size - mark_size};
}

static string_id string_of(struct writer *writer, struct piece piece)
{
    return piece.size ? writer_string(writer, piece.bytes, piece.size) : 0;
}

static void take_gpu_frames(struct roster *roster, struct line *line, struct stall_sample *sample)
{
    struct piece offset = take_frame(line, "_[g]"), reason = offset;

    if (offset.size > 2 && memcmp(offset.bytes, "0x", 2) == 0) {
        sample->offset = strtoull(offset.bytes, NULL, 16);
        reason = take_frame(line, "_[g]");
    }
    if (reason.size == strlen("unknown") && memcmp(reason.bytes, "unknown", reason.size) == 0)
        reason = (struct piece){"tdr", strlen("tdr")};
    sample->at.reason = string_of(roster->writer, reason);
    sample->instruction = string_of(roster->writer, take_frame(line, "_[g]"));

    struct piece symbol = take_frame(line, "_[G]"), file = take_frame(line, "_[G]");

    sample->at.kernel = symbol.size ? roster_kernel_name(roster, symbol.bytes, symbol.size) : 0;
    if (file.size != strlen("[unknown file]") ||
        memcmp(file.bytes, "[unknown file]", file.size) != 0)
        sample->file = string_of(roster->writer, file);
    if (line->size >= 2 && memcmp(line->frames + line->size - 2, ";-", 2) == 0)
        line->size -= 2;
}

/* Makes "comm;pid;" a process and the stack's root. */
static void take_process(struct roster *roster, struct line *line, uint32_t *stack)
{
    const char *first = memchr(line->frames, ';', line->size);
    size_t digits = first ? strspn(first + 1, "0123456789") : 0;
    size_t used = first ? (size_t)(first - line->frames) + 1 + digits : 0;

    if (!digits || used > line->size || (used < line->size && line->frames[used] != ';'))
        return;

    int64_t pid = strtoll(first + 1, NULL, 10);
    char *name = strndup(line->frames, (size_t)(first - line->frames));

    if (pid && name && roster_process(roster, pid))
        roster_name_process(roster, pid, name);
    free(name);
    stalls_push_frames(roster->writer, stack, line->frames, (size_t)(first - line->frames));
    line->frames += used;
    line->size -= used;
}

struct totals {
    uint64_t plain, thinned, exact, stray;
};

static bool add_line(struct roster *roster, struct line line, struct totals *totals)
{
    struct stall_sample sample = {
        .at = {.device = roster_device(roster, 0), .samples = line.count}};
    size_t size = line.size;

    take_gpu_frames(roster, &line, &sample);
    if (sample.at.reason || sample.at.kernel || line.size + 2 < size) {
        take_process(roster, &line, &sample.stack);
        ++*(line.exact ? &totals->exact : &totals->thinned);
    } else {
        line.size = size;
        sample.at.kernel = string_of(roster->writer, take_frame(&line, ""));
        totals->plain++;
    }
    if (!stalls_push_frames(roster->writer, &sample.stack, line.frames, line.size))
        return false;
    stalls_add(roster->writer, sample);
    return true;
}

static int read_stacks(struct input *input, struct writer *writer, struct error *error)
{
    struct roster roster = {.writer = writer};
    struct totals totals = {0};
    struct text text = {0};
    struct line line;
    int status;

    for (uint64_t number = 1; (status = input_read_line(input, &text, error)) > 0; number++) {
        const char *bytes = text_string(&text);

        if (bytes[0] == '#' || !bytes[strspn(bytes, " \t")])
            continue;

        bool whole = split_line(bytes, text.size, &line);

        if (!input_line_ended(input))
            report_last_line(input, writer, whole);
        else
            totals.stray += !whole;
        if (whole && !add_line(&roster, line, &totals)) {
            status = error_set(error, ERROR_INVALID,
                               "line %" PRIu64 ": a stack is deeper than the limit of %d frames",
                               number, STACK_DEPTH_LIMIT);
            break;
        }
    }
    if (totals.plain)
        roster_report_ratios_only(&roster, "Plain folded stacks do not say what they count, or "
                                           "why; each leaf is shown as a kernel");
    else if (totals.thinned)
        roster_report_ratios_only(&roster, IAPROF_SUBSAMPLES);
    roster_report_skipped(&roster, totals.stray, "lines that do not end in a whole count");
    roster_report_limits(&roster, "Folded stacks have no times, so nothing can be said about busy "
                                  "or idle time. Use top_stalls.");
    text_free(&text);
    return roster_finish(&roster, status, error);
}

/* Nearly every line has a count, and some line has several frames. */
static bool detect(const char *head, size_t size)
{
    const char *end = head + size;
    size_t stacks = 0, others = 0;
    bool nested = false;
    struct line line;

    if (strlen(head) != size)
        return false;
    for (head += strspn(head, "\xef\xbb\xbf"); head < end; head += strcspn(head, "\r\n") + 1) {
        size_t length = strcspn(head, "\r\n");

        if (head[0] == '#' || strspn(head, " \t\r") >= length)
            continue;
        if (split_line(head, length, &line)) {
            stacks++;
            nested |= memchr(line.frames, ';', line.size) != NULL;
        } else if (head + length < end) {
            others++;
        }
    }
    return nested && others <= stacks / 4;
}

const struct import_format folded_format = {
    .name = "folded",
    .description = "folded stacks",
    .detect = detect,
    .read = read_stacks,
};
