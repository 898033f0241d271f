#include "mcp/tool.h"
#include "queries/sql/sandbox.h"
#include "queries/sql/select.h"
#include "util/clock.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    struct select_request request = {
        .sql = argument_string(call->arguments, "sql"),
        .time_limit_ns = argument_integer(call->arguments, "timeout_ms") * MILLISECOND,
        .longest_text = (size_t)argument_integer(call->arguments, "max_text"),
        .progress = call->context->progress};

    return query_sql(call->profile, call->scope, &request, error);
}

const struct tool query_sql_tool = {
    .name = "query_sql",
    .title = "Read-only SQL",
    .description =
        "Run one SQLite SELECT, for what no other tool answers. Main views: activities(id, "
        "start_ns, end_ns, duration_ns, kind, name, device, rank, stream, launch_id, bytes) and "
        "spans(id, start_ns, end_ns, duration_ns, kind, name, parent_id, thread_id, attributes); "
        "launch_id is a span's id. The resource stallscope://sql has the rest. Activities overlap, "
        "so a sum of durations is not busy time. End aliases with their unit, such as _ms.",
    .details = "[sql.md](sql.md) describes the views and the limits.",
    .takes = TAKES_PROFILE | TAKES_PAGE,
    .default_limit = 40,
    .parameters =
        (const struct parameter[]){
            {.name = "sql", .description = "The query.", .required = true, .positional = true},
            {.name = "timeout_ms",
             .description = "The time limit.",
             .type = PARAMETER_INTEGER,
             .fallback = "10000",
             .minimum = 1,
             .maximum = 50000},
            {.name = "max_text",
             .description = "Shorten text to this many bytes.",
             .type = PARAMETER_INTEGER,
             .fallback = "200",
             .minimum = 32,
             .maximum = SANDBOX_LONGEST_TEXT},
            {0}},
    .run = run,
};
