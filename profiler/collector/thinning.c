#include "profiler/collector/thinning.h"

/* The size from which a row is always kept: the smaller ones' chances add up to the places left. */
static double threshold_find(const struct stall_sample *rows, size_t count, size_t limit)
{
    size_t certain = 0, before;
    double threshold = 0;

    do {
        double rest = 0;

        before = certain;
        certain = 0;
        for (size_t i = 0; i < count; i++) {
            if (threshold > 0 && (double)rows[i].at.samples >= threshold)
                certain++;
            else
                rest += (double)rows[i].at.samples;
        }
        if (certain >= limit)
            break;
        if (threshold == 0)
            before = SIZE_MAX;
        threshold = rest / (double)(limit - certain);
    } while (certain != before);
    return threshold;
}

size_t stall_rows_thin(struct stall_sample *rows, size_t count, size_t limit, struct random *random)
{
    double threshold, position = random_unit(random);
    size_t kept = 0;

    if (count <= limit || !limit)
        return count <= limit ? count : 0;
    threshold = threshold_find(rows, count, limit);
    /* Systematic rather than independent draws: neighbouring rows' errors cancel. */
    for (size_t i = 0; i < count && kept < limit; i++) {
        double chance = (double)rows[i].at.samples / threshold;

        if (chance < 1) {
            if ((position += chance) < 1)
                continue;
            position -= 1;
            rows[i].weight = 1 / chance;
        }
        rows[kept++] = rows[i];
    }
    return kept;
}
