/* Imports on a tool's behalf, within the folders that its caller may read. */
#pragma once

#include "mcp/tool.h"
#include "profiler/import/import.h"

/* `name` may be NULL. `result` starts zeroed; free it even after a failure. */
int tool_import(const struct tool_call *call, const char *path, const char *name,
                struct import_result *result, struct error *error);

/* What import_trace and `stallscope import` answer. */
json_t *import_describe(struct store *store, const struct import_result *imported,
                        struct error *error);
