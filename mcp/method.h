/* What the dispatcher gives an MCP method, and the methods. */
#pragma once

#include "mcp/server.h"

struct request {
    struct server *server;
    struct exchange *exchange;
    const json_t *message, *params; /* params may be NULL */
    enum revision revision;         /* leave out any field that is newer */
    json_t *failure;                /* the error response, from request_fail() */
};

/* Records an error response and returns NULL. It takes `message` and `data`, which may be NULL. */
json_t *request_fail(struct request *request, enum rpc_code code, json_t *message, json_t *data);
/* `title`, or NULL where the revision has no titles: for json_pack's "s*". */
const char *request_title(const struct request *request, const char *title);

/* Each returns its result, or NULL after request_fail(). */
json_t *method_initialize(struct request *request);
json_t *method_discover(struct request *request);
json_t *method_ping(struct request *request);
json_t *method_list_tools(struct request *request);
json_t *method_call_tool(struct request *request);
json_t *method_list_resources(struct request *request);
json_t *method_list_resource_templates(struct request *request);
json_t *method_read_resource(struct request *request);
json_t *method_list_prompts(struct request *request);
json_t *method_get_prompt(struct request *request);
json_t *method_complete(struct request *request);

/* The server's name and version. */
json_t *server_identity(enum revision revision);
