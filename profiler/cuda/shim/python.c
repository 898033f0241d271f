#include "profiler/cuda/shim/python.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#include "profiler/cuda/loaded.h"
#include "profiler/cuda/shim/outbox.h"
#include "util/hash.h"
#include "util/utf8.h"

#define DEPTH_LIMIT 256
#define OBJECT_TYPE 8
#define STRING_LENGTH 16
#define STRING_STATE 32
#define OWNED_BY_C_STACK 3

/* Offsets on x86-64, from each version's headers. */
struct layout {
    int minor;
    size_t thread_frame; /* the current frame; in 3.11 and 3.12, the C frame that holds it */
    size_t thread_c_frame, c_frame_current, c_frame_previous;
    size_t frame_previous, frame_code, frame_instruction, frame_marker;
    size_t code_file, code_name, code_instructions;
    size_t ascii_data, wide_data;
};

static const struct layout layouts[] = {
    {10, 24, 48, 0, 8, 24, 32, 96, 0, 104, 112, 0, 48, 72},
    {11, 56, 56, 8, 16, 48, 32, 56, 68, 112, 120, 184, 48, 72},
    {12, 56, 0, 0, 0, 8, 0, 56, 70, 112, 120, 192, 40, 56},
    {13, 72, 0, 0, 0, 8, 0, 56, 70, 112, 120, 200, 40, 56},
};

static struct {
    _Atomic(const struct layout *) layout; /* NULL: no frames are read */
    atomic_bool verified;
    const char *(*this_thread)(void);
    int (*is_finalizing)(void);
    int (*line_at)(const char *code, int offset);
    const char *code_type;
    const struct link_map *library;
} python;

static void python_refuse(const char *version)
{
    python.layout = NULL;
    outbox_notice("python_unsupported", 1,
                  "Stacks have native frames only: Python frames can be read from ordinary builds "
                  "of CPython 3.10 to 3.13, and this is %.*s.",
                  (int)strcspn(version, "(\n"), version);
}

void python_find(void)
{
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *version = get_version ? get_version() : NULL;
    const struct link_map *library = loaded_find(get_version);

    if (!version)
        return;
    python.this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing");
    if (!python.is_finalizing)
        python.is_finalizing = dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    if (loaded_is_named(library, "libpython") ||
        text_starts_with(program_invocation_short_name, "python"))
        python.library = library;
    /* Free-threaded and debug builds lay their objects out differently. */
    if (python.this_thread && python.line_at && python.code_type && python.is_finalizing &&
        text_starts_with(version, "3.") && !strstr(version, "free-threading") &&
        !dlsym(RTLD_DEFAULT, "_Py_NegativeRefcount"))
        for (size_t i = 0; i < COUNT_OF(layouts); i++)
            if (layouts[i].minor == strtol(version + 2, NULL, 10))
                python.layout = &layouts[i];
    if (!python.layout)
        python_refuse(version);
}

bool python_is_library(const struct link_map *library)
{
    return library && library == python.library;
}

/* Until the layout has proved right, a wrong pointer must give NULL rather than a crash. */
static const char *pointer_at(const char *object, size_t offset)
{
    const char *value = NULL;

    if (!object)
        return NULL;
    if (python.verified)
        memcpy(&value, object + offset, sizeof(value));
    else
        process_vm_readv(getpid(), &(struct iovec){&value, sizeof(value)}, 1,
                         &(struct iovec){(void *)(object + offset), sizeof(value)}, 1, 0);
    return value;
}

static bool is_code(const char *object)
{
    return pointer_at(object, OBJECT_TYPE) == python.code_type;
}

static const char *frame_current(const struct layout *layout, const char *thread)
{
    const char *frame = pointer_at(thread, layout->thread_frame);

    if (layout->minor == 11 || layout->minor == 12)
        frame = pointer_at(frame, layout->c_frame_current);
    if (!frame || python.verified)
        return frame;
    python.verified = is_code(pointer_at(frame, layout->frame_code));
    return python.verified ? frame : NULL;
}

static int instruction_offset(const struct layout *layout, const char *frame, const char *code)
{
    int index;

    if (layout->minor > 10)
        return (int)(pointer_at(frame, layout->frame_instruction) - code -
                     layout->code_instructions);
    memcpy(&index, frame + layout->frame_instruction, sizeof(index));
    return 2 * index;
}

/*
 * Before 3.12 each entry into the interpreter has a C frame, chained beside the Python frames.
 * Since then it has a marker frame among them instead. Both lie on the native stack.
 */
uint64_t python_walk(struct python_stack *stack)
{
    const struct layout *layout = python.layout;
    const char *thread = layout && !python.is_finalizing() ? python.this_thread() : NULL;
    const char *frame = thread ? frame_current(layout, thread) : NULL;
    const char *c_frame =
        frame && layout->thread_c_frame ? pointer_at(thread, layout->thread_c_frame) : NULL;
    size_t placed = 0;
    uint64_t hash = 0;

    stack->frames.count = 0;
    for (; frame && stack->frames.count < DEPTH_LIMIT;
         frame = pointer_at(frame, layout->frame_previous)) {
        struct python_frame found = {pointer_at(frame, layout->frame_code), 0, (uintptr_t)c_frame};

        if (layout->minor >= 12 && frame[layout->frame_marker] == OWNED_BY_C_STACK) {
            while (placed < stack->frames.count)
                stack->frames.items[placed++].c_stack = (uintptr_t)frame;
            continue;
        }
        if (!is_code(found.code))
            break;
        found.offset = instruction_offset(layout, frame, found.code);
        if (!array_push(&stack->frames, found))
            break;
        /* The name too, since a freed code object's address may be reused. */
        hash = hash_combine(hash + (uintptr_t)pointer_at(found.code, layout->code_name),
                            (uintptr_t)found.code ^ (uint64_t)found.offset << 48);
        if (layout->minor == 10 || (layout->minor == 11 && frame[layout->frame_marker]))
            c_frame = pointer_at(c_frame, layout->c_frame_previous);
    }
    return hash;
}

/* Only a compact string, as every name is, holds its characters in place. */
static uint32_t string_name(const struct layout *layout, const char *string)
{
    unsigned state = (unsigned char)string[STRING_STATE], width = state >> 2 & 7;
    const char *data = string + (state & 0x40 ? layout->ascii_data : layout->wide_data);
    size_t length = state & 0x20 && width <= 4 ? (size_t)pointer_at(string, STRING_LENGTH) : 0;
    struct text text = {0};
    uint32_t name;

    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;

        memcpy(&character, data + i * width, width);
        utf8_append_code(&text, character);
    }
    name = outbox_name(text_string(&text));
    text_free(&text);
    return name;
}

struct wire_address python_describe(const struct python_frame *frame)
{
    const struct layout *layout = python.layout;
    uint64_t function = string_name(layout, pointer_at(frame->code, layout->code_name));
    int line = python.line_at(frame->code, frame->offset);

    return (struct wire_address){function << 32 | (uint32_t)(line > 0 ? line : 0),
                                 string_name(layout, pointer_at(frame->code, layout->code_file)),
                                 WIRE_FRAME_PYTHON};
}
