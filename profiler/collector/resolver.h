/*
 * Replaces what only this host can interpret, while it still can: addresses become frames, and
 * stall samples gain their source lines. Other messages pass through.
 */
#pragma once

#include "profiler/wire/wire.h"
#include "util/error.h"

struct resolver;

struct resolver_sink {
    int (*take)(void *context, uint32_t source, const struct wire_message *message,
                struct error *error);
    void *context;
};

/* NULL when out of memory. */
struct resolver *resolver_create(const struct resolver_sink *sink);
void resolver_destroy(struct resolver *resolver);
int resolver_feed(struct resolver *resolver, uint32_t source, const struct wire_message *message,
                  struct error *error);
