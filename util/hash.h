/* Non-cryptographic hashes. Their values are stable across runs and releases. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_u64(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static inline uint64_t hash_combine(uint64_t seed, uint64_t value)
{
    return hash_u64(seed * 0x9e3779b97f4a7c15U + value + 1);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = size, word;

    for (; size >= 8; size -= 8, next += 8) {
        memcpy(&word, next, 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    word = 0;
    if (size)
        memcpy(&word, next, size);
    return hash_u64(hash ^ word);
}
