#pragma once

#include "mcp/server.h"
#include "util/error.h"

/* Serves one client, a message a line, until stdin ends. Stray output then goes to stderr. */
int stdio_serve(struct server *server, struct error *error);
