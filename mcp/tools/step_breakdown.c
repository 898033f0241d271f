#include "mcp/tool.h"
#include "queries/steps.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    return step_breakdown(call->profile, call->scope,
                          argument_boolean(call->arguments, "include_warm_up"), error);
}

const struct tool step_breakdown_tool = {
    .name = "step_breakdown",
    .title = "Step breakdown",
    .description =
        "Split each step, frame or named range into compute, exposed communication, exposed copies "
        "and idle. It gives percentiles, slow steps and what differs in them, and for vLLM and "
        "SGLang, "
        "prefill against decode by batch size. Unmarked iterations are detected.",
    .details = "An activity belongs to the step that launched it. `gpu_ns` is a step's own work "
               "and the gaps "
               "before that work; `host_ns` is the length of its span on the host. Figures over "
               "steps leave out "
               "partial and warm-up steps.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 8,
    .parameters =
        (const struct parameter[]){
            {.name = "step_name",
             .description = "Use spans whose name contains this as the steps."},
            {.name = "include_warm_up",
             .description = "Count slow first steps too.",
             .type = PARAMETER_BOOLEAN},
            {0}},
    .run = run,
};
