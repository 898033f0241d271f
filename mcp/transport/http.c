/* The listener: guards each request, collects its body and hands it to http_exchange.c. */
#include "mcp/transport/http.h"

#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "mcp/transport/http_exchange.h"
#include "mcp/transport/http_guard.h"
#include "util/array.h"

#define MOST_CONNECTIONS 128U
#define IDLE_SECONDS 120U
#define SHORTEST_TOKEN 8

struct http {
    struct server *server;
    struct MHD_Daemon *daemon;
    struct http_guard guard;
    ARRAY_OF(const char *) hosts;
    char machine[HOST_NAME_MAX + 1];
    char *host, *url;
};

struct refusal {
    unsigned status; /* 0 if there is none */
    const char *message;
};

static const struct refusal too_large = {413, "A message may have at most 1 MiB."};

static bool type_is_json(const char *type)
{
    static const char json[] = "application/json";

    return type && strncasecmp(type, json, strlen(json)) == 0 && strchr("; ", type[strlen(json)]);
}

static struct refusal request_guard(const struct http *http, struct MHD_Connection *connection,
                                    const char *path, const char *method)
{
    const char *length = http_header(connection, "Content-Length");

    if (!guard_allows_origin(&http->guard, http_header(connection, "Origin")))
        return (struct refusal){403, "This Origin is not allowed. See serve --allow-origin."};
    if (!guard_allows_host(&http->guard, http_header(connection, "Host")))
        return (struct refusal){403, "This Host is not allowed. See serve --allow-host."};
    if (!guard_allows_authorization(&http->guard, http_header(connection, "Authorization")))
        return (struct refusal){401, "Send the server's token as Authorization: Bearer TOKEN."};
    if (strcmp(path, "/mcp") != 0 && strcmp(path, "/mcp/") != 0)
        return (struct refusal){404, "The MCP endpoint is /mcp."};
    if (strcmp(method, "POST") != 0)
        return (struct refusal){405, "Send each message in a POST."};
    if (!type_is_json(http_header(connection, "Content-Type")))
        return (struct refusal){415, "Send Content-Type: application/json."};
    return length && strtoull(length, NULL, 10) > LARGEST_MESSAGE ? too_large : (struct refusal){0};
}

/* Called once with the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result request_handle(void *context, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *piece, size_t *piece_size, void **state)
{
    struct http *http = context;
    struct text *body = *state;
    struct refusal refusal;

    (void)version;
    if (!body) {
        refusal = request_guard(http, connection, path, method);
        if (refusal.status)
            return http_refuse(connection, refusal.status, refusal.message);
        *state = calloc(1, sizeof(*body));
        return *state ? MHD_YES : MHD_NO;
    }
    if (*piece_size) {
        /* No response can be sent in the middle of a body, so the excess is read and dropped. */
        body->failed |= body->size + *piece_size > LARGEST_MESSAGE;
        text_append(body, piece, *piece_size);
        *piece_size = 0;
        return MHD_YES;
    }
    if (body->failed)
        return http_refuse(connection, too_large.status, too_large.message);
    /* A connection that waits for a long import is not idle. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    return http_answer(http->server, connection, body);
}

static void request_end(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason)
{
    (void)context, (void)reason;
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, IDLE_SECONDS);
    if (*state)
        text_free(*state);
    free(*state);
    *state = NULL;
}

static struct addrinfo *address_resolve(struct http *http, const char *address, struct error *error)
{
    bool port_alone = *address && !address[strspn(address, "0123456789")];
    const char *port = address;
    struct addrinfo *found;
    int status;

    http->host = port_alone ? strdup("") : authority_split(address, &port);
    if (!http->host || !port || strtoul(port, NULL, 10) > UINT16_MAX) {
        error_record(error, ERROR_INVALID, "\"%s\" is not an address such as 127.0.0.1:8080",
                     address);
        return NULL;
    }
    status = getaddrinfo(
        *http->host && strcasecmp(http->host, "localhost") != 0 ? http->host : "127.0.0.1", port,
        &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, &found);
    if (status != 0)
        error_record(error, ERROR_INVALID, "cannot resolve %s: %s", address, gai_strerror(status));
    return status == 0 ? found : NULL;
}

static int guard_prepare(struct http *http, const struct http_options *options, const char *host,
                         struct error *error)
{
    bool loopback = host_is_loopback(host), listed = array_push(&http->hosts, http->host);

    if (!loopback && !options->token)
        return error_set(error, ERROR_INVALID,
                         "%s is not a loopback address, so clients must present a token: set "
                         "STALLSCOPE_TOKEN or pass --token-file",
                         host);
    if (options->token && strlen(options->token) < SHORTEST_TOKEN)
        return error_set(error, ERROR_INVALID, "the token must have at least %d characters",
                         SHORTEST_TOKEN);
    if (!loopback && gethostname(http->machine, HOST_NAME_MAX) == 0)
        listed &= array_push(&http->hosts, http->machine);
    for (size_t i = 0; options->hosts && options->hosts[i]; i++)
        listed &= array_push(&http->hosts, options->hosts[i]);
    if (!listed || !array_push(&http->hosts, NULL))
        return error_no_memory(error);
    http->guard =
        (struct http_guard){loopback, options->token, http->hosts.items, options->origins};
    return 0;
}

/* Returns the socket. Opening it here, not in the library, gives errors their reason. */
static int listener_open(struct http *http, const struct http_options *options,
                         struct addrinfo *address, struct error *error)
{
    bool six = address->ai_family == AF_INET6;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    int listener;

    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
    if (guard_prepare(http, options, host, error) < 0)
        return -1;
    listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return error_errno(error, "cannot open a socket");
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0 &&
        getsockname(listener, address->ai_addr, &address->ai_addrlen) == 0 &&
        getnameinfo(address->ai_addr, address->ai_addrlen, NULL, 0, port, sizeof(port),
                    NI_NUMERICSERV) == 0 &&
        (http->url = text_format(six ? "http://[%s]:%s/mcp" : "http://%s:%s/mcp", host, port)))
        return listener;
    error_errno(error, "cannot listen on %s", options->address);
    close(listener);
    return -1;
}

struct http *http_start(struct server *server, const struct http_options *options,
                        struct error *error)
{
    struct http *http = calloc(1, sizeof(*http));
    struct addrinfo *address;
    int listener = -1;

    if (!http) {
        error_no_memory(error);
        return NULL;
    }
    http->server = server;
    if ((address = address_resolve(http, options->address, error))) {
        listener = listener_open(http, options, address, error);
        freeaddrinfo(address);
    }
    if (listener >= 0) {
        http->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
            NULL, request_handle, http, MHD_OPTION_LISTEN_SOCKET, listener,
            MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
            IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, request_end, NULL, MHD_OPTION_END);
        if (http->daemon)
            return http;
        error_errno(error, "cannot start the HTTP server");
    }
    http_stop(http);
    return NULL;
}

const char *http_url(const struct http *http)
{
    return http->url;
}

void http_stop(struct http *http)
{
    if (!http)
        return;
    if (http->daemon) {
        /* Interrupts first, since the daemon waits for its threads; then waits for streams. */
        server_interrupt(http->server);
        MHD_stop_daemon(http->daemon);
        server_drain(http->server, 0);
    }
    array_free(&http->hosts);
    free(http->host);
    free(http->url);
    free(http);
}
