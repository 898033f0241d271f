#include "profiler/import/iaprof/stalls.h"

#include <ctype.h>
#include <errno.h>

bool stalls_push_frames(struct writer *writer, uint32_t *stack, const char *frames, size_t size)
{
    const char *end = frames + size;

    for (int depth = 0; frames < end; depth++) {
        const char *separator = memchr(frames, ';', (size_t)(end - frames));
        const char *name = frames;
        size_t length = (size_t)((separator ? separator : end) - name);
        struct frame frame = {.caller = *stack, .kind = FRAME_NATIVE};

        if (depth == STACK_DEPTH_LIMIT)
            return false;
        frames = separator ? separator + 1 : end;
        if (length >= 4 && memcmp(name + length - 4, "_[k]", 4) == 0) {
            frame.kind = FRAME_OS_KERNEL;
            length -= 4;
        } else if (length > 4 && memcmp(name, "py::", 4) == 0) {
            frame.kind = FRAME_PYTHON;
        }
        if ((frame.name = writer_string(writer, name, length)))
            *stack = writer_frame(writer, &frame);
    }
    return true;
}

void stalls_add(struct writer *writer, struct stall_sample sample)
{
    if (!sample.at.samples)
        return;
    if (!sample.at.kernel)
        sample.at.kernel = writer_cstring(writer, "[unknown]");
    if (!sample.at.reason)
        sample.at.reason = writer_cstring(writer, "unknown");
    sample.weight = 1;
    writer_add_stall_total(writer, &sample.at);
    writer_add_stall_sample(writer, &sample);
}

bool stalls_parse_number(const char *text, int base, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, base);
    return isxdigit((unsigned char)*text) && !*end && !errno;
}
