#include "mcp/tool.h"

#include <math.h>
#include <unistd.h>

#include "mcp/evidence.h"
#include "mcp/import.h"
#include "queries/query.h"
#include "store/profile.h"

#define LARGEST_LIMIT 1000
#define LATEST_MS 9e12 /* its nanoseconds fit in 64 bits */

static const struct shared_parameter {
    unsigned taken_by;
    struct parameter parameter;
} shared[] = {
    {TAKES_PROFILE,
     {.name = "profile",
      .description = "A name from list_profiles.",
      .required = true,
      .positional = true,
      .names_profile = true}},
    {TAKES_DEVICE, {.name = "device", .description = "Only this GPU.", .type = PARAMETER_INTEGER}},
    {TAKES_DEVICE, {.name = "rank", .description = "Only this rank.", .type = PARAMETER_INTEGER}},
    {TAKES_RANGE,
     {.name = "start_ms",
      .description = "From this time, in ms since the profile's start.",
      .type = PARAMETER_NUMBER}},
    {TAKES_RANGE, {.name = "end_ms", .description = "Until this time.", .type = PARAMETER_NUMBER}},
    {TAKES_STEP,
     {.name = "step",
      .description = "Only this step, as step_breakdown numbers it.",
      .type = PARAMETER_INTEGER}},
    {TAKES_KERNEL,
     {.name = "kernel", .description = "Only this kernel: a kernel_id, or part of a name."}},
    {TAKES_LIMIT,
     {.name = "limit",
      .description = "The most rows to return.",
      .type = PARAMETER_INTEGER,
      .minimum = 1,
      .maximum = LARGEST_LIMIT}},
    {TAKES_CURSOR, {.name = "cursor", .description = "The previous page's next_cursor."}},
};

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; tools[i]; i++)
        if (names_match(tools[i]->name, name))
            return tools[i];
    return NULL;
}

static struct parameter *shared_copy(struct parameter *next, const struct tool *tool, unsigned mask,
                                     const char *default_limit)
{
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (!(tool->takes & mask & shared[i].taken_by))
            continue;
        *next = shared[i].parameter;
        if (shared[i].taken_by == TAKES_LIMIT)
            next->fallback = default_limit;
        next++;
    }
    return next;
}

struct parameter *tool_parameters(const struct tool *tool)
{
    size_t own = 0;
    struct parameter *list, *next;
    char *default_limit;

    while (tool->parameters && tool->parameters[own].name)
        own++;
    /* After the last entry comes one more, whose bytes hold the default limit as text. */
    list = calloc(COUNT_OF(shared) + own + 2, sizeof(*list));
    if (!list)
        return NULL;
    default_limit = (char *)&list[COUNT_OF(shared) + own + 1];
    snprintf(default_limit, sizeof(*list), "%d",
             tool->default_limit ? tool->default_limit : (int)SCOPE_ALL.limit);
    next = shared_copy(list, tool, TAKES_PROFILE, NULL);
    for (size_t i = 0; i < own; i++)
        *next++ = tool->parameters[i];
    shared_copy(next, tool, ~(unsigned)TAKES_PROFILE, default_limit);
    return list;
}

static int argument_fail(const struct tool_call *call, const char *name, const char *problem,
                         const char *other, struct error *error)
{
    enum spelling spelling = call->context->command_line ? SPELLING_FLAG : SPELLING_ARGUMENT;
    struct text message = {0};

    name_append(&message, name, spelling);
    text_printf(&message, " %s", problem);
    if (other)
        name_append(&message, other, spelling);
    error_record(error, ERROR_INVALID, "%s.", text_string(&message));
    text_free(&message);
    return -1;
}

static int time_read(const struct tool_call *call, const char *name, int64_t *ns,
                     struct error *error)
{
    double ms = argument_number(call->arguments, name);

    if (fabs(ms) > LATEST_MS)
        return argument_fail(call, name, "is too large: it counts ms from the profile's start",
                             NULL, error);
    if (argument_given(call->arguments, name))
        *ns = llround(ms * 1e6);
    return 0;
}

int tool_read_range(const struct tool_call *call, const char *start, const char *end,
                    struct scope *scope, struct error *error)
{
    if (time_read(call, start, &scope->start_ns, error) < 0 ||
        time_read(call, end, &scope->end_ns, error) < 0)
        return -1;
    return scope->start_ns < scope->end_ns
               ? 0
               : argument_fail(call, end, "must be greater than ", start, error);
}

static int selector_read(const struct tool_call *call, const char *name, int64_t *value,
                         struct error *error)
{
    if (!argument_given(call->arguments, name))
        return 0;
    *value = argument_integer(call->arguments, name);
    return *value >= 0 ? 0
                       : argument_fail(call, name, "cannot be negative: leave it out to take all",
                                       NULL, error);
}

static int scope_read(const struct tool_call *call, struct scope *scope, struct error *error)
{
    scope->kernel = argument_string(call->arguments, "kernel");
    scope->step_name = argument_string(call->arguments, "step_name");
    scope->cursor = argument_string(call->arguments, "cursor");
    if (argument_given(call->arguments, "limit"))
        scope->limit = argument_integer(call->arguments, "limit");
    if (selector_read(call, "device", &scope->device, error) < 0 ||
        selector_read(call, "rank", &scope->rank, error) < 0 ||
        selector_read(call, "step", &scope->step, error) < 0)
        return -1;
    return tool_read_range(call, "start_ms", "end_ms", scope, error);
}

struct profile *tool_open_profile(const struct tool_call *call, const char *name,
                                  struct error *error)
{
    struct profile *profile = profile_open(call->store, name, error);
    struct import_result imported = {0};

    if (profile ||
        (error_kind_of(error) != ERROR_NOT_FOUND && error_kind_of(error) != ERROR_INVALID))
        return profile;
    if (!call->context->command_line) {
        if (strpbrk(name, "/."))
            error_wrap(error, "if this is a file, call import_trace and pass the name it returns");
        return NULL;
    }
    if (!strpbrk(name, "/*") && access(name, F_OK) != 0)
        return NULL;
    error_clear(error);
    if (tool_import(call, name, NULL, &imported, error) == 0)
        profile = profile_open(call->store, imported.name, error);
    import_result_free(&imported);
    return profile;
}

static json_t *call_run(const struct tool *tool, struct tool_call *call, struct error *error)
{
    json_t *result;

    if (tool->takes & TAKES_PROFILE &&
        !(call->profile =
              tool_open_profile(call, argument_string(call->arguments, "profile"), error)))
        return NULL;
    result = tool->run(call, error);
    if (!result && error_kind_of(error) == ERROR_NONE)
        error_no_memory(error);
    if (result && !json_object_get(result, "caveats"))
        json_object_set_new(result, "caveats", json_array());
    if (result && !tool->no_evidence)
        evidence_record(store_folder(call->store), tool->name, result);
    return result;
}

json_t *tool_invoke(const struct tool *tool, const json_t *arguments,
                    const struct tool_context *context, struct error *error)
{
    struct parameter *parameters = tool_parameters(tool);
    struct scope scope = SCOPE_ALL;
    struct tool_call call = {.context = context, .scope = &scope};
    json_t *checked = NULL, *result = NULL;

    if (!parameters)
        error_no_memory(error);
    else
        call.arguments = checked =
            parameters_check(parameters, arguments,
                             context->command_line ? SPELLING_FLAG : SPELLING_ARGUMENT, error);
    if (checked && scope_read(&call, &scope, error) == 0 &&
        (call.store = store_open(context->store_folder, error)))
        result = call_run(tool, &call, error);
    profile_close(call.profile);
    store_close(call.store);
    json_decref(checked);
    free(parameters);
    return result;
}
