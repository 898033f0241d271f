/* The container in which nvcc packs a program's cubins and PTX. NVIDIA does not document it. */
#pragma once

#include <stdint.h>

#define FATBIN_WRAPPER_MAGIC 0x466243b1U
#define FATBIN_MAGIC 0xba55ed50U
#define FATBIN_KIND_CUBIN 2
#define FATBIN_LZ4 0x2000
#define FATBIN_ZSTD 0x8000

struct fatbin_wrapper {
    uint32_t magic, version;
    const void *fatbin;
};

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t entries_size;
};

struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t payload_size; /* padded */
    uint32_t compressed_size, unknown;
    uint16_t minor, major;
    uint32_t architecture; /* 90 for sm_90 */
    uint32_t name_offset, name_size;
    uint64_t flags, reserved, plain_size;
};
