/* Which loaded library holds an address. It takes no lock, so it is safe on any of a job's threads.
 */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

#include "util/text.h"

/* NULL for an address in no library, such as generated code. */
static inline const struct link_map *loaded_find(const void *address)
{
    struct dl_find_object found;

    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

static inline bool loaded_is_named(const struct link_map *library, const char *prefix)
{
    return library && text_starts_with(basename(library->l_name), prefix);
}

/* Whether it is the driver, CUPTI or this profiler, rather than part of the job. */
static inline bool loaded_is_tooling(const struct link_map *library)
{
    return loaded_is_named(library, "libcuda.so") || loaded_is_named(library, "libcupti.so") ||
           loaded_is_named(library, "libnvperf_") || loaded_is_named(library, "libstallscope-");
}
