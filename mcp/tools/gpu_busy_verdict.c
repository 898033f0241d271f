#include "mcp/tool.h"
#include "queries/verdict.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return gpu_busy_verdict(call->profile, call->scope, error);
}

const struct tool gpu_busy_verdict_tool = {
    .name = "gpu_busy_verdict",
    .title = "GPU busy verdict",
    .description =
        "Say how busy each GPU is and what limits it. The verdict is gpu_bound, host_bound, "
        "dependency_bound, transfer_bound, communication_bound or mixed. A sampled recording "
        "also gets a whole-run estimate with a 95% interval.",
    .details =
        "Busy time is the union of a device's activities. With no GPU work the verdict is "
        "`no_gpu_activity`. It is `insufficient_data` when a recording has too few windows, or "
        "when tracing itself explains the idle time; `could_also_be` lists the verdicts that "
        "those leave open.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 16,
    .run = run,
};
