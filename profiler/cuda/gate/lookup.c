#include "profiler/cuda/gate/lookup.h"

#include <stdint.h>

#include "profiler/cuda/gate/layout.h"
#include "profiler/cuda/loaded.h"
#include "util/array.h"
#include "util/hash.h"

typedef void *dlsym_function(void *handle, const char *name);

extern const char gate_stubs[] __attribute__((visibility("hidden")));

static const char *const exported_names[] = {
#define ENTRY_POINT(name) #name,
#include "entry_points.inc"
};

#define EXPORTED_SLOTS COUNT_OF(exported_names)

struct slot gate_slots[EXPORTED_SLOTS + LOOKUP_SLOTS];
static _Atomic(void *) claims[LOOKUP_SLOTS]; /* an open-addressed set of wrapped functions */
static atomic_bool overflowed;

static dlsym_function *real_dlsym(void)
{
    static _Atomic(dlsym_function *) function;

    if (!function)
        function = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return function;
}

static bool is_stub(const void *address)
{
    return (uintptr_t)address - (uintptr_t)gate_stubs < COUNT_OF(gate_slots) * STUB_BYTES;
}

/* Searches a library and its dependencies. */
static void *library_symbol(const char *path, const char *name)
{
    void *handle = path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL, *found;

    if (!handle)
        return NULL;
    found = real_dlsym()(handle, name);
    dlclose(handle);
    return is_stub(found) ? NULL : found;
}

void *lookup_beside(const void *address, const char *name)
{
    const struct link_map *library = loaded_find(address);

    return library ? library_symbol(library->l_name, name) : NULL;
}

/* What the loader would have bound `name` to for `caller`, were the gate not there. */
static void *symbol_without_gate(const char *name, const void *caller)
{
    void *found = real_dlsym()(RTLD_NEXT, name);

    if (!found)
        found = lookup_beside(caller, name);
    /* Failing last leaves dlerror() as the caller expects it. */
    return found ? found : real_dlsym()(RTLD_NEXT, name);
}

const char *slot_name(size_t slot)
{
    return slot < EXPORTED_SLOTS ? exported_names[slot] : "a CUPTI function";
}

void *slot_resolve(size_t slot, const void *caller)
{
    /* After a tail call, `caller` is not the library that links the function. */
    static const char *const usual[] = {"libcuda.so.1", "libcupti.so.13", "libcupti.so.12"};
    const char *name = slot_name(slot);
    void *target = symbol_without_gate(name, caller);

    for (size_t i = 0; !target && i < COUNT_OF(usual); i++)
        target = library_symbol(usual[i], name);
    gate_slots[slot].class = call_classify(name);
    gate_slots[slot].target = target;
    return target;
}

void *lookup_wrap(const char *name, void *function)
{
    if (!function || is_stub(function))
        return function;
    for (size_t probe = 0; probe < LOOKUP_SLOTS; probe++) {
        size_t at = (hash_u64((uintptr_t)function) + probe) % LOOKUP_SLOTS;
        void *claim = NULL;

        if (atomic_compare_exchange_strong(&claims[at], &claim, function) || claim == function) {
            gate_slots[EXPORTED_SLOTS + at].class = call_classify(name);
            gate_slots[EXPORTED_SLOTS + at].target = function;
            return (void *)(gate_stubs + (EXPORTED_SLOTS + at) * STUB_BYTES);
        }
    }
    overflowed = true;
    return function;
}

bool lookup_overflowed(void)
{
    return overflowed;
}

static void *gated_dlsym(void *handle, const char *name)
{
    const void *caller = __builtin_return_address(0);
    void *found = real_dlsym()(handle, name);
    const struct link_map *owner;

    if (is_stub(found) || (!found && handle == RTLD_DEFAULT))
        found = symbol_without_gate(name, caller);
    if (!found || loaded_is_tooling(loaded_find(caller)))
        return found;
    owner = loaded_find(found);
    if (loaded_is_named(owner, "libcuda.so") || loaded_is_named(owner, "libcupti.so"))
        return lookup_wrap(name, found);
    return found;
}

void *lookup_route(void *handle, const char *name)
{
    /* A sanitizer's runtime calls dlsym before its string functions work, so use none yet. */
    bool ours = handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u' &&
                ((name[2] >= 'A' && name[2] <= 'Z') ||
                 (name[2] == 'p' && call_classify(name) == CALL_NEIGHBOUR));

    return ours ? (void *)gated_dlsym : (void *)real_dlsym();
}
