#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void error_record(struct error *error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    char *message;

    if (!error)
        return;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    free(error->message);
    *error = (struct error){kind, message};
}

enum error_kind error_kind_of(const struct error *error)
{
    return error ? error->kind : ERROR_NONE;
}

const char *error_message(const struct error *error)
{
    if (!error || error->kind == ERROR_NONE)
        return "no error";
    return error->message ? error->message : "out of memory";
}

void error_clear(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    *error = (struct error){0};
}
