/* Unpacks the cubins of a fat binary. */
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "profiler/collector/cubin.h"
#include "profiler/wire/fatbin.h"

#define CUBIN_LIMIT ((size_t)32 << 20)

/* NULL if it is damaged. */
static char *entry_unpack(const struct fatbin_entry *entry, const char *payload)
{
    size_t packed = entry->compressed_size, size = entry->plain_size;
    char *cubin =
        size && size <= CUBIN_LIMIT && packed <= entry->payload_size && packed <= CUBIN_LIMIT
            ? malloc(size)
            : NULL;

    if (cubin && size == (entry->flags & FATBIN_ZSTD ? ZSTD_decompress(cubin, size, payload, packed)
                                                     : (size_t)LZ4_decompress_safe(
                                                           payload, cubin, (int)packed, (int)size)))
        return cubin;
    free(cubin);
    return NULL;
}

void cubins_visit(const char *image, size_t size, uint32_t compute_major,
                  void (*visit)(void *context, const char *cubin, size_t size), void *context)
{
    struct fatbin_header header = {0};
    struct fatbin_entry entry;

    if (size >= sizeof(header))
        memcpy(&header, image, sizeof(header));
    if (header.magic != FATBIN_MAGIC) {
        if (size <= CUBIN_LIMIT)
            visit(context, image, size);
        return;
    }
    if (header.header_size > size || header.entries_size > size - header.header_size)
        return;
    image += header.header_size;
    for (size = header.entries_size; size >= sizeof(entry);) {
        const char *payload;
        char *cubin;

        memcpy(&entry, image, sizeof(entry));
        if (entry.header_size < sizeof(entry) || entry.header_size > size ||
            entry.payload_size > size - entry.header_size)
            return;
        payload = image + entry.header_size;
        image = payload + entry.payload_size;
        size -= entry.header_size + entry.payload_size;
        if (entry.kind != FATBIN_KIND_CUBIN ||
            (compute_major && entry.architecture / 10 != compute_major))
            continue;
        if (!(entry.flags & (FATBIN_LZ4 | FATBIN_ZSTD))) {
            if (entry.payload_size <= CUBIN_LIMIT)
                visit(context, payload, entry.payload_size);
        } else if ((cubin = entry_unpack(&entry, payload))) {
            visit(context, cubin, entry.plain_size);
            free(cubin);
        }
    }
}
