/* Names the addresses of one library or program: by its debug information, else by its symbols. */
#pragma once

#include <stdint.h>

#include "util/text.h"

struct symbols;

/* NULL only when out of memory: a file that cannot be read names every address after itself. */
struct symbols *symbols_open(const char *path);
void symbols_close(struct symbols *symbols);

/* Appends the frames at a linked address, inlined ones included, as in WIRE_FRAMES. */
void symbols_describe(struct symbols *symbols, uint64_t address, struct text *frames);
