#include "demo/client.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mcp/json.h"
#include "mcp/protocol.h"
#include "mcp/transport/line.h"

/* The request's result. It takes `params`. */
static json_t *request_send(struct client *client, const char *method, json_t *params,
                            struct error *error)
{
    json_t *request = json_pack("{s:s, s:I, s:s, s:o}", "jsonrpc", "2.0", "id", ++client->requests,
                                "method", method, "params", params);
    json_t *response = NULL, *result;
    const char *problem;
    size_t capacity = 0;
    char *line = NULL;

    if (request && line_write(fileno(client->line), "", request, "\n") &&
        getline(&line, &capacity, client->line) > 0)
        response = json_loads(line, 0, NULL);
    result = json_incref(json_object_get(response, "result"));
    problem = json_member_string(json_object_get(response, "error"), "message");
    if (!result)
        error_record(error, ERROR_SYSTEM, "%s: %s", method, problem ? problem : "no answer");
    json_decref(request);
    json_decref(response);
    free(line);
    return result;
}

static int server_start(struct client *client, char *binary, char *store, struct error *error)
{
    posix_spawn_file_actions_t actions;
    int ends[2], status;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(error, "cannot connect to the server");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    status = posix_spawn(&client->server, binary, &actions, NULL,
                         (char *[]){binary, "serve", "--store", store, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (!(client->line = fdopen(ends[0], "r"))) {
        close(ends[0]);
        return error_no_memory(error);
    }
    errno = status;
    return status == 0 ? 0 : error_errno(error, "cannot start %s", binary);
}

int client_start(struct client *client, char *binary, char *store, struct error *error)
{
    json_t *result;

    if (server_start(client, binary, store, error) < 0)
        return -1;
    result = request_send(client, "initialize",
                          json_pack("{s:s, s:{}, s:{s:s, s:s}}", "protocolVersion",
                                    revision_name(REVISION_LAST_HANDSHAKE), "capabilities",
                                    "clientInfo", "name", "demo", "version", STALLSCOPE_VERSION),
                          error);
    if (!result)
        return -1;
    json_decref(result);
    dprintf(fileno(client->line),
            "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
    return 0;
}

json_t *client_call(struct client *client, const char *tool, json_t *arguments, struct error *error)
{
    json_t *reply = request_send(
        client, "tools/call", json_pack("{s:s, s:o}", "name", tool, "arguments", arguments), error);
    json_t *result = json_incref(json_object_get(reply, "structuredContent"));
    const char *text =
        json_member_string(json_array_get(json_object_get(reply, "content"), 0), "text");

    if (reply && !result)
        error_record(error, ERROR_INVALID, "%s", text ? text : "the tool gave no result");
    json_decref(reply);
    return result;
}

void client_stop(struct client *client)
{
    if (client->line)
        fclose(client->line);
    if (client->server > 0)
        waitpid(client->server, NULL, 0);
}
