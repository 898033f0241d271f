/* The collector's socket, and its connections to the job's processes. */
#pragma once

#include <poll.h>

#include "profiler/wire/wire.h"
#include "util/array.h"
#include "util/error.h"

enum peer_state {
    PEER_IDLE,
    PEER_ATTACHING,
    PEER_ATTACHED,
    PEER_UNAVAILABLE,
};

struct peer {
    int socket;
    uint32_t source;
    struct text received;
    bool greeted;

    /* The conductor's. */
    enum peer_state state;
    uint32_t window;
    uint64_t devices[WIRE_DEVICE_LIMIT]; /* by ordinal: a key for the GPU, or 0 */
    bool has_work;
};

struct peers {
    int listener;
    char *socket_name;
    uint32_t last_source;
    ARRAY_OF(struct peer) all;
    ARRAY_OF(struct pollfd) watched;
    /* Given each message, and WIRE_GONE last. */
    int (*take)(void *context, struct peer *peer, const struct wire_message *message,
                struct error *error);
    void *context;
};

/* Set `take` and `context` first. Only this user's processes may connect. */
int peers_listen(struct peers *peers, struct error *error);
/* Waits up to `wait_ns`, or until `also` is readable. Returns how many had news, or -1. */
int peers_serve(struct peers *peers, int also, int64_t wait_ns, struct error *error);
/* A peer that does not take a message is left to its own deadlines. */
void peer_send(const struct peer *peer, const struct wire_message *message);
/* Disconnects everyone, which makes them detach. It may be called again. */
void peers_close(struct peers *peers);
