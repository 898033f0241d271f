/* What happens around each driver call, and the interface for the shim. */
#include "profiler/cuda/gate/gate.h"

#include <cuda.h>
#include <unistd.h>

#include "profiler/cuda/gate/barrier.h"
#include "profiler/cuda/gate/handles.h"
#include "profiler/cuda/gate/layout.h"
#include "profiler/cuda/gate/lookup.h"

/* On the trampoline's stack. */
struct gate_call {
    void *arguments[6];
    double floats[2];
    size_t slot;
    const void *caller;
    struct passer *counted; /* NULL if the call passes unseen */
};

_Static_assert(offsetof(struct gate_call, floats) == CALL_FLOATS, "layout.h");
_Static_assert(offsetof(struct gate_call, slot) == CALL_SLOT, "layout.h");
_Static_assert(offsetof(struct gate_call, caller) == CALL_CALLER, "layout.h");
_Static_assert(sizeof(struct gate_call) <= CALL_BYTES, "layout.h");

/* For stubs.S: the first returns the function to call, the second the call's result. */
void *gate_enter(struct gate_call *call);
uintptr_t gate_leave(const struct gate_call *call, uintptr_t result);

/* glibc's support for C++ thread_local objects. */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
extern void *__dso_handle;

static struct handles contexts, captures;
static atomic_uint context_generation;
static _Atomic uint64_t devices;
static atomic_bool has_neighbour;
static _Atomic(const struct gate_hooks *) hooks;

static CUresult missing_function(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

static void hooks_run_before(const struct gate_call *call, enum call_class class)
{
    const struct gate_hooks *shim;

    if (class == CALL_NEIGHBOUR)
        has_neighbour = true;
    shim = hooks;
    if (shim && class == CALL_NEIGHBOUR)
        shim->neighbour_starting(slot_name(call->slot));
    else if (shim)
        shim->context_ending();
}

void *gate_enter(struct gate_call *call)
{
    void *target = atomic_load_explicit(&gate_slots[call->slot].target, memory_order_acquire);
    struct passer *self = passer_self();
    enum call_class class;

    call->counted = NULL;
    if (!target && !(target = slot_resolve(call->slot, call->caller)))
        return (void *)missing_function;
    if (!self || self->exempt)
        return target;
    class = gate_slots[call->slot].class;
    if ((class == CALL_NEIGHBOUR || class == CALL_CONTEXT_DESTROY ||
         class == CALL_CONTEXT_RELEASE) &&
        !passer_depth(self))
        hooks_run_before(call, class);
    barrier_enter(self);
    call->counted = self;
    return target;
}

/* A real driver function, found at first use beside the one being called. */
static void *driver_function(_Atomic(void *) *cache, const struct gate_call *call, const char *name)
{
    if (!*cache)
        *cache = lookup_beside(gate_slots[call->slot].target, name);
    return *cache;
}

static void submission_note(const struct gate_call *call)
{
    static _Atomic(void *) current_cache, device_cache;
    CUresult (*get_current)(CUcontext *) = driver_function(&current_cache, call, "cuCtxGetCurrent");
    CUresult (*get_device)(CUdevice *);
    CUdevice device;
    struct passer *self = call->counted;
    unsigned generation = context_generation;
    CUcontext context = NULL;

    atomic_store_explicit(&self->submissions, self->submissions + 1, memory_order_relaxed);
    if (!get_current || get_current(&context) || !context ||
        (context == self->context && generation == self->context_generation))
        return;
    self->context = context;
    self->context_generation = generation;
    handles_add(&contexts, context);
    get_device = driver_function(&device_cache, call, "cuCtxGetDevice");
    if (get_device && !get_device(&device) && device >= 0 && device < 64)
        devices |= UINT64_C(1) << device;
}

/* The default stream can be captured only where it means the thread's own. */
static bool stream_is_per_thread(CUstream stream)
{
    return !stream || stream == CU_STREAM_PER_THREAD;
}

static void *capture_key(const struct gate_call *call)
{
    return stream_is_per_thread(call->arguments[0]) ? call->counted : call->arguments[0];
}

/* Some failures to end a capture leave it running, so ask. */
static bool capture_has_ended(const struct gate_call *call)
{
    static _Atomic(void *) cache;
    CUresult (*is_capturing)(CUstream, CUstreamCaptureStatus *) =
        driver_function(&cache, call, "cuStreamIsCapturing");
    CUstream stream = call->arguments[0];
    CUstreamCaptureStatus status;

    return is_capturing &&
           !is_capturing(stream_is_per_thread(stream) ? CU_STREAM_PER_THREAD : stream, &status) &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

static void success_note(const struct gate_call *call, enum call_class class)
{
    void **function = call->arguments[1];

    switch (class) {
    case CALL_KERNEL:
    case CALL_GRAPH:
    case CALL_MEMORY:
        submission_note(call);
        break;
    case CALL_LOOKUP:
        if (function)
            *function = lookup_wrap(call->arguments[0], *function);
        break;
    case CALL_CAPTURE_BEGIN:
        handles_add(&captures, capture_key(call));
        break;
    case CALL_CAPTURE_END:
    case CALL_STREAM_DESTROY:
        handles_remove(&captures, capture_key(call));
        break;
    case CALL_CONTEXT_DESTROY:
        handles_remove(&contexts, call->arguments[0]);
        context_generation++;
        break;
    default:
        break;
    }
}

uintptr_t gate_leave(const struct gate_call *call, uintptr_t result)
{
    enum call_class class = gate_slots[call->slot].class;
    bool succeeded = (CUresult)result == CUDA_SUCCESS;
    const struct gate_hooks *shim;

    if (!call->counted)
        return result;
    if (class != CALL_OTHER &&
        (succeeded || (class == CALL_CAPTURE_END && capture_has_ended(call))))
        success_note(call, class);
    barrier_leave(call->counted);
    if (class == CALL_LOAD && succeeded && (shim = hooks))
        shim->code_loaded(call->arguments[1]);
    return result;
}

static void main_thread_exiting(void *unused)
{
    const struct gate_hooks *shim = hooks;

    (void)unused;
    if (shim)
        shim->exiting();
}

/*
 * CUPTI's destructors crash a process in which it is still at work, and being registered late, they
 * run before any atexit handler of ours. Only the exiting thread's own destructors run earlier.
 */
__attribute__((constructor)) static void gate_loaded(void)
{
    if (gettid() == getpid())
        __cxa_thread_atexit_impl(main_thread_exiting, NULL, &__dso_handle);
}

static bool gate_capturing(void)
{
    void *streams[GATE_CONTEXT_LIMIT];

    return handles_copy(&captures, streams) > 0;
}

static enum gate_result gate_close(int64_t wait_ns, int64_t hold_ns)
{
    enum gate_result result = barrier_close(wait_ns, hold_ns, gate_capturing);

    return lookup_overflowed() ? GATE_BUSY : result;
}

static bool gate_inside(void)
{
    return current_passer && (current_passer->exempt || passer_depth(current_passer));
}

static void gate_exempt(bool exempt)
{
    struct passer *self = passer_self();

    if (self)
        self->exempt = exempt;
}

static size_t gate_contexts(void *copy[GATE_CONTEXT_LIMIT])
{
    return handles_copy(&contexts, copy);
}

static uint64_t gate_devices(void)
{
    return devices;
}

static bool gate_has_neighbour(void)
{
    return has_neighbour;
}

static void gate_set_hooks(const struct gate_hooks *given)
{
    hooks = given;
}

__attribute__((visibility("default"))) const struct gate *stallscope_gate(void)
{
    static const struct gate gate = {
        .size = sizeof(gate),
        .close = gate_close,
        .open = barrier_open,
        .held_since = barrier_held_since,
        .breached = barrier_breached,
        .inside = gate_inside,
        .exempt = gate_exempt,
        .submissions = barrier_submissions,
        .contexts = gate_contexts,
        .devices = gate_devices,
        .has_neighbour = gate_has_neighbour,
        .set_hooks = gate_set_hooks,
    };

    return &gate;
}
