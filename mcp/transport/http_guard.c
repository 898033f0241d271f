#include "mcp/transport/http_guard.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

char *authority_split(const char *authority, const char **port)
{
    bool bracketed = *authority == '[';
    const char *host = authority + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + size;

    if (bracketed && *rest++ != ']')
        return NULL;
    *port = *rest ? rest + 1 : NULL;
    if (*port && (*rest != ':' || !**port || (*port)[strspn(*port, "0123456789")]))
        return NULL;
    return strndup(host, size);
}

bool host_is_loopback(const char *host)
{
    struct in6_addr six;
    struct in_addr four;

    if (inet_pton(AF_INET, host, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six);
    return strcasecmp(host, "localhost") == 0;
}

static bool host_is_address(const char *host)
{
    struct in6_addr either;

    return inet_pton(AF_INET, host, &either) == 1 || inet_pton(AF_INET6, host, &either) == 1;
}

static bool list_has(const char *const *list, const char *value)
{
    for (; list && *list; list++)
        if (strcasecmp(*list, value) == 0)
            return true;
    return false;
}

bool guard_allows_host(const struct http_guard *guard, const char *host)
{
    const char *port;
    char *name = host ? authority_split(host, &port) : NULL;
    bool allowed =
        name && (host_is_loopback(name) || list_has(guard->hosts, name) ||
                 list_has(guard->hosts, host) || (!guard->loopback && host_is_address(name)));

    free(name);
    return allowed;
}

bool guard_allows_origin(const struct http_guard *guard, const char *origin)
{
    const char *port;
    char *name = NULL;
    bool allowed;

    if (!origin || list_has(guard->origins, origin))
        return true;
    if (strncasecmp(origin, "http://", 7) == 0 || strncasecmp(origin, "https://", 8) == 0)
        name = authority_split(strchr(origin, '/') + 2, &port);
    allowed = name && host_is_loopback(name);
    free(name);
    return allowed;
}

bool guard_allows_authorization(const struct http_guard *guard, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    volatile size_t difference;
    size_t size;

    if (!guard->token)
        return true;
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    authorization += strlen(scheme);
    authorization += strspn(authorization, " ");
    /* The time taken must not show how much of a guess was right. */
    size = strlen(guard->token);
    difference = strlen(authorization) ^ size;
    for (size_t i = 0; size && authorization[i]; i++)
        difference |= (unsigned char)(authorization[i] ^ guard->token[i % size]);
    return size && difference == 0;
}
