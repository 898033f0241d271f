#include "mcp/tool.h"
#include "queries/profiles.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return profiles_list(call->store, call->scope, error);
}

const struct tool list_profiles_tool = {
    .name = "list_profiles",
    .title = "List profiles",
    .description = "List the stored profiles, newest first. Each has the name that other tools "
                   "take, its length, its GPUs and whether it has stall samples.",
    .takes = TAKES_PAGE,
    .default_limit = 20,
    .run = run,
};
