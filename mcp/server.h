/*
 * The MCP server apart from any transport. A transport wraps each message in an exchange:
 *
 *     server_admit        from here on the exchange can be cancelled
 *     dispatch_answer     on any thread
 *     server_release
 */
#pragma once

#include <pthread.h>

#include "mcp/protocol.h"

struct server_options {
    const char *store_folder;
    const char *const *import_folders; /* as in struct tool_context */
};

/* What Streamable HTTP repeats of a request's body. Each is NULL if its header is absent. */
struct mirrored_headers {
    const char *version, *method, *name;
};

struct exchange {
    json_t *message;        /* one message, or a batch */
    enum revision revision; /* agreed earlier; `initialize` changes it */
    const char *client;     /* ids hold within one client; NULL if no message can cancel this */
    const struct mirrored_headers *headers; /* NULL on stdio */
    /* Sends a notification about the request. NULL if the transport cannot. */
    void (*notify)(struct exchange *exchange, const json_t *notification);
    /* Whether the client has gone in a way that cancels the request. May be NULL. */
    bool (*abandoned)(struct exchange *exchange);

    int refusal; /* set with a response that HTTP reports as a 4xx status */

    /* The server's own. */
    json_t *cancelled_ids;
    struct exchange *next;
};

struct server;

/* The options must outlast the server. NULL when out of memory. */
struct server *server_create(const struct server_options *options);
/* Gives admitted exchanges `grace_ns` to end, interrupts the rest, and waits for their release. */
void server_drain(struct server *server, int64_t grace_ns);
/* Asks running and later tool calls to stop early. */
void server_interrupt(struct server *server);
void server_free(struct server *server);
const struct server_options *server_options(const struct server *server);

/* Waits while too many exchanges are admitted. */
void server_admit(struct server *server, struct exchange *exchange);
void server_release(struct server *server, struct exchange *exchange);
/* Runs `work` on a detached thread, which must end by releasing its exchange. False if it can't. */
bool server_spawn(void *(*work)(void *argument), void *argument);

/* Marks a client's request as cancelled, if it is running. */
void server_cancel(struct server *server, const char *client, json_t *id);
/* Whether the client no longer wants an answer to this request. */
bool server_cancelled(struct server *server, struct exchange *exchange, const json_t *id);
/* Whether the server was interrupted. */
bool server_stopping(struct server *server);

/* Only so many tools run at once. False if the request was cancelled while it waited its turn. */
bool server_take_turn(struct server *server, struct exchange *exchange, const json_t *id);
void server_end_turn(struct server *server);
