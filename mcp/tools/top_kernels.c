#include "mcp/tool.h"
#include "queries/kernels.h"

static const char *const groupings[] = {
    [KERNELS_BY_NAME] = "kernel", [KERNELS_BY_FAMILY] = "family", NULL};

static json_t *run(const struct tool_call *call, struct error *error)
{
    return top_kernels(call->profile, call->scope,
                       argument_choice(call->arguments, "group_by", groupings), error);
}

const struct tool top_kernels_tool = {
    .name = "top_kernels",
    .title = "Top kernels",
    .description =
        "Rank kernels by total GPU time, by name or by family (gemm, attention, convolution, "
        "elementwise, communication, ...). Each has a kernel_id that other tools accept as "
        "`kernel`.",
    .details =
        "When `kernel` matches one kernel, its row adds the full name and one launch's grid, "
        "block, registers and shared memory.",
    .takes = TAKES_SCOPE | TAKES_KERNEL | TAKES_PAGE,
    .default_limit = 12,
    .parameters = (const struct parameter[]){{.name = "group_by",
                                              .description = "What a row is.",
                                              .fallback = "kernel",
                                              .choices = groupings},
                                             {0}},
    .run = run,
};
