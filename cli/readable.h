/*
 * Any tool's result as text for people. Field names decide the units (_ns, _pct, _bytes), and a
 * list's shape decides whether it becomes a table, so a new tool needs no code here.
 */
#pragma once

#include <jansson.h>

#include "util/text.h"

void readable_append(struct text *page, const json_t *result);
