#include "mcp/tool.h"
#include "queries/findings.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return triage(call->profile, call->scope, error);
}

const struct tool triage_tool = {
    .name = "triage",
    .title = "Triage",
    .description =
        "Say why a GPU job is slow; call this first. It gives the verdict, then findings ranked by "
        "the time that a fix could recover, each with its evidence, the change to make and the "
        "next call.",
    .details =
        "A healthy profile has no findings. [Analysis](analysis.md) gives the formula for each "
        "finding's `recoverable_ns`, which is an upper bound.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 6,
    .run = run,
};
