#include "profiler/collector/libraries.h"

#include <libgen.h>
#include <unistd.h>

#include "util/array.h"
#include "util/text.h"

char *libraries_find(struct error *error)
{
    static const char *const places[] = {".", "../lib/stallscope"};
    char *program = realpath("/proc/self/exe", NULL), *found = NULL;
    const char *home = program ? dirname(program) : ".";

    for (size_t i = 0; !found && i < COUNT_OF(places); i++) {
        char *shim = text_format("%s/%s/" LIBRARY_SHIM, home, places[i]);

        if (shim && access(shim, R_OK) == 0)
            found = realpath(dirname(shim), NULL);
        free(shim);
    }
    if (!found)
        error_record(error, ERROR_INVALID,
                     "this build has no CUDA profiler (" LIBRARY_SHIM " is not in %s). Build again "
                     "with the headers of CUDA 12.8 or later: set CUDA_HOME, or activate the "
                     "environment that has PyTorch's NVIDIA wheels",
                     home);
    free(program);
    return found;
}
