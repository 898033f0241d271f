#include "mcp/tool.h"
#include "queries/stalls.h"

static const char *const groupings[] = {[STALLS_BY_REASON] = "reason",
                                        [STALLS_BY_KERNEL] = "kernel",
                                        [STALLS_BY_LINE] = "line",
                                        [STALLS_BY_INSTRUCTION] = "instruction",
                                        NULL};

static json_t *run(const struct tool_call *call, struct error *error)
{
    return top_stalls(call->profile, call->scope,
                      argument_choice(call->arguments, "group_by", groupings), error);
}

const struct tool top_stalls_tool = {
    .name = "top_stalls",
    .title = "Top stalls",
    .description =
        "Say why kernels are slow inside, from hardware stall samples. Each reason comes with its "
        "meaning and usual remedy. Group by line to find the source line.",
    .details =
        "A row by reason names the kernel with most of its samples. Any other row names its "
        "leading "
        "stall reason, and `samples` counts all of its reasons. A reason is explained in the first "
        "row that has it. Totals by reason and kernel are exact; a line or instruction row is "
        "marked "
        "`estimated` if its samples were thinned. `not_issued` is the part of `samples` in which "
        "no "
        "other warp hid the stall.",
    .takes = TAKES_SCOPE | TAKES_KERNEL | TAKES_PAGE,
    .default_limit = 10,
    .parameters = (const struct parameter[]){{.name = "group_by",
                                              .description = "What a row is.",
                                              .fallback = "reason",
                                              .choices = groupings},
                                             {0}},
    .run = run,
};
