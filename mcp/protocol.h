/* The vocabulary of MCP: its revisions, and JSON-RPC's errors. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Oldest first, so that `>=` asks whether a feature exists. */
enum revision {
    REVISION_UNKNOWN,
    REVISION_2024_11_05,
    REVISION_2025_03_26, /* batches (here alone), tool annotations, completions */
    REVISION_2025_06_18, /* titles, structuredContent */
    REVISION_2025_11_25,
    REVISION_2026_07_28, /* no handshake: each request names its revision */
    REVISION_LAST_HANDSHAKE = REVISION_2025_11_25,
    REVISION_NEWEST = REVISION_2026_07_28,
};

#define META_PREFIX "io.modelcontextprotocol/"
#define LARGEST_MESSAGE (1024 * 1024)

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_RESOURCE_NOT_FOUND = -32002, /* before 2026-07-28 */
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Accepts NULL. */
enum revision revision_parse(const char *name);
const char *revision_name(enum revision revision);
/* The names of every revision, newest first. */
json_t *revision_list(void);

static inline bool revision_has_handshake(enum revision revision)
{
    return revision != REVISION_UNKNOWN && revision <= REVISION_LAST_HANDSHAKE;
}

/* NULL, with the reason in *problem, if the bytes are not JSON. */
json_t *rpc_parse(const char *bytes, size_t size, json_error_t *problem);
/* A request's id, or NULL if it has no valid one. */
json_t *rpc_id(const json_t *message);
/* An error response. It takes `message` and `data`. `id` and `data` may be NULL. */
json_t *rpc_error(json_t *id, enum revision revision, enum rpc_code code, json_t *message,
                  json_t *data);
