#include "profiler/import/chrome/chrome.h"

static enum copy_direction direction_of(const char *name)
{
    /* CUDA, ROCm, XLA and oneAPI spellings. A is a CUDA array; M is plain host memory. */
    static const struct {
        const char *word;
        enum copy_direction direction;
    } words[] = {
        {"HtoD", COPY_HOST_TO_DEVICE},
        {"HtoA", COPY_HOST_TO_DEVICE},
        {"H2D", COPY_HOST_TO_DEVICE},
        {"M2D", COPY_HOST_TO_DEVICE},
        {"HostToDevice", COPY_HOST_TO_DEVICE},
        {"DtoH", COPY_DEVICE_TO_HOST},
        {"AtoH", COPY_DEVICE_TO_HOST},
        {"D2H", COPY_DEVICE_TO_HOST},
        {"D2M", COPY_DEVICE_TO_HOST},
        {"DeviceToHost", COPY_DEVICE_TO_HOST},
        {"DtoD", COPY_DEVICE_TO_DEVICE},
        {"AtoD", COPY_DEVICE_TO_DEVICE},
        {"DtoA", COPY_DEVICE_TO_DEVICE},
        {"AtoA", COPY_DEVICE_TO_DEVICE},
        {"D2D", COPY_DEVICE_TO_DEVICE},
        {"DeviceToDevice", COPY_DEVICE_TO_DEVICE},
        {"PtoP", COPY_PEER},
        {"P2P", COPY_PEER},
        {"HtoH", COPY_HOST_TO_HOST},
        {"H2H", COPY_HOST_TO_HOST},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i].word))
            return words[i].direction;
    return COPY_UNKNOWN;
}

static enum memory_kind memory_of(const char *text)
{
    if (strcasestr(text, "pageable"))
        return MEMORY_PAGEABLE;
    if (strcasestr(text, "pinned"))
        return MEMORY_PINNED;
    return strcasestr(text, "managed") ? MEMORY_MANAGED : MEMORY_UNKNOWN;
}

void copy_describe(struct event *event, const char *name)
{
    event->direction = (uint8_t)direction_of(name);
    if (event->memory == MEMORY_UNKNOWN)
        event->memory = (uint8_t)memory_of(name);
    if (event->memory == MEMORY_UNKNOWN &&
        (event->direction == COPY_DEVICE_TO_DEVICE || event->direction == COPY_PEER))
        event->memory = MEMORY_DEVICE;
}

/* Where the value after "key:" begins; at an empty string if there is none. */
static const char *detail(const char *details, const char *key)
{
    const char *found = strstr(details, key);

    return found ? found + strlen(key) : "";
}

static uint32_t small_number(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 10);
}

static void read_triple(const char *text, uint32_t *values)
{
    for (int i = 0; i < 3; i++) {
        values[i] = small_number(text);
        text += strspn(text, "0123456789");
        text += *text == ',';
    }
}

void xla_details_read(const char *details, struct event *event, struct launch_shape *shape)
{
    const char *size = detail(details, "size:");

    read_triple(detail(details, "grid:"), shape->grid);
    read_triple(detail(details, "block:"), shape->block);
    shape->registers = small_number(detail(details, "regs:"));
    shape->shared_bytes = small_number(detail(details, "static_shared:")) +
                          small_number(detail(details, "dynamic_shared:"));
    event->bytes = strtoull(*size ? size : detail(details, "num_bytes:"), NULL, 10);
    event->memory = (uint8_t)memory_of(details);
}

static uint32_t add_frame(struct writer *writer, uint32_t caller, const char *start,
                          const char *end)
{
    const char *close = memmem(start, (size_t)(end - start), "): ", 3);
    const char *open = close ? memrchr(start, '(', (size_t)(close - start)) : NULL;
    struct frame frame = {.caller = caller, .kind = FRAME_PYTHON};

    if (open) {
        frame.file = writer_string(writer, start, (size_t)(open - start));
        frame.line = small_number(open + 1);
        start = close + 3;
    }
    frame.name = writer_string(writer, start, (size_t)(end - start));
    return writer_frame(writer, &frame);
}

uint32_t call_stack_read(struct writer *writer, struct slice stack)
{
    uint32_t frame = 0;

    while (stack.size) {
        const char *end = stack.bytes + stack.size;
        const char *separator = memrchr(stack.bytes, ';', stack.size);
        const char *start = separator ? separator + 1 : stack.bytes;

        if (start < end)
            frame = add_frame(writer, frame, start, end);
        stack.size = separator ? (size_t)(separator - stack.bytes) : 0;
    }
    return frame;
}
