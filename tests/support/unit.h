/* What every unit test includes: cmocka, and scratch folders. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/error.h"

/* Fails the test with the error's message unless `call` returns 0. */
#define assert_ok(call, error) unit_expect_ok((call), (error), __FILE__, __LINE__)
void unit_expect_ok(int result, const struct error *error, const char *file, int line);

/* cmocka set-up and tear-down: *state is the path of an empty folder, removed afterwards. */
int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)
