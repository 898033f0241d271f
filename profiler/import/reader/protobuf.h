/*
 * Reads the protobuf wire format from memory, without a schema and without allocating. Callers
 * descend into the messages they know, so nesting is bounded by their code, not by the input.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum proto_wire {
    PROTO_VARINT = 0,
    PROTO_FIXED64 = 1,
    PROTO_BYTES = 2,
    PROTO_FIXED32 = 5,
};

/* The unread part of a message, or a string. Copy it to read it twice. */
struct proto {
    const uint8_t *next, *end;
    /* Set when this message, or one inside it, turns out to be malformed. May be NULL. */
    bool *malformed;
};

struct proto_field {
    uint32_t number;
    enum proto_wire wire;
    uint64_t value;     /* a scalar's bits; 0 for PROTO_BYTES */
    struct proto bytes; /* empty unless PROTO_BYTES */
};

static inline struct proto proto_of(const void *bytes, size_t size, bool *malformed)
{
    const uint8_t *start = bytes ? bytes : (const void *)"";

    return (struct proto){start, start + size, malformed};
}

static inline size_t proto_size(struct proto message)
{
    return message.next ? (size_t)(message.end - message.next) : 0;
}

/* Takes one varint. False, with nothing taken, if it is cut or longer than ten bytes. */
bool proto_varint(struct proto *message, uint64_t *value);
/* Takes the next field. False at the end, and at a malformed field. */
bool proto_next(struct proto *message, struct proto_field *field);
/*
 * As proto_next, for the start of a file or what is left of a cut one: a PROTO_BYTES field that
 * runs past the end is shortened, and *cut is set.
 */
bool proto_next_partial(struct proto *message, struct proto_field *field, bool *cut);
/* Takes the next value of a repeated varint field, packed or not. */
bool proto_next_repeated(struct proto_field *field, uint64_t *value);

/* The last field with this number. Its `number` is 0 if there is none. */
struct proto_field proto_find(struct proto message, uint32_t number);

double proto_double(const struct proto_field *field);
bool proto_equals(struct proto string, const char *other);
