/* Counts threads in and out of the driver, and holds them while the gate is closed. */
#pragma once

#include <stdatomic.h>

#include "profiler/cuda/gate/gate.h"

/* One thread's state, on a cache line of its own. Only that thread writes it. */
struct passer {
    _Alignas(64) atomic_uint depth;
    atomic_uint_fast64_t submissions;
    void *context; /* where it last submitted work */
    unsigned context_generation;
    bool exempt;
    atomic_bool taken;
    struct passer *next;
};

extern _Thread_local struct passer *current_passer __attribute__((tls_model("initial-exec")));
extern atomic_uint barrier_closed;
extern bool barrier_needs_fence;

/* NULL when out of memory; the gate then never closes again. */
struct passer *passer_create(void);
void barrier_wait(struct passer *self);

static inline struct passer *passer_self(void)
{
    return current_passer ? current_passer : passer_create();
}

/* Whether the thread may go on. The closing side's membarrier() stands in for a fence here. */
static inline bool barrier_try_enter(struct passer *self)
{
    atomic_store_explicit(&self->depth, 1, memory_order_relaxed);
    if (barrier_needs_fence)
        atomic_thread_fence(memory_order_seq_cst);
    atomic_signal_fence(memory_order_seq_cst);
    return !atomic_load_explicit(&barrier_closed, memory_order_acquire);
}

static inline unsigned passer_depth(const struct passer *self)
{
    return atomic_load_explicit(&self->depth, memory_order_relaxed);
}

static inline void barrier_enter(struct passer *self)
{
    if (passer_depth(self))
        atomic_store_explicit(&self->depth, passer_depth(self) + 1, memory_order_relaxed);
    else if (!barrier_try_enter(self))
        barrier_wait(self);
}

static inline void barrier_leave(struct passer *self)
{
    atomic_store_explicit(&self->depth, passer_depth(self) - 1, memory_order_release);
}

/* As in struct gate. `capturing` is asked before, while and after the threads leave. */
enum gate_result barrier_close(int64_t wait_ns, int64_t hold_ns, bool (*capturing)(void));
void barrier_open(void);
int64_t barrier_held_since(void);
bool barrier_breached(void);
uint64_t barrier_submissions(void);
