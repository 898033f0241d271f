/* Events that have been parsed, and not yet interpreted. */
#pragma once

#include "profiler/import/chrome/chrome.h"

/* In the order in which they are written out. */
enum attribute {
    ATTRIBUTE_INPUT_DIMS,
    ATTRIBUTE_INPUT_TYPES,
    ATTRIBUTE_CONCRETE_INPUTS,
    ATTRIBUTE_FLOPS,
    ATTRIBUTE_BACKWARD,
    ATTRIBUTE_COLLECTIVE,
    ATTRIBUTE_ELEMENTS_IN,
    ATTRIBUTE_ELEMENTS_OUT,
    ATTRIBUTE_DTYPE,
    ATTRIBUTE_GROUP_SIZE,
    ATTRIBUTE_GROUP_NAME,
    ATTRIBUTE_GROUP_RANKS,
    ATTRIBUTE_SEQUENCE,
    ATTRIBUTE_HLO_OP,
    ATTRIBUTE_HLO_MODULE,
    ATTRIBUTE_COUNT,
};

struct parsed {
    struct event event; /* without its track, shape, stack and end */
    struct label pid, tid;
    int64_t duration_ns, sequence;
    struct launch_shape shape;
    struct memory_event memory;
    int64_t memory_device, memory_device_type;
    string_id given_name; /* a metadata event's, for its track */
    string_id call_stack;
    uint32_t metrics;    /* how many of the batch's are this event's */
    unsigned attributes; /* a bit for each that is present */
    char phase;
    bool has_keys, has_start, has_duration, has_shape, is_step;
};

/* Its string ids are its own, not the writer's. A zeroed batch is empty. */
struct batch {
    struct scanner *scanner; /* set it before reading */
    ARRAY_OF(struct parsed) events;
    ARRAY_OF(struct kernel_metric) metrics;
    struct intern strings;
    struct text attributes[ATTRIBUTE_COUNT], scratch; /* for the event being read */
};

/* Reads one item of the array of events. */
void batch_read_event(struct batch *batch);
/* Interprets the events. Batches must come in the file's order. */
void batch_accept(struct batch *batch, struct chrome *chrome);
void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);
