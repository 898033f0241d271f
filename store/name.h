/* Profile names. They never become file names. */
#pragma once

#include <stddef.h>

#include "util/error.h"

#define PROFILE_NAME_LIMIT 200

int profile_name_check(const char *name, struct error *error);
/* A valid name made from a file's or a program's, for the caller to free. */
char *profile_name_from_source(const char *source);
/* The length of a path without the extensions of traces and programs. */
size_t trace_stem_size(const char *path);
