#include "mcp/transport/line.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "mcp/json.h"

bool line_write(int descriptor, const char *before, const json_t *message, const char *after)
{
    struct text line = {0};
    size_t written = 0;
    bool whole;

    text_printf(&line, "%s", before);
    json_append(&line, message);
    text_printf(&line, "%s", after);
    while (!line.failed && written < line.size) {
        ssize_t count = write(descriptor, line.bytes + written, line.size - written);

        if (count >= 0)
            written += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    whole = !line.failed && written == line.size;
    text_free(&line);
    return whole;
}

bool line_is_closed(int descriptor)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLRDHUP}, 1, 0) > 0;
}
