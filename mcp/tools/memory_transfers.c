#include "mcp/tool.h"
#include "queries/transfers.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return memory_transfers(call->profile, call->scope, error);
}

const struct tool memory_transfers_tool = {
    .name = "memory_transfers",
    .title = "Copies and memory",
    .description = "Show copies by direction and kind of memory, with their bandwidth. exposed_ns "
                   "is copy time that no other GPU work hides; host_ns is time in the launching "
                   "calls, waiting included. Also allocator calls, and peak memory and churn where "
                   "recorded.",
    .details = "`copy_ns` is the union of each device's copies, and a row's `total_ns` their sum. "
               "`gb_per_s` is bytes over GPU copy time, in 10^9 bytes a second. `small_copies` are "
               "under 64 KiB: latency limits them, not bandwidth. `churn_bytes` is the sum of the "
               "framework's allocations, most of which reuse cached memory; `allocator_calls` are "
               "those that reached the driver.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 10,
    .run = run,
};
