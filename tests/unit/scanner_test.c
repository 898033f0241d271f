/* The JSON scanner: against jansson on generated JSON, and on what tracers get wrong. */
#include "tests/support/unit.h"

#include <inttypes.h>
#include <jansson.h>

#include "profiler/import/scanner.h"
#include "util/random.h"

static struct error error;

struct reading {
    struct input *input;
    struct scanner *scanner;
};

static struct reading start(const char *bytes, size_t size)
{
    struct reading reading = {input_open_memory(bytes, size, NULL, &error), NULL};

    assert_ok(!reading.input, &error);
    reading.scanner = scanner_open(reading.input, &error);
    assert_ok(!reading.scanner, &error);
    return reading;
}

static int finish(struct reading reading)
{
    int result = scanner_finish(reading.scanner, NULL, &error);

    scanner_close(reading.scanner);
    input_close(reading.input);
    return result;
}

#define PICK(random, choices) (choices)[random_below(random, COUNT_OF(choices))]

static void generate_blank(struct text *json, struct random *random)
{
    static const char *const blanks[] = {"", "", "", "", "", " ", "\n", "\r\n\t", "\n    "};

    text_printf(json, "%s", PICK(random, blanks));
}

static void generate_string(struct text *json, struct random *random)
{
    static const char *const pieces[] = {"a",
                                         "kernel<float, 4>",
                                         "\\\"",
                                         "\\\\",
                                         "\\/",
                                         "\\n",
                                         "\\t\\b\\f\\r",
                                         "\\u00e9",
                                         ",",
                                         "\\ud83d\\ude00",
                                         "}, {",
                                         "]",
                                         ":",
                                         " ",
                                         "\xe2\x82\xac",
                                         "\\u001f",
                                         "12",
                                         "\\\", \\\"k\\\":",
                                         "(",
                                         "\x7f",
                                         "0123456789abcdef"};

    text_append(json, "\"", 1);
    for (int64_t count = random_below(random, 5); count > 0; count--)
        text_printf(json, "%s", PICK(random, pieces));
    text_append(json, "\"", 1);
}

static void generate(struct text *json, struct random *random, int depth)
{
    static const char *const words[] = {"true", "false", "null", "0",      "-0", "1e3",
                                        "2.5",  "-1E-2", "0.0",  "1.5e+2", "0e0"};
    int64_t kind = random_below(random, depth > 0 ? 8 : 4);
    bool is_object = kind % 2;

    generate_blank(json, random);
    if (kind == 0)
        text_printf(json, "%s", PICK(random, words));
    else if (kind == 1)
        text_printf(json, "%" PRId64, (int64_t)random_next(random) >> random_below(random, 64));
    else if (kind < 4)
        generate_string(json, random);
    if (kind >= 4) {
        text_append(json, is_object ? "{" : "[", 1);
        for (int64_t count = random_below(random, 5); count > 0; count--) {
            if (is_object) {
                generate_blank(json, random);
                generate_string(json, random);
                generate_blank(json, random);
                text_append(json, ":", 1);
            }
            generate(json, random, depth - 1);
            text_append(json, ",", count > 1);
        }
        generate_blank(json, random);
        text_append(json, is_object ? "}" : "]", 1);
    }
    generate_blank(json, random);
}

/* Builds the value from the scanner's typed calls. Every number is a real. */
static json_t *pull(struct scanner *scanner)
{
    enum scanner_type type = scanner_peek(scanner);
    json_t *container = NULL;
    struct slice text;
    double number;
    bool flag;

    if (type == SCANNER_STRING && scanner_string(scanner, &text))
        return json_stringn(text.bytes, text.size);
    if (type == SCANNER_NUMBER && scanner_double(scanner, &number))
        return json_real(number);
    if (type == SCANNER_BOOLEAN && scanner_boolean(scanner, &flag))
        return json_boolean(flag);
    if (type == SCANNER_ARRAY && scanner_enter_array(scanner)) {
        for (container = json_array(); scanner_next_item(scanner);)
            json_array_append_new(container, pull(scanner));
    } else if (type == SCANNER_OBJECT && scanner_enter_object(scanner)) {
        for (container = json_object(); scanner_next_key(scanner, &text);) {
            char *key = strndup(text.bytes, text.size);

            json_object_set_new(container, key, pull(scanner));
            free(key);
        }
    } else {
        scanner_skip(scanner);
    }
    return container ? container : json_null();
}

static json_t *parse(const struct text *json)
{
    return json_loadb(text_string(json), json->size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL,
                      NULL);
}

static void expect_same_as_jansson(const struct text *json, const json_t *expected)
{
    struct reading reading = start(json->bytes, json->size);
    json_t *pulled = pull(reading.scanner), *copied;
    struct text copy = {0};

    assert_false(scanner_stopped(reading.scanner));
    assert_ok(finish(reading), &error);
    reading = start(json->bytes, json->size);
    scanner_copy(reading.scanner, &copy);
    assert_ok(finish(reading), &error);
    reading = start(json->bytes, json->size);
    scanner_skip(reading.scanner);
    assert_false(scanner_stopped(reading.scanner));
    assert_ok(finish(reading), &error);
    copied = parse(&copy);
    if (!json_equal(pulled, expected) || !json_equal(copied, expected))
        fail_msg("read differently: %.2000s", json->bytes);
    json_decref(pulled);
    json_decref(copied);
    text_free(&copy);
}

/* Mutants that jansson accepts must agree too. The rest need only not crash. */
static void agrees_with_jansson(void **state)
{
    struct random random = {3};
    size_t valid_mutants = 0;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        struct text json = {0}, copy = {0};
        json_t *expected;

        generate(&json, &random, 4);
        if (round % 2)
            json.bytes[random_below(&random, (int64_t)json.size)] =
                "\"\\,:]}[{ \n0-e"[random_below(&random, 13)];
        expected = parse(&json);
        assert_true(expected || round % 2);
        valid_mutants += expected && round % 2;
        if (expected) {
            expect_same_as_jansson(&json, expected);
        } else {
            struct reading reading = start(json.bytes, json.size);

            scanner_copy(reading.scanner, &copy);
            finish(reading);
            error_clear(&error);
        }
        json_decref(expected);
        text_free(&json);
        text_free(&copy);
    }
    assert_true(valid_mutants > 100);
}

static void any_token_may_straddle_two_reads(void **state)
{
    static const char tail[] =
        "{\"key\" : [\"a\\\"\\ud83d\\ude00\" , -12.5e1,true], \"k\":[[1, 2]]}";
    const size_t first_read = 128 << 10;

    (void)state;
    for (size_t cut = 0; cut < sizeof(tail); cut++) {
        struct text json = {0};
        json_t *expected;

        text_printf(&json, "%*s%s", (int)(first_read - cut), "", tail);
        expected = parse(&json);
        expect_same_as_jansson(&json, expected);
        json_decref(expected);
        text_free(&json);
    }
}

static void numbers_are_exact(void **state)
{
    static const struct {
        const char *json;
        bool fits;
        int64_t nanoseconds;
    } cases[] = {
        {"[1695835572943623.457]", true, INT64_C(1695835572943623457)},
        {"[1.695835572943623457e15]", true, INT64_C(1695835572943623457)},
        {"[1695835572943623457E-3]", true, INT64_C(1695835572943623457)},
        {"[\"7.25\"]", true, 7250},
        {"[7.25 ]", true, 7250},
        {"[0.0005]", true, 1},
        {"[0.00049999]", true, 0},
        {"[5e-5]", true, 0},
        {"[-2.9996]", true, -3000},
        {"[0e999999999999]", true, 0},
        {"[9223372036854775.807]", true, INT64_MAX},
        {"[-9223372036854775.808]", true, INT64_MIN},
        {"[9223372036854775.808]", false, 0},
        {"[18446744073709551.617]", false, 0},
        {"[1e400]", false, 0},
        {"[NaN]", false, 0},
        {"[\"1,5\"]", false, 0},
        {"[1.2.3]", false, 0},
        {"[[1]]", false, 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reading reading = start(cases[i].json, strlen(cases[i].json));
        int64_t value = 0;

        assert_true(scanner_enter_array(reading.scanner) && scanner_next_item(reading.scanner));
        if (scanner_fixed(reading.scanner, 3, &value) != cases[i].fits ||
            value != cases[i].nanoseconds)
            fail_msg("%s gave %" PRId64, cases[i].json, value);
        assert_false(scanner_next_item(reading.scanner));
        assert_ok(finish(reading), &error);
    }
}

static void invalid_json_is_repaired(void **state)
{
    static const char *const cases[][2] = {
        {"{\"n\": \"say \"hi\" now\", \"p\": 1}", "{\"n\":\"say \\\"hi\\\" now\",\"p\":1}"},
        {"{\"n\": \"f(\"a\", \"b\")\", \"p\": 1}", "{\"n\":\"f(\\\"a\\\", \\\"b\\\")\",\"p\":1}"},
        {"{\"n\": \"{\"a\": \"x\", \"b\": 2}\", \"p\": 1}",
         "{\"n\":\"{\\\"a\\\": \\\"x\\\", \\\"b\\\": 2}\",\"p\":1}"},
        {"{\"n\": \"\"q\"\",\n\"p\": 1}", "{\"n\":\"\\\"q\\\"\",\"p\":1}"},
        {"{\"n\": \"d[\"\"]\", \"p\": 1}", "{\"n\":\"d[\\\"\\\"]\",\"p\":1}"},
        {"{\"n\": \"5\" disk\", \"p\": \"x\"}", "{\"n\":\"5\\\" disk\",\"p\":\"x\"}"},
        {"{\"n\": \"(5\" disk\", \"p\": 1}", "{\"n\":\"(5\\\" disk\",\"p\":1}"},
        {"[\"\"a\"\", \"b\"]", "[\"\\\"a\\\"\",\"b\"]"},
        {"[\"C:\\Users\\new\\util.py\"]", "[\"C:\\\\Users\\\\new\\\\util.py\"]"},
        {"{\"d\": \"C:\\x\\\", \"p\": 1}", "{\"d\":\"C:\\\\x\\\\\",\"p\":1}"},
        {"[\"a\x01\tb\xff\", \"\\ud800\"]", "[\"a\\u0001\\u0009b\xef\xbf\xbd\",\"\xef\xbf\xbd\"]"},
        {"{\"a\": N/A, \"b\": -inf , \"c\": , \"d\": 0x1F}",
         "{\"a\":\"N/A\",\"b\":\"-inf\",\"c\":null,\"d\":\"0x1F\"}"},
        {"[,1,,{\"a\":2,},]", "[1,{\"a\":2}]"},
        {"\xef\xbb\xbf[1]", "[1]"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reading reading = start(cases[i][0], strlen(cases[i][0]));
        struct text copy = {0};

        scanner_copy(reading.scanner, &copy);
        assert_string_equal(text_string(&copy), cases[i][1]);
        assert_false(scanner_stopped(reading.scanner));
        assert_ok(finish(reading), &error);
        text_free(&copy);
    }
}

static void expect_refusal(const char *json, const char *message)
{
    struct reading reading = start(json, strlen(json));

    scanner_skip(reading.scanner);
    assert_int_equal(finish(reading), -1);
    assert_string_equal(error_message(&error), message);
    error_clear(&error);
}

static void faults_are_refused_with_their_place(void **state)
{
    struct text json = {0};

    (void)state;
    expect_refusal("{\n\"a\": 1,\n\"b\" 2}", "line 3, byte 14: expected ':', not '2'");
    expect_refusal("{\"a\": \"b\" \"c\": 1}", "line 1, byte 10: expected ',' or '}', not '\"'");
    expect_refusal("[{}\n{}]", "line 2, byte 4: expected ',' or ']', not '{'");
    expect_refusal("[1}", "line 1, byte 2: expected ',' or ']', not '}'");
    expect_refusal("{\"dur\": 1,5}", "line 1, byte 10: expected a key in quotes, not '5'");
    expect_refusal("[] x", "line 1, byte 3: expected the end of the file, not 'x'");
    for (int depth = 0; depth <= SCANNER_DEPTH_LIMIT; depth++)
        text_append(&json, "[", 1);
    expect_refusal(json.bytes, "line 1, byte 128: nesting is deeper than the limit of 128");
    text_truncate(&json, 0);
    text_printf(&json, "[\"%*s\"]", (int)SCANNER_STRING_LIMIT + 1, "");
    expect_refusal(json.bytes, "line 1, byte 1: a string is longer than the limit of 16 MiB");
    text_free(&json);
}

static void a_cut_anywhere_is_no_fault(void **state)
{
    static const char json[] =
        "{\"a\": [1.5e3, \"x\\u00e9\\\"\", true, N/A, {\"b\": \"c\"}], \"d\": 12}";

    (void)state;
    for (size_t size = 1; size < sizeof(json) - 1; size++) {
        for (size_t zeros = 0; zeros <= 40; zeros += 40) {
            char cut[sizeof(json) + 40] = {0};
            struct reading reading = start(memcpy(cut, json, size), size + zeros);

            scanner_skip(reading.scanner);
            assert_true(scanner_stopped(reading.scanner));
            if (finish(reading))
                fail_msg("%s + %zu: %s", cut, zeros, error_message(&error));
        }
    }
}

static size_t copy_items(struct scanner *scanner, struct text *copy, size_t limit)
{
    size_t count = 0;

    for (; count < limit && scanner_next_item(scanner); count++)
        scanner_copy(scanner, copy);
    return count;
}

/* The items are full of "}, {" in strings and nested arrays, so that some cuts are wrong. */
static void parts_give_what_a_serial_read_gives(void **state)
{
    struct text json = {0}, serial = {0}, split = {0};
    struct random random = {4};
    struct reading reading;
    size_t whole_parts = 0, wrong_parts = 0, count, whole;
    char *serial_fault;

    (void)state;
    text_append(&json, "[", 1);
    while (json.size < (size_t)10 << 20) {
        text_printf(&json, "{\"pad\": \"%*s\", \"v\": ", 2000, "");
        generate(&json, &random, 2);
        text_printf(&json, "%s},\n", json.size >> 20 == 2 ? ", \"w\": [{}, {}]" : "");
    }
    text_printf(&json, "{} fault");
    reading = start(json.bytes, json.size);
    scanner_enter_array(reading.scanner);
    copy_items(reading.scanner, &serial, SIZE_MAX);
    assert_int_equal(finish(reading), -1);
    serial_fault = strdup(error_message(&error));

    reading = start(json.bytes, json.size);
    scanner_enter_array(reading.scanner);
    do {
        struct scanner *parts[SCANNER_PART_LIMIT];
        size_t ends[SCANNER_PART_LIMIT + 1] = {split.size};

        count = scanner_split(reading.scanner, parts);
        for (size_t i = 0; i < count; i++) {
            copy_items(parts[i], &split, SIZE_MAX);
            ends[i + 1] = split.size;
        }
        whole = scanner_rejoin(reading.scanner, parts, count);
        text_truncate(&split, ends[whole]);
        whole_parts += whole;
        wrong_parts += whole < count;
    } while (whole || copy_items(reading.scanner, &split, 10));
    assert_int_equal(finish(reading), -1);
    assert_string_equal(error_message(&error), serial_fault); /* so lines were counted alike */
    assert_true(whole_parts > 4 && wrong_parts > 0);
    assert_int_equal(split.size, serial.size);
    assert_int_equal(memcmp(text_string(&split), text_string(&serial), serial.size), 0);
    error_clear(&error);
    free(serial_fault);
    text_free(&json);
    text_free(&serial);
    text_free(&split);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_jansson),
        cmocka_unit_test(any_token_may_straddle_two_reads),
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(invalid_json_is_repaired),
        cmocka_unit_test(faults_are_refused_with_their_place),
        cmocka_unit_test(a_cut_anywhere_is_no_fault),
        cmocka_unit_test(parts_give_what_a_serial_read_gives),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
