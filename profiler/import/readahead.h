/* Runs a decoder on a thread of its own, ahead of its reader. Private to input.c. */
#pragma once

#include <stddef.h>

#include "profiler/import/decoder.h"

struct readahead;

struct piece {
    const char *bytes;
    size_t size;       /* 0 once the content has ended */
    uint64_t position; /* decoder_position() after it */
};

/* NULL if there is no thread or memory for it. Leave the decoder alone until the content ends. */
struct readahead *readahead_start(struct decoder *decoder);
/* The piece lasts until the next call. */
int readahead_next(struct readahead *ahead, struct piece *piece, struct error *error);
/* Accepts NULL. */
void readahead_stop(struct readahead *ahead);
