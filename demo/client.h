/* The smallest MCP client: starts `stallscope serve` and calls its tools over stdio. */
#pragma once

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

#include "util/error.h"

/* Starts zeroed. */
struct client {
    pid_t server;
    FILE *line; /* the server's stdin and stdout */
    json_int_t requests;
};

int client_start(struct client *client, char *binary, char *store, struct error *error);
/* The tool's structured result. It takes `arguments`. */
json_t *client_call(struct client *client, const char *tool, json_t *arguments,
                    struct error *error);
void client_stop(struct client *client);
