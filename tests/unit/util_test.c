#include "tests/support/unit.h"

#include "util/demangle.h"
#include "util/intern.h"
#include "util/map.h"
#include "util/random.h"
#include "util/text.h"

static void map_agrees_with_a_plain_array(void **state)
{
    uint64_t model[500] = {0};
    struct random random = {1};
    struct map map = {0};

    (void)state;
    for (int i = 0; i < 5000; i++) {
        uint64_t key = random_next(&random) % COUNT_OF(model);

        model[key] = random_next(&random) | 1;
        assert_true(map_put(&map, key << 40, model[key]));
    }
    for (uint64_t key = 0; key < COUNT_OF(model); key++)
        assert_int_equal(map_get(&map, key << 40), model[key]);
    assert_null(map_find(&map, 7));
    map_free(&map);
}

static void intern_gives_dense_stable_ids(void **state)
{
    struct intern table = {0};

    (void)state;
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t value = 0; value < 1000; value++)
            assert_int_equal(intern_add(&table, &value, sizeof(value)), value + 1);
    assert_int_equal(intern_find(&table, "abc", 3), 0);
    assert_string_equal(intern_bytes(&table, intern_add(&table, "abcd", 3)), "abc");
    assert_string_equal(intern_bytes(&table, 0), "");
    intern_free(&table);
}

static void errors_gain_context_and_keep_their_kind(void **state)
{
    struct error error = {0};

    (void)state;
    assert_int_equal(error_set(&error, ERROR_INVALID, "byte %d", 7), -1);
    assert_int_equal(error_wrap(&error, "reading %s", "a.json"), -1);
    assert_int_equal(error.kind, ERROR_INVALID);
    assert_string_equal(error_message(&error), "reading a.json: byte 7");
    error_clear(&error);
}

static void text_never_cuts(void **state)
{
    struct text text = {0};

    (void)state;
    text_printf(&text, "%100000s", "end");
    assert_int_equal(text.size, 100000);
    assert_true(text_ends_with(text_string(&text), " end"));
    text_free(&text);
}

static void only_cpp_symbols_are_demangled(void **state)
{
    char *cpp = demangle("_Z4stepPfi"), *plain = demangle("f");

    (void)state;
    assert_string_equal(cpp, "step(float*, int)");
    assert_string_equal(plain, "f");
    free(cpp);
    free(plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_a_plain_array),
        cmocka_unit_test(intern_gives_dense_stable_ids),
        cmocka_unit_test(errors_gain_context_and_keep_their_kind),
        cmocka_unit_test(text_never_cuts),
        cmocka_unit_test(only_cpp_symbols_are_demangled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
