#include "queries/communication/communication.h"
#include "mcp/tool.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return communication(call->profile, call->scope, error);
}

const struct tool communication_tool = {
    .name = "communication",
    .title = "Collectives and stragglers",
    .description = "Show collectives across a job's ranks: overlap with compute, bandwidth by "
                   "operation and size, and the straggler. That is the rank that the others wait "
                   "for, not the one with the longest collectives. Times are summed over ranks. "
                   "Import a folder to get all ranks in one profile.",
    .details =
        "Activities on different devices are one collective if they have the same process group, "
        "operation and size, overlap in time, and end within 200 us or a quarter of their length. "
        "If that fails but every rank ran the same sequence, the clocks are aligned first, with a "
        "caveat. The shortest of them arrived last: its length is the transfer time, and the rest "
        "of the others' is `wait_ns`. Waiting after a profiler's pause, or at a rank's first "
        "collective, is charged to no rank. A `straggler` causes 60% of all waiting and costs the "
        "others 2% of their time, in a profile where three quarters of the collectives match.\n\n"
        "`bytes` is the larger of a rank's input and output. `gb_per_s` is that over the transfer "
        "time. `bus_gb_per_s` multiplies it by 2(n-1)/n for all_reduce and by (n-1)/n for "
        "all_gather, reduce_scatter and all_to_all, to compare with a link's speed.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 10,
    .run = run,
};
