/* What the names of kernels and host spans say about them. */
#pragma once

#include "store/summary/rows.h"
#include "store/timeline.h"
#include "util/text.h"

enum kernel_family {
    FAMILY_OTHER,
    FAMILY_GEMM,
    FAMILY_ATTENTION,
    FAMILY_CONVOLUTION,
    FAMILY_ELEMENTWISE,
    FAMILY_REDUCTION,
    FAMILY_NORMALIZATION,
    FAMILY_INDEXING,
    FAMILY_OPTIMIZER,
    FAMILY_COMMUNICATION,
    FAMILY_COPY,
    FAMILY_COUNT,
};

enum kernel_family kernel_family(const char *name);
/* "gemm", ... */
const char *kernel_family_name(enum kernel_family family);

enum span_role {
    ROLE_NONE,
    ROLE_LAUNCH,
    ROLE_SYNC, /* waits for the device */
    ROLE_BLOCKING_COPY,
    ROLE_STREAM_WAIT,   /* makes a stream wait */
    ROLE_COMMUNICATION, /* the kernels that it launches itself are communication */
    ROLE_BACKWARD,
    ROLE_SERVING, /* one batch of an LLM server */
};

struct span_traits {
    uint8_t cause; /* a specific enum idle_cause, or CAUSE_COUNT */
    uint8_t role;  /* enum span_role */
};

struct span_traits span_traits(enum span_kind kind, const char *name);

/* The length of a function's name without the parameter list that ends it. */
size_t name_without_parameters(const char *name);
/* Appends the name with each counter and address in it replaced by '#'. */
void name_fold(struct text *out, const char *name);

/* Whether the name holds any of the '|'-separated words, in any case. A word may begin with '^'
 * and end with '$'. */
bool name_matches(const char *name, const char *words);

/* An LLM server's batch, from the name of its annotation. -1 stands for unknown. */
struct batch {
    const char *phase; /* "prefill", "decode" or "mixed" */
    int64_t requests, tokens;
};

bool batch_parse(const char *name, struct batch *batch);

/* Classifies each distinct name once. */
struct name_cache {
    const struct intern *strings;
    struct name_entry {
        struct span_traits traits;
        uint8_t span_kind; /* 1 + the kind that `traits` is for */
        uint8_t family;    /* 1 + enum kernel_family */
    } * entries;
};

bool name_cache_init(struct name_cache *cache, const struct dictionary *dictionary);
void name_cache_free(struct name_cache *cache);
struct span_traits name_cache_span(struct name_cache *cache, const struct span *span);
enum kernel_family name_cache_family(struct name_cache *cache, string_id name);
