#include "mcp/transport/http_exchange.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "mcp/dispatch.h"
#include "mcp/json.h"
#include "mcp/transport/line.h"
#include "util/arena.h"

/*
 * The server keeps no sessions. The id that `initialize` returns is "REVISION.RANDOM": it reminds
 * the server of the revision, and keeps one client's cancellations from another's requests.
 */
#define SESSION_HEADER "Mcp-Session-Id"

struct http_exchange {
    struct exchange exchange; /* first, so that a pointer to it is one to this */
    struct server *server;
    struct mirrored_headers headers;
    struct arena strings; /* copies of headers: a stream's worker may outlast the connection */
    int line;             /* the client's socket, or the pipe that feeds its event stream */
};

const char *http_header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result response_queue(struct MHD_Connection *connection, unsigned status,
                                      struct MHD_Response *response)
{
    enum MHD_Result result;

    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"stallscope\"");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "POST");
    result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* It takes `message`; NULL makes an empty body. */
static struct MHD_Response *response_make(json_t *message)
{
    struct MHD_Response *response = NULL;
    struct text body = {0};

    if (message)
        json_append(&body, message);
    if (!body.failed)
        response = MHD_create_response_from_buffer(body.size, body.bytes, MHD_RESPMEM_MUST_COPY);
    if (response && message)
        MHD_add_response_header(response, "Content-Type", "application/json");
    text_free(&body);
    json_decref(message);
    return response;
}

enum MHD_Result http_refuse(struct MHD_Connection *connection, unsigned status, const char *message)
{
    return response_queue(connection, status,
                          response_make(rpc_error(NULL, REVISION_UNKNOWN, RPC_INVALID_REQUEST,
                                                  json_string(message), NULL)));
}

/* Without the blanks around it. NULL if it is absent. */
static char *header_copy(struct http_exchange *own, struct MHD_Connection *connection,
                         const char *name)
{
    const char *value = http_header(connection, name);
    size_t size;

    if (!value)
        return NULL;
    value += strspn(value, " \t");
    for (size = strlen(value); size && strchr(" \t", value[size - 1]);)
        size--;
    return arena_copy(&own->strings, value, size);
}

/* Decodes "=?base64?...?=" in place, and leaves any other value. NULL if it is malformed. */
static char *header_decode(char *value)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    static const char opening[] = "=?base64?";
    unsigned bits = 0, held = 0;
    const char *next;
    char *out = value;

    if (!value || !text_starts_with(value, opening) || !text_ends_with(value, "?="))
        return value;
    for (next = value + strlen(opening); *next && strchr(digits, *next); next++) {
        bits = (bits << 6 | (unsigned)(strchr(digits, *next) - digits)) & 0xffff;
        held += 6;
        if (held >= 8 && !(*out++ = (char)(bits >> (held -= 8))))
            return NULL;
    }
    *out = '\0';
    return strcmp(next + strspn(next, "="), "?=") == 0 ? value : NULL;
}

static enum revision revision_agreed(struct http_exchange *own, const char *session)
{
    enum revision revision = revision_parse(own->headers.version);

    if (!revision_has_handshake(revision) && revision != REVISION_UNKNOWN)
        return revision;
    if (revision == REVISION_UNKNOWN && session)
        revision = revision_parse(arena_copy(&own->strings, session, strcspn(session, ".")));
    /* The first revision with this transport had no version header. */
    return revision_has_handshake(revision) ? revision : REVISION_2025_03_26;
}

static bool exchange_abandoned(struct exchange *exchange)
{
    return line_is_closed(((struct http_exchange *)exchange)->line);
}

static void exchange_prepare(struct http_exchange *own, struct MHD_Connection *connection)
{
    const char *session = header_copy(own, connection, SESSION_HEADER);

    own->headers.version = header_copy(own, connection, "MCP-Protocol-Version");
    own->headers.method = header_copy(own, connection, "Mcp-Method");
    own->headers.name = header_decode(header_copy(own, connection, "Mcp-Name"));
    own->line = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    own->exchange.headers = &own->headers;
    own->exchange.revision = revision_agreed(own, session);
    own->exchange.client = session ? session : "";
    /* Without a handshake there is no client to tell ids apart by: disconnecting cancels. */
    if (dispatch_is_modern(&own->exchange, own->exchange.message)) {
        own->exchange.client = NULL;
        own->exchange.abandoned = exchange_abandoned;
    }
}

static void exchange_free(struct http_exchange *own)
{
    json_decref(own->exchange.message);
    arena_free(&own->strings);
    free(own);
}

static void event_send(struct exchange *exchange, const json_t *message)
{
    line_write(((struct http_exchange *)exchange)->line, "event: message\ndata: ", message, "\n\n");
}

static void *stream_work(void *argument)
{
    struct http_exchange *own = argument;
    json_t *response = dispatch_answer(own->server, &own->exchange);

    if (response)
        event_send(&own->exchange, response);
    json_decref(response);
    close(own->line);
    server_release(own->server, &own->exchange);
    exchange_free(own);
    return NULL;
}

/* Hands the exchange to a worker, whose events the response relays. NULL if it could not. */
static struct MHD_Response *stream_start(struct http_exchange *own)
{
    struct MHD_Response *response;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    response = MHD_create_response_from_pipe(ends[0]);
    if (response) {
        MHD_add_response_header(response, "Content-Type", "text/event-stream");
        MHD_add_response_header(response, "X-Accel-Buffering", "no");
        own->line = ends[1];
        own->exchange.notify = event_send;
        server_admit(own->server, &own->exchange);
        if (server_spawn(stream_work, own))
            return response;
        server_release(own->server, &own->exchange);
        MHD_destroy_response(response);
    } else {
        close(ends[0]);
    }
    close(ends[1]);
    return NULL;
}

static bool stream_wanted(struct MHD_Connection *connection, const json_t *message)
{
    const char *accepted = http_header(connection, "Accept");

    return dispatch_is_slow(message) && rpc_id(message) && dispatch_progress_token(message) &&
           accepted && strcasestr(accepted, "text/event-stream");
}

static void session_offer(struct MHD_Response *response, enum revision revision)
{
    uint64_t random[2];
    char *id = NULL;

    if (getrandom(random, sizeof(random), 0) == sizeof(random))
        id = text_format("%s.%016" PRIx64 "%016" PRIx64, revision_name(revision), random[0],
                         random[1]);
    if (id)
        MHD_add_response_header(response, SESSION_HEADER, id);
    free(id);
}

/* It takes `answer`, which is NULL if none is due. */
static enum MHD_Result exchange_respond(struct http_exchange *own,
                                        struct MHD_Connection *connection, json_t *answer)
{
    bool initialized = json_object_get(json_object_get(answer, "result"), "protocolVersion");
    unsigned status = own->exchange.refusal ? (unsigned)own->exchange.refusal
                      : answer              ? MHD_HTTP_OK
                                            : MHD_HTTP_ACCEPTED;
    struct MHD_Response *response = response_make(answer);

    if (response && initialized)
        session_offer(response, own->exchange.revision);
    exchange_free(own);
    return response_queue(connection, status, response);
}

enum MHD_Result http_answer(struct server *server, struct MHD_Connection *connection,
                            const struct text *body)
{
    struct http_exchange *own = calloc(1, sizeof(*own));
    struct MHD_Response *stream;
    json_error_t problem;
    json_t *answer;

    if (!own)
        return MHD_NO;
    own->server = server;
    own->exchange.message = rpc_parse(text_string(body), body->size, &problem);
    exchange_prepare(own, connection);
    if (!own->exchange.message) {
        own->exchange.refusal = MHD_HTTP_BAD_REQUEST;
        answer = rpc_error(NULL, own->exchange.revision, RPC_PARSE_ERROR,
                           json_repaired("The body is not JSON: %s", problem.text), NULL);
    } else if (!dispatch_is_slow(own->exchange.message)) {
        answer = dispatch_answer(server, &own->exchange);
    } else if (!stream_wanted(connection, own->exchange.message)) {
        server_admit(server, &own->exchange);
        answer = dispatch_answer(server, &own->exchange);
        server_release(server, &own->exchange);
    } else if (!(answer = dispatch_screen(&own->exchange))) {
        if ((stream = stream_start(own)))
            return response_queue(connection, MHD_HTTP_OK, stream);
        exchange_free(own);
        return http_refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The server is out of room.");
    }
    return exchange_respond(own, connection, answer);
}
