#include "util/sort.h"

#include <stdlib.h>
#include <string.h>

struct sort {
    size_t size;
    int (*compare)(const void *, const void *, void *);
    void *context;
    char *spare;
};

/* How many of the ordered items are not greater than `item`. */
static size_t count_up_to(const struct sort *sort, const char *items, size_t count,
                          const char *item)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (sort->compare(items + middle * sort->size, item, sort->context) <= 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Merges [out, right) with [right, end). What is left of the latter is in place already. */
static void merge(const struct sort *sort, char *out, const char *right, const char *end)
{
    const char *left = memcpy(sort->spare, out, (size_t)(right - out));
    const char *left_end = left + (right - out);

    for (; left < left_end && right < end; out += sort->size) {
        const char **next = sort->compare(left, right, sort->context) <= 0 ? &left : &right;

        memcpy(out, *next, sort->size);
        *next += sort->size;
    }
    memcpy(out, left, (size_t)(left_end - left));
}

static void sort_range(const struct sort *sort, char *items, size_t count)
{
    size_t half = count / 2, size = sort->size;
    char *right = items + half * size;

    if (half > 1)
        sort_range(sort, items, half);
    if (count - half > 1)
        sort_range(sort, right, count - half);
    if (sort->compare(right - size, right, sort->context) > 0)
        merge(sort, items + count_up_to(sort, items, half - 1, right) * size, right,
              items + count * size);
}

void sort_runs(void *items, size_t count, size_t size,
               int (*compare)(const void *, const void *, void *), void *context)
{
    struct sort sort = {size, compare, context, NULL};

    if (count < 2)
        return;
    sort.spare = malloc(count / 2 * size);
    if (sort.spare)
        sort_range(&sort, items, count);
    else
        qsort_r(items, count, size, compare, context);
    free(sort.spare);
}
