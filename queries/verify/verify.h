#pragma once

#include "queries/query.h"

/*
 * Marks each number in a draft answer as supported by the evidence, or not found. `evidence` maps
 * each id to a tool's result, or to null if it is unknown. Of the scope it uses limit and cursor.
 */
json_t *verify_answer(const char *answer, const json_t *evidence, const struct scope *scope,
                      struct error *error);
