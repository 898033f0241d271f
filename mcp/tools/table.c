#include "mcp/tool.h"

/* clang-format off */
#define EACH_TOOL(TOOL) \
    TOOL(list_profiles) \
    TOOL(import_trace) \
    TOOL(triage) \
    TOOL(gpu_busy_verdict) \
    TOOL(idle_gaps) \
    TOOL(step_breakdown) \
    TOOL(top_kernels) \
    TOOL(top_stalls) \
    TOOL(kernel_attribution) \
    TOOL(memory_transfers) \
    TOOL(communication) \
    TOOL(timeline) \
    TOOL(compare_profiles) \
    TOOL(query_sql) \
    TOOL(verify_answer) \
    /* one TOOL(name) a line, above this one */
/* clang-format on */

#define DECLARE(name) extern const struct tool name##_tool;
#define LIST(name) &name##_tool,

EACH_TOOL(DECLARE)

const struct tool *const tools[] = {EACH_TOOL(LIST) NULL};
