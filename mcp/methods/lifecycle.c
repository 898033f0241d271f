/* How a client learns what this server is: by handshake, or by asking. */
#include "mcp/json.h"
#include "mcp/method.h"

#include "mcp/methods/instructions.md.h"

json_t *server_identity(enum revision revision)
{
    return json_pack("{s:s, s:s*, s:s}", "name", "stallscope", "title",
                     revision >= REVISION_2025_06_18 ? "stallscope GPU profiler" : NULL, "version",
                     STALLSCOPE_VERSION);
}

static json_t *capabilities(enum revision revision)
{
    return json_pack("{s:{}, s:{}, s:{}, s:o*}", "tools", "resources", "prompts", "completions",
                     revision >= REVISION_2025_03_26 ? json_object() : NULL);
}

json_t *method_initialize(struct request *request)
{
    const char *wanted = json_member_string(request->params, "protocolVersion");
    enum revision revision = revision_parse(wanted);

    if (json_is_array(request->exchange->message))
        return request_fail(request, RPC_INVALID_REQUEST,
                            json_string("initialize cannot be part of a batch."), NULL);
    if (!wanted)
        return request_fail(request, RPC_INVALID_PARAMS,
                            json_string("initialize needs params.protocolVersion."), NULL);
    if (!revision_has_handshake(revision))
        revision = REVISION_LAST_HANDSHAKE;
    request->exchange->revision = revision;
    return json_pack("{s:s, s:o, s:o, s:s}", "protocolVersion", revision_name(revision),
                     "capabilities", capabilities(revision), "serverInfo",
                     server_identity(revision), "instructions", instructions_md);
}

json_t *method_discover(struct request *request)
{
    return json_pack("{s:o, s:o, s:s}", "supportedVersions", revision_list(), "capabilities",
                     capabilities(request->revision), "instructions", instructions_md);
}

json_t *method_ping(struct request *request)
{
    (void)request;
    return json_object();
}
