/* JSON-RPC in, JSON-RPC out: checks a message's envelope and calls its method. */
#pragma once

#include "mcp/server.h"

/* The response, or NULL if none is due: to a notification, or to a cancelled request. */
json_t *dispatch_answer(struct server *server, struct exchange *exchange);
/* The error response if one request's envelope or headers are wrong, else NULL. It runs nothing. */
json_t *dispatch_screen(struct exchange *exchange);

/* Whether the message calls a tool, so that answering may take long. */
bool dispatch_is_slow(const json_t *message);
/* Whether the message is in the era without a handshake. */
bool dispatch_is_modern(const struct exchange *exchange, const json_t *message);
/* The token with which a request asks for progress, or NULL. */
json_t *dispatch_progress_token(const json_t *message);
