/* The few JSON conveniences that jansson lacks. */
#pragma once

#include <jansson.h>

#include "util/text.h"

/* Appends any value on one line, with reals at the precision that prints 0.1 as 0.1. */
void json_append(struct text *text, const json_t *value);
/* A formatted string, with invalid UTF-8 repaired. */
json_t *json_repaired(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A member that is a string without a NUL in it, or NULL. */
const char *json_member_string(const json_t *object, const char *key);
