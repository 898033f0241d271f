#include "profiler/import/reader/details.h"

#include <string.h>
#include <strings.h>

#include "util/array.h"

enum copy_direction copy_direction_in(const char *name)
{
    /* CUDA, ROCm, XLA and oneAPI spellings. A is a CUDA array; M is plain host memory. */
    static const struct {
        const char *word;
        enum copy_direction direction;
    } words[] = {
        {"HtoD", COPY_HOST_TO_DEVICE},
        {"HtoA", COPY_HOST_TO_DEVICE},
        {"H2D", COPY_HOST_TO_DEVICE},
        {"M2D", COPY_HOST_TO_DEVICE},
        {"HostToDevice", COPY_HOST_TO_DEVICE},
        {"HOST_TO_DEVICE", COPY_HOST_TO_DEVICE},
        {"DtoH", COPY_DEVICE_TO_HOST},
        {"AtoH", COPY_DEVICE_TO_HOST},
        {"D2H", COPY_DEVICE_TO_HOST},
        {"D2M", COPY_DEVICE_TO_HOST},
        {"DeviceToHost", COPY_DEVICE_TO_HOST},
        {"DEVICE_TO_HOST", COPY_DEVICE_TO_HOST},
        {"DtoD", COPY_DEVICE_TO_DEVICE},
        {"AtoD", COPY_DEVICE_TO_DEVICE},
        {"DtoA", COPY_DEVICE_TO_DEVICE},
        {"AtoA", COPY_DEVICE_TO_DEVICE},
        {"D2D", COPY_DEVICE_TO_DEVICE},
        {"DeviceToDevice", COPY_DEVICE_TO_DEVICE},
        {"DEVICE_TO_DEVICE", COPY_DEVICE_TO_DEVICE},
        {"PtoP", COPY_PEER},
        {"P2P", COPY_PEER},
        {"HtoH", COPY_HOST_TO_HOST},
        {"H2H", COPY_HOST_TO_HOST},
        {"HostToHost", COPY_HOST_TO_HOST},
        {"HOST_TO_HOST", COPY_HOST_TO_HOST},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i].word))
            return words[i].direction;
    return COPY_UNKNOWN;
}

enum memory_kind memory_kind_in(const char *text)
{
    if (strcasestr(text, "pageable"))
        return MEMORY_PAGEABLE;
    if (strcasestr(text, "pinned"))
        return MEMORY_PINNED;
    return strcasestr(text, "managed") ? MEMORY_MANAGED : MEMORY_UNKNOWN;
}

/* Where the value after "key:" begins; at an empty string if there is none. */
static const char *detail(const char *details, const char *key)
{
    const char *found = strstr(details, key);

    return found ? found + strlen(key) : "";
}

static uint32_t small_number(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 10);
}

static void read_triple(const char *text, uint32_t *values)
{
    for (int i = 0; i < 3; i++) {
        values[i] = small_number(text);
        text += strspn(text, "0123456789");
        text += *text == ',';
    }
}

struct launch_shape xla_shape_in(const char *details)
{
    struct launch_shape shape = {
        .registers = small_number(detail(details, "regs:")),
        .shared_bytes = small_number(detail(details, "static_shared:")) +
                        small_number(detail(details, "dynamic_shared:")) +
                        small_number(detail(details, "group_mem:")),
    };

    read_triple(detail(details, "grid:"), shape.grid);
    read_triple(detail(details, "block:"), shape.block);
    return shape;
}

uint64_t xla_bytes_in(const char *details)
{
    const char *size = detail(details, "size:");

    return strtoull(*size ? size : detail(details, "num_bytes:"), NULL, 10);
}

bool names_a_frame(const char *name)
{
    if (strncasecmp(name, "gpu", 3) == 0)
        name += 3 + strspn(name + 3, " _-");
    if (strncasecmp(name, "frame", 5) != 0)
        return false;
    name += 5 + (name[5] == 's');
    return !name[strspn(name, " _-#:0123456789")];
}
