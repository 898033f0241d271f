#include "profiler/collector/peers.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "profiler/wire/socket.h"
#include "util/clock.h"

#define READ_BYTES ((size_t)64 << 10)
#define READS_A_TURN 32

int peers_listen(struct peers *peers, struct error *error)
{
    struct sockaddr_un address;
    uint64_t nonce;

    if (getrandom(&nonce, sizeof(nonce), 0) != sizeof(nonce))
        return error_errno(error, "cannot name the collector's socket");
    peers->socket_name = text_format("stallscope-%016" PRIx64, nonce);
    if (!peers->socket_name)
        return error_no_memory(error);
    peers->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (peers->listener < 0 ||
        bind(peers->listener, (struct sockaddr *)&address,
             wire_socket_address(peers->socket_name, &address)) ||
        listen(peers->listener, SOMAXCONN))
        return error_errno(error, "cannot open the collector's socket");
    return 0;
}

static void peers_accept(struct peers *peers)
{
    int fd;

    while ((fd = accept4(peers->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0) {
        struct peer peer = {.socket = fd, .source = ++peers->last_source};
        struct ucred owner;
        socklen_t size = sizeof(owner);

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &size) || owner.uid != geteuid() ||
            !array_push(&peers->all, peer))
            close(fd);
    }
}

/* The first message must be a hello of our version, and none may pose as the collector's. */
static bool message_is_allowed(struct peer *peer, const struct wire_message *message)
{
    struct wire_hello hello;

    if (!peer->greeted && message->type == WIRE_HELLO) {
        wire_read(message, &hello);
        peer->greeted = hello.version == WIRE_VERSION;
    }
    return peer->greeted && message->type < WIRE_OPEN;
}

/* 1 while the connection lasts, 0 when it is over, -1 on failure. */
static int peer_read(struct peers *peers, struct peer *peer, struct error *error)
{
    char bytes[READ_BYTES];

    for (int turn = 0; turn < READS_A_TURN; turn++) {
        ssize_t count = recv(peer->socket, bytes, sizeof(bytes), 0);
        struct wire_message message;
        size_t used = 0;
        ptrdiff_t size;

        if (count <= 0)
            return count < 0 && (errno == EAGAIN || errno == EINTR);
        text_append(&peer->received, bytes, (size_t)count);
        if (peer->received.failed)
            return error_no_memory(error);
        while ((
            size = wire_parse(peer->received.bytes + used, peer->received.size - used, &message))) {
            if (size < 0 || !message_is_allowed(peer, &message))
                return 0;
            if (peers->take(peers->context, peer, &message, error))
                return -1;
            used += (size_t)size;
        }
        wire_consume(&peer->received, used);
    }
    return 1;
}

static void peer_close(struct peer *peer)
{
    close(peer->socket);
    text_free(&peer->received);
}

int peers_serve(struct peers *peers, int also, int64_t wait_ns, struct error *error)
{
    struct timespec wait = clock_timespec(wait_ns > 0 ? wait_ns : 0);
    size_t count = peers->all.count;
    struct pollfd *watched;
    int news = 0;

    if (!array_reserve(&peers->watched, count + 2))
        return error_no_memory(error);
    watched = peers->watched.items;
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){peers->all.items[i].socket, POLLIN, 0};
    watched[count] = (struct pollfd){peers->listener, POLLIN, 0};
    watched[count + 1] = (struct pollfd){also, POLLIN, 0};
    if (ppoll(watched, count + 2, &wait, NULL) <= 0)
        return 0;
    for (size_t i = count; i-- > 0;) {
        struct peer *peer = &peers->all.items[i];
        int result = watched[i].revents ? peer_read(peers, peer, error) : 1;
        struct wire_time now;

        news += watched[i].revents != 0;
        if (result == 0) {
            now.time_ns = clock_monotonic();
            result = peers->take(peers->context, peer, WIRE_MESSAGE(WIRE_GONE, &now), error);
            peer_close(peer);
            *peer = peers->all.items[--peers->all.count];
        }
        if (result < 0)
            return -1;
    }
    if (watched[count].revents)
        peers_accept(peers);
    return news + (watched[count].revents != 0);
}

void peer_send(const struct peer *peer, const struct wire_message *message)
{
    struct text bytes = {0};

    wire_append(&bytes, message);
    if (!bytes.failed)
        send(peer->socket, bytes.bytes, bytes.size, MSG_NOSIGNAL);
    text_free(&bytes);
}

void peers_close(struct peers *peers)
{
    for (size_t i = 0; i < peers->all.count; i++)
        peer_close(&peers->all.items[i]);
    array_free(&peers->all);
    array_free(&peers->watched);
    if (peers->socket_name && peers->listener >= 0)
        close(peers->listener);
    free(peers->socket_name);
    peers->socket_name = NULL;
}
