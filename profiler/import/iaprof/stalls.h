/* What iaprof's recordings and folded stacks share. */
#pragma once

#include "profiler/import/reader/roster.h"
#include "util/text.h"

#define STACK_DEPTH_LIMIT 4096
#define COUNT_LIMIT (UINT64_C(1) << 48)
#define IAPROF_SUBSAMPLES                                                                          \
    "This version of iaprof may keep only every 100th record, and does not say so"

/* Extends `stack` by the frames of a root-first "a;b;c_[k];". False past STACK_DEPTH_LIMIT. */
bool stalls_push_frames(struct writer *writer, uint32_t *stack, const char *frames, size_t size);
/* Adds the sample, and its share of the totals. */
void stalls_add(struct writer *writer, struct stall_sample sample);
/* A whole unsigned number that fills the text. Base 16 allows "0x". */
bool stalls_parse_number(const char *text, int base, uint64_t *value);
