#include <math.h>

#include "mcp/tool.h"
#include "queries/timeline.h"

static const char *const sides[] = {
    [TIMELINE_GPU] = "gpu", [TIMELINE_HOST] = "host", [TIMELINE_BOTH] = "both", NULL};

static json_t *run(const struct tool_call *call, struct error *error)
{
    return timeline_list(call->profile, call->scope,
                         (enum timeline_side)argument_choice(call->arguments, "show", sides),
                         llround(argument_number(call->arguments, "min_duration_us") * 1e3), error);
}

const struct tool timeline_tool = {
    .name = "timeline",
    .title = "What ran when",
    .description = "List the events of one short time range, in order. A GPU activity has the idle "
                   "gap before it, the delay from its launch's return to its start, and its "
                   "queue_depth: the unfinished work ahead of it on its stream at launch. Depth 0 "
                   "after a gap means the host was late. Use it to look around a gap or a step.",
    .details = "Without a range it starts at the first GPU activity and stops after a few hundred "
               "events. Events are listed whole; `observed_ns` and `busy_ns` are cut at the range, "
               "summed over devices and unaffected by the filters. A gap or a depth is left out "
               "where a recording did not observe all of the time that it depends on.",
    .takes = TAKES_SCOPE | TAKES_KERNEL | TAKES_PAGE,
    .default_limit = 30,
    .parameters = (const struct parameter[]){{.name = "show",
                                              .description = "GPU activities, host spans or both.",
                                              .choices = sides,
                                              .fallback = "gpu"},
                                             {.name = "min_duration_us",
                                              .description = "Leave out shorter events.",
                                              .type = PARAMETER_NUMBER,
                                              .maximum = 1e12},
                                             {0}},
    .run = run,
};
