/* Writes a message to a descriptor that a client reads. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* False if it could not be written whole. */
bool line_write(int descriptor, const char *before, const json_t *message, const char *after);
/* Whether the other end of a pipe or socket is closed. */
bool line_is_closed(int descriptor);
