/* Commits stall samples: exact totals by kernel and reason, and instruction rows at a bounded rate.
 */
#include "profiler/collector/assembly.h"
#include "profiler/collector/thinning.h"
#include "util/clock.h"
#include "util/number.h"

#define STARTING_SECONDS 30 /* of the rate, lent to the first windows */
#define FEWEST_ROWS 16

static int row_compare(const void *left, const void *right)
{
    const struct stall_sample *a = left, *b = right;
    const uint64_t pairs[][2] = {{a->at.device, b->at.device}, {a->at.kernel, b->at.kernel},
                                 {a->code, b->code},           {a->file, b->file},
                                 {a->line, b->line},           {a->at.reason, b->at.reason},
                                 {a->offset, b->offset}};

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return COMPARE(pairs[i][0], pairs[i][1]);
    return 0;
}

static size_t rows_merge(struct stall_sample *rows, size_t count)
{
    size_t merged = 0;

    for (size_t i = 0; i < count; i++) {
        if (merged && row_compare(&rows[merged - 1], &rows[i]) == 0) {
            rows[merged - 1].at.samples += rows[i].at.samples;
            rows[merged - 1].at.not_issued += rows[i].at.not_issued;
        } else {
            rows[merged++] = rows[i];
        }
    }
    return merged;
}

static size_t rows_allowed(const struct assembler *assembler, size_t wanted)
{
    double seconds = (double)(assembler->now_ns - assembler->run.origin_ns) / SECOND;
    double rate = assembler->run.rows_per_second;
    double allowed = rate * (seconds + STARTING_SECONDS) - assembler->stall_rows;

    if (!(rate > 0) || allowed >= (double)wanted)
        return wanted;
    return allowed > FEWEST_ROWS ? (size_t)allowed : FEWEST_ROWS;
}

void stalls_commit(struct assembler *assembler)
{
    ARRAY_OF(struct stall_sample) rows = {0};

    for (size_t i = 0; i < assembler->stalls.count; i++) {
        struct pending_stall *stall = &assembler->stalls.items[i];
        struct job_device *device = source_device(assembler, stall->source, stall->ordinal);

        if (!device)
            continue;
        device->sampled = true;
        stall->sample.at.device = device->id;
        assembler->totals.stall_samples += stall->sample.at.samples;
        writer_add_stall_total(assembler->writer, &stall->sample.at);
        assembler_check(assembler, array_push(&rows, stall->sample));
    }
    assembler->stalls.count = 0;
    array_sort(&rows, row_compare);
    rows.count = rows_merge(rows.items, rows.count);
    rows.count = stall_rows_thin(rows.items, rows.count, rows_allowed(assembler, rows.count),
                                 &assembler->random);
    for (size_t i = 0; i < rows.count; i++)
        writer_add_stall_sample(assembler->writer, &rows.items[i]);
    assembler->stall_rows += (double)rows.count;
    array_free(&rows);
}
