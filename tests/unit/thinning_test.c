#include "tests/support/unit.h"

#include <math.h>

#include "profiler/collector/thinning.h"

#define ROWS 500
#define LIMIT 40
#define TRIALS 4000

static uint64_t samples_of(uint64_t row)
{
    return row % 100 == 0 ? 100000 : 20 + row % 50;
}

static void weighted_rows_are_right_on_average(void **state)
{
    static struct stall_sample rows[ROWS];
    static double sums[ROWS];
    struct random random = {3};

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        size_t kept;

        for (uint64_t i = 0; i < ROWS; i++)
            rows[i] = (struct stall_sample){.at.samples = samples_of(i), .offset = i, .weight = 1};
        kept = stall_rows_thin(rows, ROWS, LIMIT, &random);
        assert_in_range(kept, LIMIT - 1, LIMIT);
        for (size_t i = 0; i < kept; i++)
            sums[rows[i].offset] += (double)rows[i].at.samples * rows[i].weight;
    }
    for (uint64_t i = 0; i < ROWS; i++) {
        double ratio = sums[i] / TRIALS / (double)samples_of(i);

        assert_true(fabs(ratio - 1) <= (i % 100 == 0 ? 0 : 0.4));
    }
}

static void few_rows_are_all_kept(void **state)
{
    struct stall_sample rows[] = {{.at.samples = 1, .weight = 1}, {.at.samples = 9, .weight = 1}};

    (void)state;
    assert_int_equal(stall_rows_thin(rows, 2, 2, &(struct random){0}), 2);
    assert_true(rows[0].weight == 1 && rows[1].weight == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weighted_rows_are_right_on_average),
        cmocka_unit_test(few_rows_are_all_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
