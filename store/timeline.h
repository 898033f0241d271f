/*
 * The detail of a stretch of time, in memory: what the writer holds for its open window, and what
 * a query loads for a narrow range. Summaries are computed from this alone.
 */
#pragma once

#include "store/model.h"
#include "util/array.h"
#include "util/intern.h"

/* What a profile's ids stand for. Each array holds id - 1. */
struct dictionary {
    struct intern strings;
    ARRAY_OF(struct process) processes;
    ARRAY_OF(struct thread) threads;
    ARRAY_OF(struct device) devices;
    ARRAY_OF(struct frame) frames;
    ARRAY_OF(struct launch_shape) shapes;
};

struct timeline {
    const struct dictionary *dictionary;
    enum profile_mode mode;
    ARRAY_OF(struct activity) activities;
    ARRAY_OF(struct span) spans;
    ARRAY_OF(struct coverage) coverage; /* empty for an import */
    ARRAY_OF(struct counter_sample) counters;
    ARRAY_OF(struct memory_event) memory_events;
};

/* Whether work on it repays a second thread. Never for a recording, whose job needs the cores. */
static inline bool timeline_is_worth_threads(const struct timeline *timeline)
{
    return timeline->mode == PROFILE_IMPORTED &&
           timeline->activities.count + timeline->spans.count > 20000;
}

static inline void dictionary_free(struct dictionary *dictionary)
{
    intern_free(&dictionary->strings);
    array_free(&dictionary->processes);
    array_free(&dictionary->threads);
    array_free(&dictionary->devices);
    array_free(&dictionary->frames);
    array_free(&dictionary->shapes);
}
