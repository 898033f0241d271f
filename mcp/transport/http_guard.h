/* Who may talk to the HTTP server. These are pure checks of header values. */
#pragma once

#include <stdbool.h>

struct http_guard {
    bool loopback;              /* the server listens on a loopback address */
    const char *token;          /* the bearer token, or NULL if none is needed */
    const char *const *hosts;   /* more names for this server, ending with NULL */
    const char *const *origins; /* more web origins, ending with NULL */
};

/* Each takes a header's value, which is NULL if the header is absent. */

/* A web page can point its own DNS name at this server, so only known names pass. */
bool guard_allows_host(const struct http_guard *guard, const char *host);
bool guard_allows_origin(const struct http_guard *guard, const char *origin);
bool guard_allows_authorization(const struct http_guard *guard, const char *authorization);

/* Splits "host", "host:port" or "[v6]:port". Returns the host for the caller to free, or NULL if
 * it is malformed. *port is NULL if there is none. */
char *authority_split(const char *authority, const char **port);
bool host_is_loopback(const char *host);
