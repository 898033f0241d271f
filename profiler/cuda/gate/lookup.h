/* Leads a job to the stubs, whether it links the driver, calls dlsym or calls cuGetProcAddress. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "profiler/cuda/calls.h"

/* What stands behind one stub. `class` is set before `target`. */
struct slot {
    _Atomic(void *) target;
    _Atomic(enum call_class) class;
};

extern struct slot gate_slots[];

/* Finds an exported stub's target at its first call. NULL if no library has it. */
void *slot_resolve(size_t slot, const void *caller);
/* An exported stub's name; a general one for the others. */
const char *slot_name(size_t slot);
/* The stub for a function that was looked up. */
void *lookup_wrap(const char *name, void *function);
/* Whether a function went unwrapped for want of a slot. */
bool lookup_overflowed(void);
/* The real function from the library that holds `address`. */
void *lookup_beside(const void *address, const char *name);

/* For stubs.S: the function that should answer this dlsym call. */
void *lookup_route(void *handle, const char *name);
