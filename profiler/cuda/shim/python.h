/*
 * The calling thread's Python frames, read from CPython's own structures. The thread is in a call
 * from those frames, so they hold still, with or without the interpreter's lock.
 */
#pragma once

#include <link.h>

#include "profiler/wire/wire.h"
#include "util/array.h"

struct python_frame {
    const char *code;
    int offset;        /* of the instruction, in bytes */
    uintptr_t c_stack; /* where on the native stack the interpreter runs it */
};

struct python_stack {
    ARRAY_OF(struct python_frame) frames; /* innermost first */
};

/* Looks for an interpreter in the process. One that cannot be read gets a notice. */
void python_find(void);
/* Replaces the stack's frames. Returns a hash of them, or 0 if there are none. */
uint64_t python_walk(struct python_stack *stack);
struct wire_address python_describe(const struct python_frame *frame);
/* Whether a library is the interpreter and nothing else, so that its native frames say nothing. */
bool python_is_library(const struct link_map *library);
