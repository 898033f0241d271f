#include "profiler/cuda/shim/stacks.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

#include "profiler/cuda/loaded.h"
#include "profiler/cuda/shim/outbox.h"
#include "util/hash.h"

#define DEPTH_LIMIT 512
#define CACHED_FRAME_LIMIT ((size_t)256 << 10) /* 4 MB; the cache then starts again */
#define CACHED_ID_LIMIT ((size_t)128 << 10)

struct return_slot {
    const uintptr_t *at;
    uintptr_t address;
};

struct known_stack {
    struct known_stack *next;
    uint32_t depth;
    struct return_slot slots[];
};

struct unwinding {
    ARRAY_OF(struct return_slot) slots;
    uintptr_t floor; /* frames below this are the unwinder's own */
    bool checkable;
};

static atomic_uint last_id;

static uint32_t module_name(const struct link_map *library)
{
    const char *path = library->l_name[0] ? library->l_name : "/proc/self/exe";
    char *resolved;
    uint32_t name;

    if (library->l_name[0] == '/')
        return outbox_name(path);
    resolved = realpath(path, NULL);
    name = resolved ? outbox_name(resolved) : 0;
    free(resolved);
    return name;
}

struct wire_address address_locate(const void *address)
{
    const struct link_map *library = loaded_find(address);

    if (!library)
        return (struct wire_address){(uintptr_t)address, 0, WIRE_FRAME_NATIVE};
    return (struct wire_address){(uintptr_t)address - library->l_addr, module_name(library),
                                 WIRE_FRAME_NATIVE};
}

static _Unwind_Reason_Code frame_note(struct _Unwind_Context *frame, void *context)
{
    struct unwinding *walk = context;
    struct return_slot slot = {(const uintptr_t *)_Unwind_GetCFA(frame) - 1, _Unwind_GetIP(frame)};

    if (!slot.address || (walk->slots.count == 0 && (uintptr_t)slot.at < walk->floor))
        return _URC_NO_REASON;
    /* Not so for a signal's frame. */
    walk->checkable &= *slot.at == slot.address;
    if (!array_push(&walk->slots, slot) || walk->slots.count == DEPTH_LIMIT)
        return _URC_END_OF_STACK;
    return _URC_NO_REASON;
}

/* Appends the Python frames from `next` on that lie inside a place on the native stack. */
static size_t python_append(const struct python_stack *python, size_t next, uintptr_t place,
                            struct text *frames)
{
    for (; next < python->frames.count && python->frames.items[next].c_stack <= place; next++) {
        struct wire_address described = python_describe(&python->frames.items[next]);

        text_append(frames, &described, sizeof(described));
    }
    return next;
}

static uint32_t stack_send(const struct known_stack *native, const struct python_stack *python)
{
    struct wire_id stack = {++last_id};
    const struct link_map *previous = NULL;
    struct wire_address located = {0};
    struct text frames = {0};
    size_t merged = 0;

    for (size_t i = 0; i < native->depth; i++) {
        const char *call = (const char *)native->slots[i].address - 1;
        const struct link_map *library = loaded_find(call);

        merged = python_append(python, merged, (uintptr_t)native->slots[i].at, &frames);
        if (loaded_is_tooling(library) || (python->frames.count && python_is_library(library)))
            continue;
        if (library && library == previous)
            located.address = (uintptr_t)call - library->l_addr;
        else
            located = address_locate(call);
        previous = library;
        text_append(&frames, &located, sizeof(located));
    }
    python_append(python, merged, UINTPTR_MAX, &frames);
    if (frames.failed || !outbox_put(WIRE_WITH_TAIL(WIRE_STACK, &stack, frames.bytes, frames.size)))
        stack.id = 0;
    text_free(&frames);
    return stack.id;
}

/* NULL when out of memory. */
static const struct known_stack *stack_unwind(struct stack_cache *cache, uintptr_t stack_pointer)
{
    struct unwinding walk = {.floor = stack_pointer, .checkable = true};
    struct known_stack *known;
    uint64_t *head;

    _Unwind_Backtrace(frame_note, &walk);
    known =
        arena_alloc(&cache->arena, sizeof(*known) + walk.slots.count * sizeof(struct return_slot));
    for (; known && known->depth < walk.slots.count; known->depth++)
        known->slots[known->depth] = walk.slots.items[known->depth];
    cache->frames += walk.slots.count + 1;
    if (known && walk.checkable && (head = map_slot(&cache->by_stack_pointer, stack_pointer))) {
        known->next = (struct known_stack *)*head;
        *head = (uintptr_t)known;
    }
    array_free(&walk.slots);
    return known;
}

/* Innermost first: each match shows that the next frame exists, so its word is safe to read. */
static bool stack_is_current(const struct known_stack *known)
{
    for (uint32_t i = 0; i < known->depth; i++)
        if (*known->slots[i].at != known->slots[i].address)
            return false;
    return true;
}

__attribute__((noinline)) uint32_t stack_capture(struct stack_cache *cache)
{
    uintptr_t stack_pointer = (uintptr_t)__builtin_frame_address(0);
    const struct known_stack *native;
    uint64_t *id;

    if (cache->frames > CACHED_FRAME_LIMIT || cache->ids.count > CACHED_ID_LIMIT)
        stack_cache_free(cache);
    native = (void *)map_get(&cache->by_stack_pointer, stack_pointer);
    while (native && !stack_is_current(native))
        native = native->next;
    if (!native && !(native = stack_unwind(cache, stack_pointer)))
        return 0;
    id = map_slot(&cache->ids, hash_combine(python_walk(&cache->python), (uintptr_t)native));
    if (id && !*id)
        *id = stack_send(native, &cache->python);
    return id ? (uint32_t)*id : 0;
}

void stack_cache_free(struct stack_cache *cache)
{
    map_free(&cache->by_stack_pointer);
    map_free(&cache->ids);
    arena_free(&cache->arena);
    array_free(&cache->python.frames);
    cache->frames = 0;
}
