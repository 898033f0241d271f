#include "profiler/cuda/shim/outbox.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/wire/socket.h"
#include "util/clock.h"
#include "util/intern.h"
#include "util/number.h"

#define QUEUE_LIMIT ((size_t)32 << 20)
#define KEPT_BYTES ((size_t)1 << 20) /* a larger buffer is freed once it is empty */

static struct {
    pthread_mutex_t lock; /* of `queued` and `names` */
    struct text queued;
    struct intern names;
    _Atomic uint64_t lost;
    atomic_int socket;
    ino_t inode;

    /* The worker's alone. */
    struct text sending, received;
    size_t sent, handled;
} box = {.lock = PTHREAD_MUTEX_INITIALIZER, .socket = -1};

bool outbox_connect(const char *socket_name)
{
    struct sockaddr_un address;
    socklen_t length = wire_socket_address(socket_name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct ucred peer;
    socklen_t peer_size = sizeof(peer);
    struct stat status;

    if (fd < 0)
        return false;
    /* Anyone could take the name once its owner has died, so check who did. */
    if (!length || connect(fd, (struct sockaddr *)&address, length) || fstat(fd, &status) ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) ||
        (peer.uid != 0 && peer.uid != geteuid())) {
        close(fd);
        return false;
    }
    box.inode = status.st_ino;
    box.socket = fd;
    return true;
}

/* A job may close descriptors that it did not open, and get the number back for a file. */
static int socket_if_ours(void)
{
    struct stat status;
    int fd = box.socket;

    if (fd >= 0 && !fstat(fd, &status) && S_ISSOCK(status.st_mode) && status.st_ino == box.inode)
        return fd;
    box.socket = -1;
    return -1;
}

void outbox_forget(void)
{
    int fd = socket_if_ours();

    box.socket = -1;
    if (fd >= 0)
        close(fd);
}

static bool queue_append(const struct wire_message *message, size_t limit)
{
    size_t before = box.queued.size;

    if (box.socket >= 0 && before + wire_size(message) <= limit) {
        wire_append(&box.queued, message);
        if (!box.queued.failed)
            return true;
        box.queued.failed = false;
        text_truncate(&box.queued, before);
    }
    box.lost++;
    return false;
}

static bool queue_put(const struct wire_message *message, size_t limit)
{
    bool queued;

    pthread_mutex_lock(&box.lock);
    queued = queue_append(message, limit);
    pthread_mutex_unlock(&box.lock);
    return queued;
}

bool outbox_put(const struct wire_message *message)
{
    return queue_put(message, QUEUE_LIMIT);
}

void outbox_put_control(const struct wire_message *message)
{
    queue_put(message, QUEUE_LIMIT + KEPT_BYTES);
}

uint32_t outbox_name(const char *name)
{
    size_t size = strlen(name);
    struct wire_id known;

    pthread_mutex_lock(&box.lock);
    known.id = intern_find(&box.names, name, size);
    if (!known.id) {
        known.id = intern_count(&box.names) + 1;
        known.id = queue_append(WIRE_WITH_TAIL(WIRE_NAME, &known, name, size), QUEUE_LIMIT)
                       ? intern_add(&box.names, name, size)
                       : 0;
    }
    pthread_mutex_unlock(&box.lock);
    return known.id;
}

void outbox_notice(const char *code, uint64_t count, const char *format, ...)
{
    struct wire_notice notice = {count};
    struct text tail = {0};
    va_list arguments;

    text_append(&tail, code, strlen(code) + 1);
    va_start(arguments, format);
    text_vprintf(&tail, format, arguments);
    va_end(arguments);
    if (!tail.failed)
        outbox_put_control(WIRE_WITH_TAIL(WIRE_NOTICE, &notice, tail.bytes, tail.size));
    text_free(&tail);
}

void outbox_count_lost(uint64_t count)
{
    box.lost += count;
}

uint64_t outbox_take_lost(void)
{
    return atomic_exchange(&box.lost, 0);
}

/* 1 if the socket is full, 0 if nothing is left, -1 if the collector is gone. */
static int queue_send(int fd)
{
    for (bool refilled = false;;) {
        ssize_t size;

        if (box.sent == box.sending.size) {
            struct text emptied = box.sending;

            if (refilled)
                return 0;
            if (emptied.capacity > KEPT_BYTES)
                text_free(&emptied);
            text_truncate(&emptied, 0);
            pthread_mutex_lock(&box.lock);
            box.sending = box.queued;
            box.queued = emptied;
            pthread_mutex_unlock(&box.lock);
            box.sent = 0;
            refilled = true;
            continue;
        }
        size = send(fd, box.sending.bytes + box.sent, box.sending.size - box.sent, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN || errno == EINTR ? 1 : -1;
        box.sent += (size_t)size;
    }
}

static bool socket_receive(int fd)
{
    char bytes[512];
    ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

    if (size > 0)
        text_append(&box.received, bytes, (size_t)size);
    return size > 0 ? !box.received.failed : size < 0 && (errno == EAGAIN || errno == EINTR);
}

int outbox_exchange(int64_t wait_ns, struct wire_message *message)
{
    int64_t deadline = clock_monotonic() + wait_ns;

    wire_consume(&box.received, box.handled);
    box.handled = 0;
    do {
        struct pollfd watch = {.fd = socket_if_ours(), .events = POLLIN};
        ptrdiff_t size = wire_parse(box.received.bytes, box.received.size, message);
        int full = watch.fd < 0 ? -1 : queue_send(watch.fd);
        struct timespec left = clock_timespec(max_i64(deadline - clock_monotonic(), 0));

        if (size < 0 || full < 0)
            return -1;
        if (size > 0) {
            box.handled = (size_t)size;
            return 1;
        }
        if (full)
            watch.events |= POLLOUT;
        if (ppoll(&watch, 1, &left, NULL) > 0 && (watch.revents & ~POLLOUT) &&
            (socket_if_ours() < 0 || !socket_receive(watch.fd)))
            return -1;
    } while (clock_monotonic() < deadline);
    return 0;
}

void outbox_stop_listening(void)
{
    int fd = socket_if_ours();

    if (fd >= 0)
        shutdown(fd, SHUT_RD);
}

void outbox_close(int64_t wait_ns)
{
    int64_t deadline = clock_monotonic() + wait_ns;
    struct pollfd watch = {.fd = socket_if_ours(), .events = POLLOUT};

    while (watch.fd >= 0 && queue_send(watch.fd) > 0 && clock_monotonic() < deadline)
        poll(&watch, 1, 10);
    outbox_forget();
}
