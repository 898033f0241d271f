#include "queries/verify/quantity.h"
#include "tests/support/unit.h"
#include "util/array.h"
#include "util/text.h"

static void numbers_are_told_from_names(void **state)
{
    static const char *const cases[][2] = {
        {"Idle for 247 of 275 ms (89.8%).", "247|275 ms|89.8%|"},
        {"1,221 kernels, 3, 4 and 1,2", "1,221|3|4|1|2|"},
        {"GPT-2 in bf16 on an H200, sm_90, k9478a5ef, v2.5, 3D, 2nd, 0x10", ""},
        {"PyTorch 2.11.0 on 2026-01-02 at 10:11:12", ""},
        {"1. Set `num_workers 4` or prefetch=2\n2) gain `12 ms`, busy=45%", "12 ms|45%|"},
        {"**5.98** GB/s, 2.5× faster, 16 x 1024, 3 steps", "5.98** GB/s|2.5×|16|1024|3|"},
        {"10-20µs, a 128-MiB copy, train.py:42, .5 s, 1e6", "10|20µs|128-MiB|42|.5 s|1e6|"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct quantity_scanner scanner = quantity_scan(cases[i][0]);
        struct quantity quantity;
        struct text found = {0};

        while (quantity_next(&scanner, &quantity))
            text_printf(&found, "%.*s|", (int)quantity.size, quantity.text);
        assert_string_equal(text_string(&found), cases[i][1]);
        text_free(&found);
    }
}

static void only_rounding_and_units_are_forgiven(void **state)
{
    static const struct {
        const char *text, *field;
        double value;
        bool supported;
    } cases[] = {
        {"463 ms", "duration_ns", 463.4e6, true},
        {"464 ms", "duration_ns", 463.4e6, false},
        {"463.0 ms", "duration_ns", 463.4e6, false},
        {"463 us", "duration_ns", 463.4e6, false},
        {"0.46 seconds", "min_ns", 463.4e6, true},
        {"460 ms", "total_ms", 463.4, true},
        {"500 ms", "duration_ns", 463.4e6, false},
        {"463 of 500 ms", "idle_ns", 463.4e6, true},
        {"463", "idle_ns", 463.4e6, false},
        {"463400000", "idle_ns", 463.4e6, true},
        {"17%", "busy_pct_of_active", 16.97, true},
        {"17%", "count", 17, false},
        {"17 ms", "count", 17, false},
        {"90%", "share_pct", 87, false},
        {"about 90%", "share_pct", 87, true},
        {"~90%", "share_pct", 84, false},
        {"81% faster", "change_pct", -81.37, true},
        {"128 MiB", "bytes", 134217728, true},
        {"128 MB", "peak_bytes", 134217728, true},
        {"134 MB", "bytes", 134217728, true},
        {"134 MiB", "bytes", 134217728, false},
        {"6 GB/s", "bus_gb_per_s", 5.984, true},
        {"6 GB", "gb_per_s", 5.984, false},
        {"1.2k", "activities", 1221, true},
        {"1,222", "activities", 1221, false},
        {"1e999 ms", "idle_ns", 5, false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct quantity_scanner scanner = quantity_scan(cases[i].text);
        struct quantity quantity;

        assert_true(quantity_next(&scanner, &quantity));
        if ((quantity_distance(&quantity, cases[i].value, unit_of_field(cases[i].field)) >= 0) !=
            cases[i].supported)
            fail_msg("%s against %s", cases[i].text, cases[i].field);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_told_from_names),
        cmocka_unit_test(only_rounding_and_units_are_forgiven),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
