#include "profiler/cuda/shim/libraries.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profiler/cuda/loaded.h"
#include "profiler/cuda/shim/outbox.h"
#include "util/array.h"

#define OLDEST_CUPTI 26 /* 12.8: older ones cannot sample and trace together, or detach safely */

struct driver driver;
struct cupti cupti;

#define DRIVER_BIND(name) bound &= (driver.name = dlsym(library, #name)) != NULL;
#define CUPTI_BIND(name) bound &= (cupti.name = dlsym(library, #name)) != NULL;

bool driver_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    bool bound = library != NULL;

    if (library) {
        DRIVER_FUNCTIONS(DRIVER_BIND)
    }
    if (!bound)
        outbox_notice("cupti_unavailable", 1,
                      "Nothing was recorded: the NVIDIA driver is older than CUDA 12.5.");
    return bound;
}

static void *library_open(const char *folder, int major, int flags)
{
    char *path = text_format("%slibcupti.so.%d", folder, major);
    void *library = path ? dlopen(path, RTLD_LAZY | flags) : NULL;

    free(path);
    return library;
}

static void *toolkit_open(const char *root, int major)
{
    static const char *const folders[] = {"lib64", "extras/CUPTI/lib64", "lib"};
    void *library = NULL;

    for (size_t i = 0; root && !library && i < COUNT_OF(folders); i++) {
        char *folder = text_format("%s/%s/", root, folders[i]);

        library = folder ? library_open(folder, major, 0) : NULL;
        free(folder);
    }
    return library;
}

/* The job's own copy comes first: two copies in one process would not know of each other. */
static void *cupti_open(void)
{
    const char *chosen = getenv("STALLSCOPE_CUPTI");
    void *library = NULL;
    int version = 0;

    driver.cuDriverGetVersion(&version);
    for (int major = version / 1000; !library && major >= 11; major--)
        library = library_open("", major, RTLD_NOLOAD);
    if (!library && chosen)
        return dlopen(chosen, RTLD_LAZY);
    for (int major = version / 1000; !library && major >= 12; major--) {
        library = library_open("", major, 0);
        if (!library)
            library = toolkit_open(getenv("CUDA_HOME"), major);
        if (!library)
            library = toolkit_open("/usr/local/cuda", major);
    }
    return library;
}

bool cupti_load(void)
{
    struct link_map *loaded;
    uint32_t version = 0;
    bool bound = true;
    void *library;

    if (cupti.path)
        return true;
    library = cupti_open();
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &loaded)) {
        outbox_notice(
            "cupti_unavailable", 1,
            "Nothing was recorded: libcupti was not found. Install the CUDA toolkit or "
            "the nvidia-cuda-cupti wheel, and set STALLSCOPE_CUPTI to the library's path.");
        return false;
    }
    CUPTI_FUNCTIONS(CUPTI_BIND)
    if (!bound || cupti.cuptiGetVersion(&version) || version < OLDEST_CUPTI) {
        outbox_notice("cupti_unavailable", 1,
                      "Nothing was recorded: the job's CUPTI (API version %u) is older than 12.8.",
                      version);
        return false;
    }
    cupti.path = loaded->l_name;
    return true;
}

void cupti_preload_sampling(void)
{
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so"};
    static bool done;
    int folder_size = (int)(basename(cupti.path) - cupti.path);

    for (size_t i = 0; !done && i < COUNT_OF(names); i++) {
        char *path = text_format("%.*s%s", folder_size, cupti.path, names[i]);
        void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
        struct dl_find_object found;
        struct link_map *loaded;

        if (library && !dlinfo(library, RTLD_DI_LINKMAP, &loaded) &&
            !_dl_find_object(loaded->l_ld, &found))
            madvise(found.dlfo_map_start, (char *)found.dlfo_map_end - (char *)found.dlfo_map_start,
                    MADV_WILLNEED);
        free(path);
    }
    done = true;
}

const char *cupti_describe(CUptiResult result)
{
    const char *name = NULL;

    return cupti.cuptiGetResultString(result, &name) || !name ? "an unknown error" : name;
}
