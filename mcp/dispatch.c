#include "mcp/dispatch.h"

#include "mcp/json.h"
#include "mcp/method.h"
#include "util/array.h"

#define HTTP_BAD_REQUEST 400
#define HTTP_NOT_FOUND 404
#define LARGEST_BATCH 100
/* Lists and documents change only with the binary. */
#define CACHE_MS (10 * 60 * 1000)

enum {
    HANDSHAKE_ERA = 1 << 0,
    MODERN_ERA = 1 << 1,
    BOTH_ERAS = HANDSHAKE_ERA | MODERN_ERA,
    CACHEABLE = 1 << 2,
    LISTING = CACHEABLE | 1 << 3, /* always whole, so no cursor is valid */
};

static const struct method {
    const char *name;
    json_t *(*run)(struct request *request);
    unsigned traits;
    const char *subject; /* the parameter that Mcp-Name repeats */
} methods[] = {
    {"initialize", method_initialize, HANDSHAKE_ERA, NULL},
    {"ping", method_ping, HANDSHAKE_ERA, NULL},
    {"server/discover", method_discover, MODERN_ERA | CACHEABLE, NULL},
    {"tools/list", method_list_tools, BOTH_ERAS | LISTING, NULL},
    {"tools/call", method_call_tool, BOTH_ERAS, "name"},
    {"resources/list", method_list_resources, BOTH_ERAS | LISTING, NULL},
    {"resources/templates/list", method_list_resource_templates, BOTH_ERAS | LISTING, NULL},
    {"resources/read", method_read_resource, BOTH_ERAS | CACHEABLE, "uri"},
    {"prompts/list", method_list_prompts, BOTH_ERAS | LISTING, NULL},
    {"prompts/get", method_get_prompt, BOTH_ERAS, "name"},
    {"completion/complete", method_complete, BOTH_ERAS, NULL},
};

static bool method_is(const json_t *message, const char *name)
{
    const char *method = json_member_string(message, "method");

    return method && strcmp(method, name) == 0;
}

static const struct method *method_find(const json_t *message)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (method_is(message, methods[i].name))
            return &methods[i];
    return NULL;
}

static json_t *meta_of(const json_t *message)
{
    return json_object_get(json_object_get(message, "params"), "_meta");
}

bool dispatch_is_slow(const json_t *message)
{
    for (size_t i = 0; i < json_array_size(message); i++)
        if (method_is(json_array_get(message, i), "tools/call"))
            return true;
    return method_is(message, "tools/call");
}

bool dispatch_is_modern(const struct exchange *exchange, const json_t *message)
{
    const char *header = exchange->headers ? exchange->headers->version : NULL;

    return json_object_get(meta_of(message), META_PREFIX "protocolVersion") ||
           revision_parse(header) > REVISION_LAST_HANDSHAKE ||
           method_is(message, "server/discover");
}

json_t *dispatch_progress_token(const json_t *message)
{
    json_t *token = json_object_get(meta_of(message), "progressToken");

    return json_is_string(token) || json_is_integer(token) ? token : NULL;
}

json_t *request_fail(struct request *request, enum rpc_code code, json_t *message, json_t *data)
{
    request->failure = rpc_error(rpc_id(request->message), request->revision, code, message, data);
    return NULL;
}

const char *request_title(const struct request *request, const char *title)
{
    return request->revision >= REVISION_2025_06_18 ? title : NULL;
}

/* The checks below return false after recording why the request is refused. */
static bool refuse(struct request *request, enum rpc_code code, const char *message)
{
    request->exchange->refusal = HTTP_BAD_REQUEST;
    return request_fail(request, code, json_string(message), NULL) != NULL;
}

static bool refuse_version(struct request *request, const char *requested)
{
    request->exchange->refusal = HTTP_BAD_REQUEST;
    return request_fail(request, RPC_UNSUPPORTED_VERSION,
                        json_string("Unsupported protocol version. Revisions before 2026-07-28 "
                                    "begin with initialize."),
                        json_pack("{s:o, s:o}", "supported", revision_list(), "requested",
                                  json_repaired("%s", requested))) != NULL;
}

static bool envelope_check(struct request *request)
{
    const json_t *message = request->message;
    const char *version = json_member_string(message, "jsonrpc");

    if (!version || strcmp(version, "2.0") != 0 || !json_member_string(message, "method"))
        return refuse(request, RPC_INVALID_REQUEST,
                      "A request is an object with \"jsonrpc\": \"2.0\" and a method.");
    if (json_object_get(message, "id") && !rpc_id(message))
        return refuse(request, RPC_INVALID_REQUEST, "An id is a string or an integer.");
    if (rpc_id(message) && request->params && !json_is_object(request->params) &&
        !json_is_null(request->params))
        return refuse(request, RPC_INVALID_PARAMS, "params must be an object.");
    return true;
}

static bool header_equals(const char *header, const char *value)
{
    return header && value && strcmp(header, value) == 0;
}

static bool modern_check(struct request *request, const struct method *method)
{
    const struct mirrored_headers *headers = request->exchange->headers;
    const json_t *meta = meta_of(request->message);
    const char *version = json_member_string(meta, META_PREFIX "protocolVersion");
    const char *subject =
        method && method->subject ? json_member_string(request->params, method->subject) : NULL;

    if (!version || !json_is_object(json_object_get(meta, META_PREFIX "clientCapabilities")))
        return refuse(request, RPC_INVALID_PARAMS,
                      "params._meta needs " META_PREFIX "protocolVersion and " META_PREFIX
                      "clientCapabilities.");
    if (headers && !header_equals(headers->version, version))
        return refuse(request, RPC_HEADER_MISMATCH,
                      "The MCP-Protocol-Version header must equal the version in params._meta.");
    if (headers && !header_equals(headers->method, json_member_string(request->message, "method")))
        return refuse(request, RPC_HEADER_MISMATCH, "The Mcp-Method header must equal the method.");
    if (headers && subject && !header_equals(headers->name, subject))
        return refuse(request, RPC_HEADER_MISMATCH,
                      "The Mcp-Name header must equal params.name or params.uri.");
    return revision_parse(version) > REVISION_LAST_HANDSHAKE || refuse_version(request, version);
}

static bool handshake_era_check(struct request *request)
{
    const struct mirrored_headers *headers = request->exchange->headers;

    /* `initialize` negotiates in its body, whatever a newer client puts in the header. */
    return !headers || !headers->version || revision_parse(headers->version) != REVISION_UNKNOWN ||
           method_is(request->message, "initialize") || refuse_version(request, headers->version);
}

/* The method to run. NULL for a notification, or with request->failure set. */
static const struct method *request_screen(struct request *request)
{
    const struct method *method = method_find(request->message);
    bool modern = dispatch_is_modern(request->exchange, request->message);

    request->params = json_object_get(request->message, "params");
    request->revision = modern ? REVISION_NEWEST : request->exchange->revision;
    if (!envelope_check(request) || !rpc_id(request->message) ||
        !(modern ? modern_check(request, method) : handshake_era_check(request)))
        return NULL;
    if (method && method->traits & (modern ? MODERN_ERA : HANDSHAKE_ERA))
        return method;
    if (modern)
        request->exchange->refusal = HTTP_NOT_FOUND;
    request_fail(request, RPC_METHOD_NOT_FOUND,
                 json_repaired("There is no method \"%.80s\" in revision %s.",
                               json_member_string(request->message, "method"),
                               revision_name(request->revision)),
                 NULL);
    return NULL;
}

json_t *dispatch_screen(struct exchange *exchange)
{
    struct request request = {.exchange = exchange, .message = exchange->message};

    request_screen(&request);
    return request.failure;
}

static void result_modernise(json_t *result, const struct method *method)
{
    json_object_set_new(result, "resultType", json_string("complete"));
    json_object_set_new(
        result, "_meta",
        json_pack("{s:o}", META_PREFIX "serverInfo", server_identity(REVISION_NEWEST)));
    if (method->traits & CACHEABLE) {
        json_object_set_new(result, "ttlMs", json_integer(CACHE_MS));
        json_object_set_new(result, "cacheScope", json_string("public"));
    }
}

static json_t *method_answer(const struct method *method, struct request *request)
{
    json_t *result;

    if ((method->traits & LISTING) == LISTING && json_member_string(request->params, "cursor"))
        result = request_fail(request, RPC_INVALID_PARAMS,
                              json_string("Unknown cursor: the list has one page."), NULL);
    else
        result = method->run(request);
    if (!result && !request->failure)
        request_fail(request, RPC_INTERNAL_ERROR, json_string("Out of memory."), NULL);
    if (!result)
        return request->failure;
    if (!revision_has_handshake(request->revision))
        result_modernise(result, method);
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", rpc_id(request->message), "result",
                     result);
}

static json_t *message_answer(struct server *server, struct exchange *exchange,
                              const json_t *message)
{
    struct request request = {.server = server, .exchange = exchange, .message = message};
    const struct method *method;
    json_t *response;

    /* The server asks nothing, so a response from the client answers nothing. */
    if (!json_object_get(message, "method") && !dispatch_is_modern(exchange, message) &&
        (json_object_get(message, "result") || json_object_get(message, "error")))
        return NULL;
    method = request_screen(&request);
    if (!method) {
        if (!request.failure && method_is(message, "notifications/cancelled"))
            server_cancel(server, exchange->client, json_object_get(request.params, "requestId"));
        return request.failure;
    }
    response = method_answer(method, &request);
    if (dispatch_is_slow(message) && server_cancelled(server, exchange, rpc_id(message))) {
        json_decref(response);
        return NULL;
    }
    return response;
}

static json_t *batch_answer(struct server *server, struct exchange *exchange)
{
    size_t count = json_array_size(exchange->message);
    json_t *responses = NULL;

    if (exchange->revision != REVISION_2025_03_26 || count == 0 || count > LARGEST_BATCH) {
        exchange->refusal = HTTP_BAD_REQUEST;
        return rpc_error(
            NULL, exchange->revision, RPC_INVALID_REQUEST,
            json_sprintf("A batch needs revision 2025-03-26 and 1 to %d messages.", LARGEST_BATCH),
            NULL);
    }
    for (size_t i = 0; i < count; i++) {
        json_t *response = message_answer(server, exchange, json_array_get(exchange->message, i));

        if (response && !responses)
            responses = json_array();
        json_array_append_new(responses, response);
    }
    exchange->refusal = 0;
    return responses;
}

json_t *dispatch_answer(struct server *server, struct exchange *exchange)
{
    if (json_is_array(exchange->message))
        return batch_answer(server, exchange);
    return message_answer(server, exchange, exchange->message);
}
