#include "profiler/wire/wire.h"

void wire_read_fixed(const struct wire_message *message, void *out, size_t size)
{
    memset(out, 0, size);
    memcpy(out, message->fixed, message->fixed_size < size ? message->fixed_size : size);
}

size_t wire_size(const struct wire_message *message)
{
    return (sizeof(struct wire_header) + message->fixed_size + message->tail_size + 7) & ~(size_t)7;
}

void wire_append(struct text *stream, const struct wire_message *message)
{
    static const char padding[8];
    struct wire_header header = {(uint16_t)message->type, (uint16_t)message->fixed_size,
                                 (uint32_t)message->tail_size};

    text_append(stream, &header, sizeof(header));
    text_append(stream, message->fixed, message->fixed_size);
    text_append(stream, message->tail, message->tail_size);
    text_append(stream, padding, -(message->fixed_size + message->tail_size) % 8);
}

ptrdiff_t wire_parse(const char *bytes, size_t size, struct wire_message *message)
{
    struct wire_header header;

    if (size < sizeof(header))
        return 0;
    memcpy(&header, bytes, sizeof(header));
    *message = (struct wire_message){header.type, bytes + sizeof(header), header.fixed_size, NULL,
                                     header.tail_size};
    if (wire_size(message) > WIRE_MESSAGE_LIMIT)
        return -1;
    if (wire_size(message) > size)
        return 0;
    message->tail = bytes + sizeof(header) + header.fixed_size;
    return (ptrdiff_t)wire_size(message);
}

void wire_consume(struct text *stream, size_t size)
{
    if (!size)
        return;
    memmove(stream->bytes, stream->bytes + size, stream->size - size);
    text_truncate(stream, stream->size - size);
}
