/* Turns a row's host spans and stack into one list of frames, and picks those worth showing. */
#pragma once

#include "queries/query.h"
#include "util/map.h"

enum place_role {
    PLACE_STEP,
    PLACE_RANGE,
    PLACE_MODULE,
    PLACE_OPERATOR,
    PLACE_USER,     /* the program's own code */
    PLACE_LIBRARY,  /* a framework's, but telling */
    PLACE_PLUMBING, /* dispatchers, interpreters, the runtime */
    PLACE_CALL,     /* into the GPU's API or the operating system */
};

struct place_frame {
    uint32_t label; /* see place_label() */
    enum place_role role;
    string_id name, attributes;
    bool has_line;
};

/* Root first. */
struct place {
    struct place_frame *items;
    size_t count, capacity;
};

/* Caches what it has worked out. Starts zeroed but for `query`, which needs PATHS. */
struct places {
    struct query *query;
    struct intern labels;
    ARRAY_OF(struct place_frame) known;
    struct map by_path, by_frame;
    struct map range_names; /* a folded name's hash, to the one name that has it, or UINT64_MAX */
};

void places_free(struct places *places);
/* Replaces the frames of `out`. Either id may be 0. */
void place_load(struct places *places, int64_t path, int64_t stack, struct place *out);
const char *place_label(const struct places *places, const struct place_frame *frame);

/* Keeps the frames whose role is among the bits. */
void place_keep(struct place *place, unsigned roles);
/* Drops plumbing, then all but `limit` frames. The innermost stays. True if any was dropped. */
bool place_trim(struct place *place, size_t limit);
/* The innermost frame with one of the roles, or NULL. */
const struct place_frame *place_innermost(const struct place *place, unsigned roles);
/* The innermost frame that says where the program's own code was, or NULL. */
const struct place_frame *place_source(const struct place *place);
/* Sets an array of labels. */
void place_set(struct places *places, json_t *object, const char *key, const struct place *place);
