#include "profiler/import/chrome/chrome.h"

#include "profiler/import/reader/details.h"

void copy_describe(struct event *event, const char *name)
{
    event->direction = (uint8_t)copy_direction_in(name);
    if (event->memory == MEMORY_UNKNOWN)
        event->memory = (uint8_t)memory_kind_in(name);
    if (event->memory == MEMORY_UNKNOWN &&
        (event->direction == COPY_DEVICE_TO_DEVICE || event->direction == COPY_PEER))
        event->memory = MEMORY_DEVICE;
}

void xla_details_read(const char *details, struct event *event, struct launch_shape *shape)
{
    *shape = xla_shape_in(details);
    event->bytes = xla_bytes_in(details);
    event->memory = (uint8_t)memory_kind_in(details);
}

static uint32_t add_frame(struct writer *writer, uint32_t caller, const char *start,
                          const char *end)
{
    const char *close = memmem(start, (size_t)(end - start), "): ", 3);
    const char *open = close ? memrchr(start, '(', (size_t)(close - start)) : NULL;
    struct frame frame = {.caller = caller, .kind = FRAME_PYTHON};

    if (open) {
        frame.file = writer_string(writer, start, (size_t)(open - start));
        frame.line = (uint32_t)strtoul(open + 1, NULL, 10);
        start = close + 3;
    }
    frame.name = writer_string(writer, start, (size_t)(end - start));
    return writer_frame(writer, &frame);
}

uint32_t call_stack_read(struct writer *writer, const char *stack)
{
    uint32_t frame = 0;

    for (const char *end = stack + strlen(stack); end > stack;) {
        const char *separator = memrchr(stack, ';', (size_t)(end - stack));
        const char *start = separator ? separator + 1 : stack;

        if (start < end)
            frame = add_frame(writer, frame, start, end);
        end = separator ? separator : stack;
    }
    return frame;
}
