/*
 * Errors as return values. A function that can fail takes a `struct error *` last, returns 0 or a
 * pointer on success, and -1 or NULL after filling the error. The caller starts with a zeroed
 * error and clears it. A NULL error discards the message.
 */
#pragma once

enum error_kind {
    ERROR_NONE,
    ERROR_INVALID,   /* the caller's arguments or input; the message says how to fix them */
    ERROR_NOT_FOUND, /* a named thing does not exist */
    ERROR_CANCELLED,
    ERROR_SYSTEM, /* memory, disk, a library */
};

struct error {
    enum error_kind kind;
    char *message; /* NULL if there was no memory for it: read it through error_message() */
};

/* Replaces the error. The arguments may point into the old message. */
void error_record(struct error *error, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Each is an expression worth -1. They are macros so that static analysis sees the value. */
#define error_set(error, kind, ...) (error_record(error, kind, __VA_ARGS__), error_result())
#define error_errno(error, format, ...) error_set(error, ERROR_SYSTEM, format ": %m", ##__VA_ARGS__)
#define error_no_memory(error) error_set(error, ERROR_SYSTEM, "out of memory")
/* Puts context before the message and keeps its kind. */
#define error_wrap(error, format, ...)                                                             \
    error_set(error, error_kind_of(error), format ": %s", ##__VA_ARGS__, error_message(error))

static inline int error_result(void)
{
    return -1;
}

enum error_kind error_kind_of(const struct error *error);
const char *error_message(const struct error *error);
void error_clear(struct error *error);
