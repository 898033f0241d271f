/* Streamable HTTP, at /mcp. */
#pragma once

#include "mcp/server.h"
#include "util/error.h"

struct http_options {
    const char *address;      /* "HOST:PORT", or "PORT" for loopback; port 0 picks one */
    const char *token;        /* may be NULL on loopback alone */
    const char *const *hosts; /* these two are as in struct http_guard */
    const char *const *origins;
};

struct http;

/* Serves on threads of its own. The server and the options must outlast it. */
struct http *http_start(struct server *server, const struct http_options *options,
                        struct error *error);
const char *http_url(const struct http *http);
/* Interrupts running requests and frees it. Accepts NULL. */
void http_stop(struct http *http);
