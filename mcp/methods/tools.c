/* tools/list and tools/call, with progress and cancellation. */
#include <stdlib.h>

#include "mcp/dispatch.h"
#include "mcp/json.h"
#include "mcp/method.h"
#include "mcp/tool.h"
#include "util/clock.h"

#define CANCEL_CHECK_INTERVAL (10 * MILLISECOND)
#define PROGRESS_INTERVAL (100 * MILLISECOND)

struct watch {
    struct request *request;
    int64_t checked_ns, reported_ns;
    uint64_t reported;
    bool stopped;
};

static json_t *tool_definition(const struct request *request, const struct tool *tool)
{
    struct parameter *parameters = tool_parameters(tool);
    json_t *schema = parameters ? parameters_schema(parameters) : NULL, *annotations = NULL;

    free(parameters);
    if (request->revision >= REVISION_2025_03_26)
        annotations =
            json_pack("{s:b, s:b, s:b, s:b}", "readOnlyHint", !tool->writes, "destructiveHint",
                      false, "idempotentHint", true, "openWorldHint", false);
    return json_pack("{s:s, s:s*, s:s, s:o, s:o*}", "name", tool->name, "title",
                     request_title(request, tool->title), "description", tool->description,
                     "inputSchema", schema, "annotations", annotations);
}

json_t *method_list_tools(struct request *request)
{
    json_t *list = json_array();

    for (size_t i = 0; tools[i]; i++)
        json_array_append_new(list, tool_definition(request, tools[i]));
    return json_pack("{s:o}", "tools", list);
}

static void progress_notify(struct request *request, uint64_t done, uint64_t total)
{
    json_t *token = dispatch_progress_token(request->message), *notification;

    if (!token || !request->exchange->notify)
        return;
    notification = json_pack("{s:s, s:s, s:{s:O, s:I, s:o*}}", "jsonrpc", "2.0", "method",
                             "notifications/progress", "params", "progressToken", token, "progress",
                             (json_int_t)done, "total",
                             total >= done ? json_integer((json_int_t)total) : NULL);
    if (notification)
        request->exchange->notify(request->exchange, notification);
    json_decref(notification);
}

static bool watch_report(void *context, uint64_t done, uint64_t total)
{
    struct watch *watch = context;
    struct request *request = watch->request;
    int64_t now = clock_monotonic();

    if (!watch->stopped && now - watch->checked_ns >= CANCEL_CHECK_INTERVAL) {
        watch->checked_ns = now;
        watch->stopped =
            server_cancelled(request->server, request->exchange, rpc_id(request->message)) ||
            server_stopping(request->server);
    }
    if (!watch->stopped && done > watch->reported &&
        (now - watch->reported_ns >= PROGRESS_INTERVAL || done == total)) {
        watch->reported_ns = now;
        watch->reported = done;
        progress_notify(request, done, total);
    }
    return !watch->stopped;
}

/* Clients show either the text or the structure, so each is whole. It takes `result`. */
static json_t *success_wrap(const struct request *request, json_t *result)
{
    struct text text = {0};
    json_t *reply;

    json_append(&text, result);
    reply = json_pack("{s:[{s:s, s:s}], s:O*, s:b}", "content", "type", "text", "text",
                      text.failed ? NULL : text_string(&text), "structuredContent",
                      request->revision >= REVISION_2025_06_18 ? result : NULL, "isError", false);
    text_free(&text);
    json_decref(result);
    return reply;
}

static json_t *tool_answer(struct request *request, const struct tool *tool,
                           const json_t *arguments)
{
    const struct server_options *options = server_options(request->server);
    struct watch watch = {.request = request};
    struct tool_context context = {.store_folder = options->store_folder,
                                   .import_folders = options->import_folders,
                                   .progress = &(struct progress){watch_report, &watch}};
    struct error error = {0};
    json_t *result = tool_invoke(tool, arguments, &context, &error);

    if (result)
        result = success_wrap(request, result);
    else
        result =
            json_pack("{s:[{s:s, s:o}], s:b}", "content", "type", "text", "text",
                      json_repaired("%s: %s", tool->name, error_message(&error)), "isError", true);
    error_clear(&error);
    return result;
}

static json_t *unknown_tool_fail(struct request *request, const char *name)
{
    struct text known = {0};
    json_t *message;

    for (size_t i = 0; tools[i]; i++)
        text_printf(&known, "%s%s", i ? ", " : "", tools[i]->name);
    message = json_repaired("There is no tool \"%.80s\". The tools are %s.", name ? name : "",
                            text_string(&known));
    text_free(&known);
    return request_fail(request, RPC_INVALID_PARAMS, message, NULL);
}

json_t *method_call_tool(struct request *request)
{
    const char *name = json_member_string(request->params, "name");
    const json_t *arguments = json_object_get(request->params, "arguments");
    const struct tool *tool = name ? tool_find(name) : NULL;
    json_t *result;

    if (!tool)
        return unknown_tool_fail(request, name);
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return request_fail(request, RPC_INVALID_PARAMS,
                            json_string("params.arguments must be an object."), NULL);
    if (!server_take_turn(request->server, request->exchange, rpc_id(request->message)))
        return request_fail(request, RPC_INTERNAL_ERROR, json_string("Cancelled."), NULL);
    result = tool_answer(request, tool, arguments);
    server_end_turn(request->server);
    return result;
}
