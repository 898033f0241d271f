/* What the driver's and CUPTI's entry points mean to the profiler, told by their names. */
#pragma once

#include <stdbool.h>

enum call_class {
    CALL_OTHER,
    CALL_KERNEL,
    CALL_GRAPH,
    CALL_MEMORY, /* a copy or memset */
    CALL_SLOW,   /* gives the GPU no work, but can explain its idle time */
    CALL_LOAD,   /* its second argument is GPU code */
    CALL_LOOKUP, /* cuGetProcAddress */
    CALL_CAPTURE_BEGIN,
    CALL_CAPTURE_END,
    CALL_STREAM_DESTROY,
    CALL_CONTEXT_DESTROY,
    CALL_CONTEXT_RELEASE, /* may destroy a primary context */
    CALL_NEIGHBOUR,       /* how another tool starts to use CUPTI */
};

enum call_class call_classify(const char *name);

static inline bool call_submits(enum call_class class)
{
    return class == CALL_KERNEL || class == CALL_GRAPH || class == CALL_MEMORY;
}
