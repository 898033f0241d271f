#include "mcp/transport/stdio.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "mcp/dispatch.h"
#include "mcp/json.h"
#include "mcp/transport/line.h"
#include "util/clock.h"

/* Long enough for a script that pipes requests in and closes; short enough to exit promptly. */
#define EXIT_GRACE (2 * SECOND)

struct connection {
    struct server *server;
    int output;
    pthread_mutex_t writing;
    enum revision revision;
    struct text line;
    bool line_too_long;
};

struct stdio_exchange {
    struct exchange exchange; /* first, so that a pointer to it is one to this */
    struct connection *connection;
};

static void connection_send(struct connection *connection, const json_t *message)
{
    if (!message)
        return;
    pthread_mutex_lock(&connection->writing);
    line_write(connection->output, "", message, "\n");
    pthread_mutex_unlock(&connection->writing);
}

static void exchange_notify(struct exchange *exchange, const json_t *notification)
{
    connection_send(((struct stdio_exchange *)exchange)->connection, notification);
}

static void exchange_answer(struct stdio_exchange *own)
{
    json_t *response = dispatch_answer(own->connection->server, &own->exchange);

    connection_send(own->connection, response);
    json_decref(response);
}

static void *exchange_work(void *argument)
{
    struct stdio_exchange own = *(struct stdio_exchange *)argument;

    exchange_answer(argument);
    server_release(own.connection->server, argument);
    json_decref(own.exchange.message);
    free(argument);
    return NULL;
}

static void connection_refuse(struct connection *connection, json_t *id, enum rpc_code code,
                              json_t *message)
{
    json_t *response = rpc_error(id, connection->revision, code, message, NULL);

    connection_send(connection, response);
    json_decref(response);
}

/* A tool runs on a thread of its own, so that this one can read a cancellation meanwhile. */
static void message_handle(struct connection *connection, json_t *message)
{
    struct stdio_exchange quick = {{.message = message,
                                    .revision = connection->revision,
                                    .client = "",
                                    .notify = exchange_notify},
                                   connection};
    struct stdio_exchange *slow = dispatch_is_slow(message) ? malloc(sizeof(*slow)) : NULL;

    if (!slow) {
        exchange_answer(&quick);
        connection->revision = quick.exchange.revision;
        json_decref(message);
        return;
    }
    *slow = quick;
    server_admit(connection->server, &slow->exchange);
    if (!server_spawn(exchange_work, slow))
        exchange_work(slow);
}

static void line_handle(struct connection *connection)
{
    const char *line = text_string(&connection->line);
    json_error_t problem;
    json_t *message;

    if (connection->line_too_long || connection->line.failed)
        connection_refuse(connection, NULL, RPC_INVALID_REQUEST,
                          json_sprintf("A message may have at most %d bytes.", LARGEST_MESSAGE));
    else if (strspn(line, " \t\r") == connection->line.size)
        ;
    else if ((message = rpc_parse(line, connection->line.size, &problem)))
        message_handle(connection, message);
    else
        connection_refuse(connection, NULL, RPC_PARSE_ERROR,
                          json_repaired("Send one JSON message a line: %s", problem.text));
    text_free(&connection->line);
    connection->line_too_long = false;
}

static void bytes_handle(struct connection *connection, const char *bytes, const char *end)
{
    while (bytes < end) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t size = (size_t)((newline ? newline : end) - bytes);

        connection->line_too_long |= connection->line.size + size > LARGEST_MESSAGE;
        if (!connection->line_too_long)
            text_append(&connection->line, bytes, size);
        if (!newline)
            return;
        line_handle(connection);
        bytes = newline + 1;
    }
}

static int input_read(struct connection *connection, struct error *error)
{
    char bytes[16384];
    ssize_t count;

    while ((count = read(STDIN_FILENO, bytes, sizeof(bytes))) != 0) {
        if (count > 0)
            bytes_handle(connection, bytes, bytes + count);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return error_errno(error, "cannot read stdin");
    }
    line_handle(connection);
    return 0;
}

int stdio_serve(struct server *server, struct error *error)
{
    struct connection connection = {.server = server,
                                    .output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
                                    .writing = PTHREAD_MUTEX_INITIALIZER,
                                    .revision = REVISION_LAST_HANDSHAKE};
    int result;

    if (connection.output < 0)
        return error_errno(error, "cannot use stdout");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    result = input_read(&connection, error);
    server_drain(server, line_is_closed(connection.output) ? 0 : EXIT_GRACE);
    text_free(&connection.line);
    close(connection.output);
    return result;
}
