/* Reads a file or a buffer, and undoes gzip or zstd. Private to input.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/error.h"

/* Real traces expand up to about 50 times. */
#define DECODER_RATIO_LIMIT 250
#define DECODER_FREE_BYTES (UINT64_C(64) << 20) /* the ratio is not checked before this many */

struct decoder;

/* Reads from `fd`, which stays the caller's; or if that is -1, from the buffer. */
struct decoder *decoder_open(int fd, const void *bytes, size_t size, struct error *error);
void decoder_close(struct decoder *decoder);
/* Fills the buffer; a smaller count means that the content has ended. -1 on failure. */
ssize_t decoder_read(struct decoder *decoder, void *buffer, size_t size, struct error *error);
/* Bytes of the file itself that have been used. */
uint64_t decoder_position(const struct decoder *decoder);
bool decoder_is_compressed(const struct decoder *decoder);
bool decoder_truncated(const struct decoder *decoder);
