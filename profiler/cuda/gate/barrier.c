#include "profiler/cuda/gate/barrier.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

/*
 * A held thread may own a lock that attaching needs, such as the loader's. Going in unasked is a
 * risk, but waiting for ever is a certain hang. No pause that the shim intends lasts this long.
 */
#define PATIENCE_NS (10 * SECOND)
#define PATIENCE_SLICE_NS (100 * MILLISECOND)
#define POLL_NS (20 * MICROSECOND)

_Thread_local struct passer *current_passer;
atomic_uint barrier_closed;
bool barrier_needs_fence;

static _Atomic(struct passer *) passers; /* never shrinks: an ended thread's entry is reused */
static _Atomic int64_t first_held_ns;
static atomic_bool breached, uncounted;
static pthread_key_t passer_key;
static pthread_once_t set_up = PTHREAD_ONCE_INIT;

static void passer_release(void *passer)
{
    struct passer *self = passer;

    current_passer = NULL;
    self->context = NULL;
    self->exempt = false;
    atomic_store(&self->depth, 0);
    atomic_store(&self->taken, false);
}

/* The thread that would open the gate does not exist in a forked child. */
static void barrier_forked(void)
{
    atomic_store(&barrier_closed, 0);
    for (struct passer *each = passers; each; each = each->next)
        if (each != current_passer)
            atomic_store(&each->depth, 0);
}

static void barrier_set_up(void)
{
    barrier_needs_fence =
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0;
    if (pthread_key_create(&passer_key, passer_release) ||
        pthread_atfork(NULL, NULL, barrier_forked))
        uncounted = true;
}

struct passer *passer_create(void)
{
    struct passer *self;

    pthread_once(&set_up, barrier_set_up);
    if (uncounted)
        return NULL;
    for (self = passers; self; self = self->next)
        if (!atomic_exchange(&self->taken, true))
            break;
    if (!self) {
        self = aligned_alloc(_Alignof(struct passer), sizeof(*self));
        if (!self) {
            uncounted = true;
            return NULL;
        }
        memset(self, 0, sizeof(*self));
        self->taken = true;
        self->next = passers;
        while (!atomic_compare_exchange_weak(&passers, &self->next, self))
            continue;
    }
    pthread_setspecific(passer_key, self);
    return current_passer = self;
}

void barrier_wait(struct passer *self)
{
    struct timespec slice = clock_timespec(PATIENCE_SLICE_NS);
    int saved_errno = errno;
    int64_t waited_ns = 0;

    while (!barrier_try_enter(self) && !breached) {
        int64_t none = 0;

        atomic_store(&self->depth, 0);
        atomic_compare_exchange_strong(&first_held_ns, &none, clock_monotonic());
        /* Slices are counted, not timed, so that a job stopped by a signal keeps its patience. */
        if (syscall(SYS_futex, &barrier_closed, FUTEX_WAIT_PRIVATE, 1, &slice) &&
            errno == ETIMEDOUT && (waited_ns += PATIENCE_SLICE_NS) >= PATIENCE_NS)
            breached = true;
    }
    errno = saved_errno;
}

static bool driver_is_empty(void)
{
    for (struct passer *each = passers; each; each = each->next)
        if (atomic_load(&each->depth))
            return false;
    return true;
}

enum gate_result barrier_close(int64_t wait_ns, int64_t hold_ns, bool (*capturing)(void))
{
    struct timespec nap = clock_timespec(POLL_NS);
    int64_t deadline = clock_monotonic() + wait_ns;

    first_held_ns = 0;
    if (uncounted || breached)
        return GATE_BUSY;
    if (capturing())
        return GATE_CAPTURING;
    atomic_store(&barrier_closed, 1);
    if (!barrier_needs_fence && syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
        return GATE_BUSY;
    for (;;) {
        /* In this order: a capture is noted before its thread leaves the driver. */
        bool empty = driver_is_empty();
        int64_t now = clock_monotonic(), held = first_held_ns;

        if (capturing())
            return GATE_CAPTURING;
        if (empty)
            return GATE_CLOSED;
        if (now > deadline || (held && now - held > hold_ns))
            return GATE_BUSY;
        nanosleep(&nap, NULL);
    }
}

void barrier_open(void)
{
    atomic_store(&barrier_closed, 0);
    syscall(SYS_futex, &barrier_closed, FUTEX_WAKE_PRIVATE, INT_MAX);
}

int64_t barrier_held_since(void)
{
    return first_held_ns;
}

bool barrier_breached(void)
{
    return breached;
}

uint64_t barrier_submissions(void)
{
    uint64_t total = 0;

    for (struct passer *each = passers; each; each = each->next)
        total += atomic_load_explicit(&each->submissions, memory_order_relaxed);
    return total;
}
