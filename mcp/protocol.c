#include "mcp/protocol.h"

#include <string.h>

static const char *const names[] = {"",           "2024-11-05", "2025-03-26",
                                    "2025-06-18", "2025-11-25", "2026-07-28"};

enum revision revision_parse(const char *name)
{
    for (enum revision each = REVISION_NEWEST; name && each > REVISION_UNKNOWN; each--)
        if (strcmp(names[each], name) == 0)
            return each;
    return REVISION_UNKNOWN;
}

const char *revision_name(enum revision revision)
{
    return names[revision];
}

json_t *revision_list(void)
{
    json_t *list = json_array();

    for (enum revision each = REVISION_NEWEST; each > REVISION_UNKNOWN; each--)
        json_array_append_new(list, json_string(names[each]));
    return list;
}

json_t *rpc_parse(const char *bytes, size_t size, json_error_t *problem)
{
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *message = json_loadb(bytes, size, flags, problem);

    /* One huge integer among the arguments deserves an answer to its request, by id. */
    if (!message && json_error_code(problem) == json_error_numeric_overflow) {
        double id;

        message = json_loadb(bytes, size, flags | JSON_DECODE_INT_AS_REAL, problem);
        id = json_real_value(json_object_get(message, "id"));
        if (json_is_real(json_object_get(message, "id")) && id > -0x1p53 && id < 0x1p53)
            json_object_set_new(message, "id", json_integer((json_int_t)id));
    }
    return message;
}

json_t *rpc_id(const json_t *message)
{
    json_t *id = json_object_get(message, "id");

    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

json_t *rpc_error(json_t *id, enum revision revision, enum rpc_code code, json_t *message,
                  json_t *data)
{
    /* Plain JSON-RPC answers an unreadable id with null; later revisions leave it out. */
    if (!id && revision_has_handshake(revision) && revision < REVISION_2025_11_25)
        id = json_null();
    return json_pack("{s:s, s:O*, s:{s:i, s:o, s:o*}}", "jsonrpc", "2.0", "id", id, "error", "code",
                     code, "message", message, "data", data);
}
