/*
 * The connection to the collector. Any thread may queue a message, which never waits for the
 * collector: when the queue is full the message is dropped and counted. The worker does the rest.
 */
#pragma once

#include "profiler/wire/wire.h"

bool outbox_connect(const char *socket_name);
/* For a forked child: closes its copy of the socket. */
void outbox_forget(void);

/* False if it was dropped. */
bool outbox_put(const struct wire_message *message);
/* For the few small messages that steer the collector: they go in even when the queue is full. */
void outbox_put_control(const struct wire_message *message);
/* The id of a name, which is sent at first use. 0 if it was dropped. */
uint32_t outbox_name(const char *name);
/* A caveat for the profile. */
void outbox_notice(const char *code, uint64_t count, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Counts records that went missing, and returns and resets the count. */
void outbox_count_lost(uint64_t count);
uint64_t outbox_take_lost(void);

/*
 * Sends what it can and waits up to `wait_ns` for a message, which lasts until the next call.
 * 1 for a message, 0 for none, -1 once the collector is gone.
 */
int outbox_exchange(int64_t wait_ns, struct wire_message *message);
/* Makes outbox_exchange() return -1 at once; sending still works. Any thread may call it. */
void outbox_stop_listening(void);
/* Sends everything, unless that takes longer than `wait_ns`, and disconnects. */
void outbox_close(int64_t wait_ns);
