/* Where the libraries that are loaded into a job are. */
#pragma once

#include "util/error.h"

#define LIBRARY_GATE "libstallscope-gate.so"
#define LIBRARY_SHIM "libstallscope-cuda.so"
#define LIBRARY_PROBE "stallscope-cuda-probe"

/* The folder beside this program, or ../lib/stallscope from it. The caller frees it. */
char *libraries_find(struct error *error);
