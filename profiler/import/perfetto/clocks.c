#include "profiler/import/perfetto/clocks.h"

#include "profiler/import/reader/roster.h"
#include "util/number.h"

/* Real traces need two: a sequence's clock, to the monotonic one, to the boot time. */
#define HOP_LIMIT 4

static int compare_stamps(struct stamp a, struct stamp b)
{
    return a.clock != b.clock ? COMPARE(a.clock, b.clock) : COMPARE(a.ns, b.ns);
}

static int compare_points(const void *a, const void *b)
{
    return compare_stamps(((const struct clock_point *)a)->stamp,
                          ((const struct clock_point *)b)->stamp);
}

/* Uses the last snapshot before the stamp, else its clock's first, among `count` sorted points. */
static bool convert(const struct clocks *clocks, size_t count, struct stamp stamp, int64_t *time_ns)
{
    const struct clock_point *points = clocks->points.items;
    size_t low = 0, high = count;

    if (stamp.clock == clocks->common) {
        *time_ns = stamp.ns;
        return true;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (compare_stamps(points[middle].stamp, stamp) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low && points[low - 1].stamp.clock == stamp.clock)
        low--;
    if (low == count || points[low].stamp.clock != stamp.clock)
        return false;
    *time_ns = time_add(stamp.ns, points[low].offset_ns);
    return true;
}

/* Gives a point to each clock in readings[first..end) that has none among the `known`. */
static bool link_snapshot(struct clocks *clocks, size_t known, size_t first, size_t end)
{
    const struct clock_reading *readings = clocks->readings.items;
    int64_t common_ns = 0, ignored;
    bool anchored = false;

    for (size_t i = first; i < end; i++)
        if (!anchored || readings[i].stamp.clock == clocks->common)
            anchored |= convert(clocks, known, readings[i].stamp, &common_ns);
    for (size_t i = first; anchored && i < end; i++) {
        struct clock_point point = {readings[i].stamp, time_add(common_ns, -readings[i].stamp.ns)};

        if (!convert(clocks, known, point.stamp, &ignored) && !array_push(&clocks->points, point))
            return false;
    }
    return true;
}

bool clocks_resolve(struct clocks *clocks, uint64_t common)
{
    const struct clock_reading *readings = clocks->readings.items;

    clocks->common = common;
    clocks->points.count = 0;
    for (int hop = 0; hop < HOP_LIMIT; hop++) {
        size_t known = clocks->points.count;

        for (size_t first = 0, end = 0; first < clocks->readings.count; first = end) {
            while (end < clocks->readings.count &&
                   readings[end].snapshot == readings[first].snapshot)
                end++;
            if (!link_snapshot(clocks, known, first, end))
                return false;
        }
        array_sort(&clocks->points, compare_points);
    }
    return true;
}

bool clocks_convert(const struct clocks *clocks, struct stamp stamp, int64_t *time_ns)
{
    return convert(clocks, clocks->points.count, stamp, time_ns);
}

void clocks_free(struct clocks *clocks)
{
    array_free(&clocks->readings);
    array_free(&clocks->points);
}
