#include "profiler/cuda/shim/images.h"

#include <elf.h>
#include <pthread.h>

#include "profiler/cuda/loaded.h"
#include "profiler/cuda/shim/outbox.h"
#include "profiler/cuda/shim/shim.h"
#include "profiler/cuda/shim/stacks.h"
#include "profiler/wire/fatbin.h"
#include "util/hash.h"

#define COPY_LIMIT ((size_t)16 << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map sent;     /* by content */
static struct map launched; /* by address, in `launched_epoch` */
static unsigned launched_epoch;

/* The cubin's size if it has a line table, else 0. The driver has accepted it, so it is sound. */
static size_t cubin_size_with_lines(const char *cubin)
{
    Elf64_Shdr names, section;
    bool has_lines = false;
    Elf64_Ehdr header;
    size_t size, segments_end;

    if (strncmp(cubin, ELFMAG, SELFMAG) != 0 || cubin[EI_CLASS] != ELFCLASS64)
        return 0;
    memcpy(&header, cubin, sizeof(header));
    if (header.e_shstrndx >= header.e_shnum)
        return 0;
    memcpy(&names, cubin + header.e_shoff + header.e_shstrndx * sizeof(names), sizeof(names));
    for (size_t i = 0; i < header.e_shnum && !has_lines; i++) {
        memcpy(&section, cubin + header.e_shoff + i * sizeof(section), sizeof(section));
        has_lines = strcmp(cubin + names.sh_offset + section.sh_name, ".debug_line") == 0;
    }
    size = header.e_shoff + header.e_shnum * sizeof(section);
    segments_end = header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr);
    return !has_lines ? 0 : size > segments_end ? size : segments_end;
}

static void image_copy(const void *image, size_t size)
{
    struct wire_address nowhere = {0};
    uint64_t hash;

    if (!size || size > COPY_LIMIT)
        return;
    hash = hash_bytes(image, size);
    pthread_mutex_lock(&lock);
    if (!map_get(&sent, hash) && outbox_put(WIRE_WITH_TAIL(WIRE_IMAGE, &nowhere, image, size)))
        map_put(&sent, hash, 1);
    pthread_mutex_unlock(&lock);
}

void image_loaded(const void *image)
{
    struct fatbin_wrapper wrapper;
    struct fatbin_header header;

    /* PTX is text, and may be shorter than a header. */
    if (shim.off || !image || strnlen(image, sizeof(uint32_t)) < sizeof(uint32_t))
        return;
    memcpy(&header.magic, image, sizeof(header.magic));
    if (header.magic == FATBIN_WRAPPER_MAGIC) {
        memcpy(&wrapper, image, sizeof(wrapper));
        if (!(image = wrapper.fatbin))
            return;
        memcpy(&header.magic, image, sizeof(header.magic));
    }
    if (header.magic != FATBIN_MAGIC) {
        image_copy(image, cubin_size_with_lines(image));
    } else if (loaded_find(image)) {
        struct wire_address place = address_locate(image);

        outbox_put(WIRE_MESSAGE(WIRE_IMAGE, &place));
    } else {
        memcpy(&header, image, sizeof(header));
        image_copy(image, header.header_size + header.entries_size);
    }
}

void image_launched(const void *cubin, size_t size)
{
    uint64_t key = hash_combine((uintptr_t)cubin, size);
    bool seen;

    pthread_mutex_lock(&lock);
    if (launched_epoch != shim.epoch)
        map_free(&launched);
    launched_epoch = shim.epoch;
    seen = map_get(&launched, key);
    map_put(&launched, key, 1);
    pthread_mutex_unlock(&lock);
    if (!seen && cubin && size >= sizeof(Elf64_Ehdr) && cubin_size_with_lines(cubin))
        image_copy(cubin, size);
}
