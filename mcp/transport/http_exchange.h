/* Answers one POST that has passed the guards: as JSON, or as an event stream with progress. */
#pragma once

#include <microhttpd.h>

#include "mcp/server.h"
#include "util/text.h"

enum MHD_Result http_answer(struct server *server, struct MHD_Connection *connection,
                            const struct text *body);
/* Responds with a status and a JSON-RPC error that has no id. */
enum MHD_Result http_refuse(struct MHD_Connection *connection, unsigned status,
                            const char *message);
/* NULL if it is absent. */
const char *http_header(struct MHD_Connection *connection, const char *name);
