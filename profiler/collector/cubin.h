/* The source lines of a cubin that was built with -lineinfo. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cubin;

/* Copies the image. NULL if it has no usable line table. */
struct cubin *cubin_open(const void *image, size_t size);
void cubin_close(struct cubin *cubin);
const void *cubin_image(const struct cubin *cubin, size_t *size);

/*
 * The line of the instruction at `offset` in a function, which is named as in the symbol table.
 * Code inlined from CUDA's own headers gets the line that called it. *file lasts as the cubin does.
 */
bool cubin_line(const struct cubin *cubin, const char *function, uint64_t offset, const char **file,
                uint32_t *line);

/* Calls `visit` with each cubin of a fat binary, unpacked, or with an image that is one itself. */
void cubins_visit(const char *image, size_t size, uint32_t compute_major,
                  void (*visit)(void *context, const char *cubin, size_t size), void *context);
