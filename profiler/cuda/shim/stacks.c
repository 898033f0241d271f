#include "profiler/cuda/shim/stacks.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

#include "profiler/cuda/loaded.h"
#include "profiler/cuda/shim/outbox.h"
#include "util/array.h"

#define DEPTH_LIMIT 512
#define CACHED_FRAME_LIMIT ((size_t)256 << 10) /* 4 MB; the cache then starts again */

struct return_slot {
    const uintptr_t *at;
    uintptr_t address;
};

struct known_stack {
    struct known_stack *next;
    uint32_t id, depth;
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
        return (struct wire_address){(uintptr_t)address, 0};
    return (struct wire_address){(uintptr_t)address - library->l_addr, module_name(library)};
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

static uint32_t stack_send(const struct unwinding *walk)
{
    struct wire_id stack = {++last_id};
    const struct link_map *previous = NULL;
    struct wire_address located = {0};
    struct text frames = {0};

    for (size_t i = 0; i < walk->slots.count; i++) {
        const char *call = (const char *)walk->slots.items[i].address - 1;
        const struct link_map *library = loaded_find(call);

        if (loaded_is_tooling(library))
            continue;
        if (library && library == previous)
            located.address = (uintptr_t)call - library->l_addr;
        else
            located = address_locate(call);
        previous = library;
        text_append(&frames, &located, sizeof(located));
    }
    if (frames.failed || !outbox_put(WIRE_WITH_TAIL(WIRE_STACK, &stack, frames.bytes, frames.size)))
        stack.id = 0;
    text_free(&frames);
    return stack.id;
}

static void stack_remember(struct stack_cache *cache, uintptr_t stack_pointer,
                           const struct unwinding *walk, uint32_t id)
{
    size_t bytes = walk->slots.count * sizeof(struct return_slot);
    struct known_stack *known;
    uint64_t *head;

    if (cache->frames > CACHED_FRAME_LIMIT)
        stack_cache_free(cache);
    known = arena_alloc(&cache->arena, sizeof(*known) + bytes);
    head = map_slot(&cache->by_stack_pointer, stack_pointer);
    if (!known || !head)
        return;
    *known = (struct known_stack){(struct known_stack *)*head, id, (uint32_t)walk->slots.count};
    memcpy(known->slots, walk->slots.items, bytes);
    *head = (uintptr_t)known;
    cache->frames += walk->slots.count;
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
    const struct known_stack *known = (void *)map_get(&cache->by_stack_pointer, stack_pointer);
    struct unwinding walk = {.floor = stack_pointer, .checkable = true};
    uint32_t id;

    for (; known; known = known->next)
        if (stack_is_current(known))
            return known->id;
    _Unwind_Backtrace(frame_note, &walk);
    id = stack_send(&walk);
    if (id && walk.checkable && walk.slots.count)
        stack_remember(cache, stack_pointer, &walk, id);
    array_free(&walk.slots);
    return id;
}

void stack_cache_free(struct stack_cache *cache)
{
    map_free(&cache->by_stack_pointer);
    arena_free(&cache->arena);
    cache->frames = 0;
}
