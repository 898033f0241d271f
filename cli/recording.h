/* What `record` and `doctor` share. */
#pragma once

#include <stdio.h>

#include "profiler/collector/recorder.h"

/* Prints a profile's caveats, a line each. */
void recording_print_caveats(struct store *store, const char *name, FILE *stream,
                             const char *prefix);
