#include "mcp/server.h"

#include <stdlib.h>
#include <string.h>

#include "util/clock.h"

#define MOST_ADMITTED 256
#define MOST_RUNNING 8
#define TURN_POLL (50 * MILLISECOND)

struct server {
    struct server_options options;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct exchange *admitted;
    int admitted_count, running_count;
    bool stopping;
};

struct server *server_create(const struct server_options *options)
{
    struct server *server = calloc(1, sizeof(*server));
    pthread_condattr_t attributes;

    if (!server)
        return NULL;
    server->options = *options;
    pthread_mutex_init(&server->lock, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&server->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    json_object_seed(0); /* before any thread needs it */
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

const struct server_options *server_options(const struct server *server)
{
    return &server->options;
}

void server_interrupt(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    server->stopping = true;
    pthread_mutex_unlock(&server->lock);
}

void server_drain(struct server *server, int64_t grace_ns)
{
    struct timespec deadline = clock_timespec(clock_monotonic() + grace_ns);

    pthread_mutex_lock(&server->lock);
    while (server->admitted &&
           pthread_cond_timedwait(&server->changed, &server->lock, &deadline) == 0)
        ;
    server->stopping = true;
    while (server->admitted)
        pthread_cond_wait(&server->changed, &server->lock);
    pthread_mutex_unlock(&server->lock);
}

void server_admit(struct server *server, struct exchange *exchange)
{
    pthread_mutex_lock(&server->lock);
    while (server->admitted_count == MOST_ADMITTED)
        pthread_cond_wait(&server->changed, &server->lock);
    exchange->cancelled_ids = json_array();
    exchange->next = server->admitted;
    server->admitted = exchange;
    server->admitted_count++;
    pthread_mutex_unlock(&server->lock);
}

void server_release(struct server *server, struct exchange *exchange)
{
    struct exchange **link = &server->admitted;

    pthread_mutex_lock(&server->lock);
    while (*link != exchange)
        link = &(*link)->next;
    *link = exchange->next;
    json_decref(exchange->cancelled_ids);
    server->admitted_count--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

bool server_spawn(void *(*work)(void *argument), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, work, argument) != 0)
        return false;
    pthread_detach(thread);
    return true;
}

static bool message_has_id(const json_t *message, const json_t *id)
{
    for (size_t i = 0; i < json_array_size(message); i++)
        if (json_equal(rpc_id(json_array_get(message, i)), id))
            return true;
    return json_equal(rpc_id(message), id);
}

static bool id_is_cancelled(const struct exchange *exchange, const json_t *id)
{
    for (size_t i = 0; i < json_array_size(exchange->cancelled_ids); i++)
        if (json_equal(json_array_get(exchange->cancelled_ids, i), id))
            return true;
    return false;
}

void server_cancel(struct server *server, const char *client, json_t *id)
{
    pthread_mutex_lock(&server->lock);
    for (struct exchange *each = server->admitted; each; each = each->next)
        if (client && each->client && strcmp(each->client, client) == 0 &&
            message_has_id(each->message, id) && !id_is_cancelled(each, id))
            json_array_append_new(each->cancelled_ids, json_deep_copy(id));
    pthread_mutex_unlock(&server->lock);
}

bool server_cancelled(struct server *server, struct exchange *exchange, const json_t *id)
{
    bool cancelled;

    pthread_mutex_lock(&server->lock);
    cancelled = id_is_cancelled(exchange, id);
    pthread_mutex_unlock(&server->lock);
    return cancelled || (exchange->abandoned && exchange->abandoned(exchange));
}

bool server_stopping(struct server *server)
{
    bool stopping;

    pthread_mutex_lock(&server->lock);
    stopping = server->stopping;
    pthread_mutex_unlock(&server->lock);
    return stopping;
}

bool server_take_turn(struct server *server, struct exchange *exchange, const json_t *id)
{
    bool taken = false;

    while (!taken && !server_cancelled(server, exchange, id)) {
        struct timespec deadline = clock_timespec(clock_monotonic() + TURN_POLL);

        pthread_mutex_lock(&server->lock);
        if (server->running_count == MOST_RUNNING)
            pthread_cond_timedwait(&server->changed, &server->lock, &deadline);
        taken = server->running_count < MOST_RUNNING;
        server->running_count += taken;
        pthread_mutex_unlock(&server->lock);
    }
    return taken;
}

void server_end_turn(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    server->running_count--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
}
