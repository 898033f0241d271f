#include "mcp/tool.h"
#include "queries/idle.h"

static json_t *run(const struct tool_call *call, struct error *error)
{
    int cause = argument_choice(call->arguments, "cause", idle_cause_names);

    return idle_gaps(call->profile, call->scope, cause < 0 ? CAUSE_COUNT : cause, error);
}

const struct tool idle_gaps_tool = {
    .name = "idle_gaps",
    .title = "Idle gaps",
    .description =
        "Say why the GPU was idle. Every idle nanosecond gets one cause, and the longest gaps name "
        "the host span, thread and source line, and whether the next launch was late or already "
        "queued.",
    .details =
        "`causes` add up exactly to `idle_ns`. A gap's `cause` is the one with its largest part, "
        "`cause_ns`. In a `dependency_wait` gap, `host` is the launch that had already returned, "
        "`stream_wait` is the call that made its stream wait, and `victim` is a host call that was "
        "blocked meanwhile.",
    .takes = TAKES_SCOPE | TAKES_PAGE,
    .default_limit = 6,
    .parameters = (const struct parameter[]){{.name = "cause",
                                              .description = "Detail this cause alone.",
                                              .choices = idle_cause_names},
                                             {0}},
    .run = run,
};
