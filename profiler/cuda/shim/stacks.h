/*
 * Native stacks at the cost of a few loads. Unwinding takes about a microsecond a frame, so it is
 * done once for each stack, noting where each return address lies. A later call is in the same
 * stack if it has the same stack pointer and those words still hold the same addresses. Python
 * frames are merged in by where the interpreter stands on the native stack.
 */
#pragma once

#include "profiler/cuda/shim/python.h"
#include "util/arena.h"
#include "util/map.h"

/* One thread's. A zeroed cache is empty. */
struct stack_cache {
    struct map by_stack_pointer;
    struct arena arena;
    size_t frames;
    struct python_stack python;
    struct map ids; /* of the stacks sent, by their native and Python parts */
};

/* The id of the caller's stack, which is sent at first sight. 0 if it was dropped. */
uint32_t stack_capture(struct stack_cache *cache);
void stack_cache_free(struct stack_cache *cache);

/* An address as the collector can look it up after the process has gone. */
struct wire_address address_locate(const void *address);
