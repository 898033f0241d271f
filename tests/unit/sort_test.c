#include "tests/support/unit.h"

#include "util/number.h"
#include "util/random.h"
#include "util/sort.h"

#define MOST 300

struct item {
    int64_t key;
    size_t place;
};

static int compare_keys(const void *a, const void *b, void *calls)
{
    ++*(size_t *)calls;
    return COMPARE(((const struct item *)a)->key, ((const struct item *)b)->key);
}

static void sorting_is_stable_and_spares_ordered_input(void **state)
{
    struct random random = {5};

    (void)state;
    for (size_t count = 0; count <= MOST; count++) {
        struct item items[MOST];
        int64_t keys[MOST];
        size_t calls = 0;

        for (size_t i = 0; i < count; i++) {
            keys[i] = count % 2 ? random_below(&random, 20) : (int64_t)i % 70;
            items[i] = (struct item){keys[i], i};
        }
        sort_runs(items, count, sizeof(*items), compare_keys, &calls);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(items[i].key, keys[items[i].place]);
            assert_true(!i || items[i - 1].key < items[i].key ||
                        (items[i - 1].key == items[i].key && items[i - 1].place < items[i].place));
        }
        calls = 0;
        sort_runs(items, count, sizeof(*items), compare_keys, &calls);
        assert_int_equal(calls, count ? count - 1 : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_is_stable_and_spares_ordered_input),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
