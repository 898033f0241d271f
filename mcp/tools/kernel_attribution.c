#include "mcp/tool.h"
#include "queries/attribution.h"

static const char *const groupings[] = {[BY_STACK] = "stack",
                                        [BY_OPERATOR] = "operator",
                                        [BY_MODULE] = "module",
                                        [BY_RANGE] = "range",
                                        NULL};

static json_t *run(const struct tool_call *call, struct error *error)
{
    return kernel_attribution(call->profile, call->scope,
                              argument_choice(call->arguments, "group_by", groupings),
                              argument_boolean(call->arguments, "full_paths"), error);
}

const struct tool kernel_attribution_tool = {
    .name = "kernel_attribution",
    .title = "Kernel attribution",
    .description =
        "Say which host code launched the GPU time. Group by call stack, operator (with shapes, "
        "FLOP/s and bytes/s where known), nn.Module, or NVTX range. Backward kernels are tied to "
        "their forward operator.",
    .details = "A row is one kernel from one path, root first. `#` stands for a counter in a "
               "range's name. "
               "Copies and memsets count only when `kernel` names them.",
    .takes = TAKES_SCOPE | TAKES_KERNEL | TAKES_PAGE,
    .default_limit = 10,
    .parameters =
        (const struct parameter[]){
            {.name = "group_by",
             .description = "What a path is made of.",
             .fallback = "stack",
             .choices = groupings},
            {.name = "full_paths", .description = "Keep every frame.", .type = PARAMETER_BOOLEAN},
            {0}},
    .run = run,
};
