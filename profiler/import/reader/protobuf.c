#include "profiler/import/reader/protobuf.h"

#include <string.h>

#define LARGEST_FIELD_NUMBER ((1U << 29) - 1)

bool proto_varint(struct proto *message, uint64_t *value)
{
    const uint8_t *next = message->next;
    uint64_t sum = 0;

    for (int shift = 0; shift < 70 && next != message->end; shift += 7) {
        sum |= (uint64_t)(*next & 0x7f) << shift;
        if (!(*next++ & 0x80)) {
            message->next = next;
            *value = sum;
            return true;
        }
    }
    return false;
}

static bool take_fixed(struct proto *message, size_t size, uint64_t *value)
{
    if (proto_size(*message) < size)
        return false;
    for (size_t i = 0; i < size; i++)
        *value |= (uint64_t)*message->next++ << (8 * i);
    return true;
}

static bool take_field(struct proto *message, struct proto_field *field, bool *cut)
{
    uint64_t tag, size;

    if (!proto_varint(message, &tag) || tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD_NUMBER)
        return false;
    *field = (struct proto_field){
        .number = (uint32_t)(tag >> 3),
        .wire = (enum proto_wire)(tag & 7),
        .bytes = {message->next, message->next, message->malformed},
    };
    switch (field->wire) {
    case PROTO_VARINT:
        return proto_varint(message, &field->value);
    case PROTO_FIXED64:
        return take_fixed(message, 8, &field->value);
    case PROTO_FIXED32:
        return take_fixed(message, 4, &field->value);
    case PROTO_BYTES:
        if (!proto_varint(message, &size))
            return false;
        if (size > proto_size(*message)) {
            if (!cut)
                return false;
            *cut = true;
            size = proto_size(*message);
        }
        field->bytes.next = message->next;
        field->bytes.end = message->next += size;
        return true;
    }
    return false;
}

bool proto_next_partial(struct proto *message, struct proto_field *field, bool *cut)
{
    if (message->next == message->end)
        return false;
    if (take_field(message, field, cut))
        return true;
    message->next = message->end;
    if (message->malformed)
        *message->malformed = true;
    return false;
}

bool proto_next(struct proto *message, struct proto_field *field)
{
    return proto_next_partial(message, field, NULL);
}

bool proto_next_repeated(struct proto_field *field, uint64_t *value)
{
    if (field->wire == PROTO_BYTES)
        return proto_varint(&field->bytes, value);
    /* A lone value: hand it over, and leave an empty packed list. */
    *value = field->value;
    field->wire = PROTO_BYTES;
    return true;
}

struct proto_field proto_find(struct proto message, uint32_t number)
{
    struct proto_field field, found = {.wire = PROTO_BYTES, .bytes = proto_of(NULL, 0, NULL)};

    while (proto_next(&message, &field))
        if (field.number == number)
            found = field;
    return found;
}

double proto_double(const struct proto_field *field)
{
    double value;

    memcpy(&value, &field->value, sizeof(value));
    return value;
}

bool proto_equals(struct proto string, const char *other)
{
    size_t size = strlen(other);

    return proto_size(string) == size && (!size || memcmp(string.next, other, size) == 0);
}
