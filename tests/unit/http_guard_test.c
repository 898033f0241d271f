#include "mcp/transport/http_guard.h"
#include "tests/support/unit.h"
#include "util/array.h"

static const char *const names[] = {"gpu.test", NULL};
static const struct http_guard local = {.loopback = true};
static const struct http_guard shared = {.token = "open-sesame", .hosts = names};

static void hosts_must_be_known(void **state)
{
    static const struct {
        const char *host;
        bool local, shared;
    } cases[] = {
        {"localhost", true, true},
        {"LOCALHOST:80", true, true},
        {"127.0.0.2:8080", true, true},
        {"[::1]:8080", true, true},
        {"192.0.2.1:8080", false, true},
        {"GPU.test:8080", false, true},
        {"localhost.other.test", false, false},
        {"127.0.0.1.other.test", false, false},
        {"localhost:80@other.test", false, false},
        {"[::1", false, false},
        {"", false, false},
        {NULL, false, false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(guard_allows_host(&local, cases[i].host), cases[i].local);
        assert_int_equal(guard_allows_host(&shared, cases[i].host), cases[i].shared);
    }
}

static void origins_must_be_local_or_absent(void **state)
{
    static const char *const refused[] = {"null",
                                          "",
                                          "http://",
                                          "file://localhost",
                                          "http://localhost.other.test",
                                          "http://localhost:1@other.test",
                                          "http://192.0.2.1"};

    (void)state;
    assert_true(guard_allows_origin(&local, NULL));
    assert_true(guard_allows_origin(&local, "https://[::1]:3000"));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(guard_allows_origin(&shared, refused[i]));
}

static void the_token_must_match_whole(void **state)
{
    static const char *const refused[] = {NULL,
                                          "Bearer ",
                                          "Bearer open",
                                          "Bearer open-sesamE",
                                          "Bearer open-sesameopen-sesame",
                                          "Basic open-sesame"};

    (void)state;
    assert_true(guard_allows_authorization(&local, NULL));
    assert_true(guard_allows_authorization(&shared, "bearer  open-sesame"));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(guard_allows_authorization(&shared, refused[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_must_be_known),
        cmocka_unit_test(origins_must_be_local_or_absent),
        cmocka_unit_test(the_token_must_match_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
