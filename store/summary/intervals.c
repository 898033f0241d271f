#include "store/summary/intervals.h"

#include "util/number.h"

bool intervals_add(struct intervals *set, int64_t start_ns, int64_t end_ns)
{
    if (end_ns <= start_ns)
        return true;
    if (!set->count || start_ns > set->items[set->count - 1].end_ns)
        return array_push(set, (struct interval){start_ns, end_ns});
    set->items[set->count - 1].end_ns = max_i64(set->items[set->count - 1].end_ns, end_ns);
    return true;
}

bool intervals_subtract(struct intervals *out, const struct intervals *set,
                        const struct intervals *removed)
{
    for (size_t i = 0, first = 0; i < set->count; i++) {
        int64_t from = set->items[i].start_ns, end = set->items[i].end_ns;

        while (first < removed->count && removed->items[first].end_ns <= from)
            first++;
        for (size_t at = first; at < removed->count && removed->items[at].start_ns < end; at++) {
            if (!intervals_add(out, from, removed->items[at].start_ns))
                return false;
            from = removed->items[at].end_ns;
        }
        if (!intervals_add(out, from, end))
            return false;
    }
    return true;
}

size_t intervals_after(const struct intervals *set, int64_t time_ns)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (set->items[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

int64_t intervals_measure(const struct intervals *set, int64_t start_ns, int64_t end_ns)
{
    int64_t total = 0;

    if (end_ns <= start_ns)
        return 0;
    for (size_t at = intervals_after(set, start_ns);
         at < set->count && set->items[at].start_ns < end_ns; at++)
        total +=
            min_i64(set->items[at].end_ns, end_ns) - max_i64(set->items[at].start_ns, start_ns);
    return total;
}
